#include "export/timeline.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "analysis/events/event_stream.h"
#include "base/parallel.h"
#include "base/strings.h"
#include "base/units.h"
#include "export/lanes.h"

namespace xplainer::exports {
namespace {

using profile::Event;
using profile::PickedStats;

// The events of one plane that the filters keep and that have a place in time.
class ChosenEvents {
 public:
  ChosenEvents(const profile::Plane& plane, const analysis::Selection& selection, TimeRange time,
               std::size_t host)
      : flows_(plane, host), time_(time) {
    const bool kept = selection.devices.Keeps(plane.name);
    for (const profile::EventType& type : plane.event_types) {
      chosen_types_.push_back(kept && selection.match.Matches(type.name) ? 1 : 0);
    }
  }

  const FlowReader& flows() const { return flows_; }

  // Returns the count of chosen events that have no place.
  template <class Visit>
  std::int64_t ForEach(profile::ChunkReader& reader, Visit visit) const {
    std::int64_t aggregated = 0;
    reader.ForEach(flows_.picker(), [&](const Event& event, const PickedStats& stats) {
      if (chosen_types_[event.type] == 0 || !event.In(time_)) return;
      aggregated += event.aggregated ? 1 : 0;
      if (!event.aggregated) visit(event, time_.Clip(event.range()), stats);
    });
    return aggregated;
  }

 private:
  FlowReader flows_;
  TimeRange time_;
  std::vector<std::uint8_t> chosen_types_;
};

// What must be known of a host before its first event is written.
struct HostSurvey {
  profile::Indexing indexing;
  FlowSplitter flows;
  std::vector<std::int64_t> events_by_plane;
  std::int64_t earliest_ps = 0;
  std::int64_t aggregated = 0;
};

HostSurvey SurveyHost(const profile::Space& space, const analysis::Selection& selection,
                      std::size_t host, profile::Scan& scan) {
  struct alignas(128) Slot {
    std::vector<FlowEnd> ends;
    std::int64_t events = 0;
    std::int64_t aggregated = 0;
    std::int64_t earliest_ps = 0;
  };
  HostSurvey survey{space.indexing};
  std::vector<Slot> slots(FoldSlots());
  for (const profile::Plane& plane : space.planes) {
    const ChosenEvents chosen(plane, selection, selection.TimeOn(space.host), host);
    std::int64_t& events = survey.events_by_plane.emplace_back();
    scan.Run(
        profile::ChunksOf(plane),
        [&](profile::ChunkReader& reader, std::size_t index) {
          Slot& slot = slots[index];
          slot.aggregated =
              chosen.ForEach(reader, [&](const Event&, TimeRange range, const PickedStats& stats) {
                ++slot.events;
                slot.earliest_ps = std::min(slot.earliest_ps, range.start_ps);
                chosen.flows().Read(*reader.ref().line, stats, slot.ends);
              });
        },
        [&](const profile::ChunkRef&, std::size_t index) {
          Slot& slot = slots[index];
          survey.flows.Count(slot.ends);
          slot.ends.clear();
          events += std::exchange(slot.events, 0);
          survey.aggregated += slot.aggregated;
          survey.earliest_ps = std::min(survey.earliest_ps, slot.earliest_ps);
        });
  }
  survey.flows.FinishCounting();
  return survey;
}

// One bit for a stat's id. Stats with unlike bits cannot override one another.
std::uint64_t StatBit(std::int64_t id) { return std::uint64_t{1} << (id & 63); }

struct EncodedType {
  Encoded encoded;
  std::uint64_t stat_bits = 0;
  bool defined = false;
};

struct alignas(128) EncodedChunk {
  struct Item {
    std::int64_t start;
    std::int64_t end;
    // Where its part of the chunk's bytes and flows ends.
    std::size_t bytes_end;
    std::size_t flows_end;
    std::uint32_t type;
    bool nests;
    bool shares_type;  // Otherwise its own bytes hold its name and all its stats.
  };

  std::vector<Item> items;
  Encoded encoded;
  std::vector<FlowEnd> flows;
};

// Encodes chunks on all threads, and deals their events into lanes in order.
class TimelineWriter {
 public:
  TimelineWriter(TraceFormat& format, Output& output, std::int64_t shift_ps)
      : format_(format), output_(output), shift_ps_(shift_ps), tick_ps_(format.tick_ps()) {
    format_.StartTrace(out_);
  }

  void WritePlane(const profile::Space& space, const profile::Plane& plane,
                  const ChosenEvents& chosen, FlowSplitter& flows, profile::Scan& scan) {
    format_.StartPlane(plane, ++processes_, fmt::format("{} {}", space.host, plane.name), out_);
    types_.assign(plane.event_types.size(), {});
    ParallelForEach(types_.size(), [&](std::size_t type) {
      format_.EncodeName(static_cast<std::uint32_t>(type), types_[type].encoded);
      for (const profile::Stat& stat :
           analysis::MergedStats(plane, {.type = static_cast<std::uint32_t>(type)})) {
        format_.EncodeStat(stat, types_[type].encoded);
        types_[type].stat_bits |= StatBit(stat.id);
      }
    });
    std::vector<EncodedChunk> chunks(FoldSlots());
    scan.Run(
        profile::ChunksOf(plane),
        [&](profile::ChunkReader& reader, std::size_t slot) {
          Encode(reader, chosen, chunks[slot]);
        },
        [&](const profile::ChunkRef& chunk, std::size_t slot) {
          Write(*chunk.line, chunks[slot], flows);
        });
    FinishLine();
  }

  void Finish() {
    format_.FinishTrace(out_);
    Flush();
  }

 private:
  static constexpr std::size_t kFlushBytes = std::size_t{1} << 20;

  // Both ends are rounded, never a duration, so that what nests or touches still does.
  std::int64_t Ticks(std::int64_t ps) const {
    const auto shifted = static_cast<std::uint64_t>(ps) + static_cast<std::uint64_t>(shift_ps_);
    const auto tick = static_cast<std::uint64_t>(tick_ps_);
    return static_cast<std::int64_t>(std::min<std::uint64_t>((shifted + tick / 2) / tick, kMaxPs));
  }

  // Returns whether the event's own stats only add to those of its type.
  bool EncodeStats(const profile::Plane& plane, const Event& event, Encoded& encoded) const {
    const std::size_t bytes_before = encoded.bytes.size();
    std::uint64_t stat_bits = types_[event.type].stat_bits;
    for (const wire::Field& field : wire::Fields(event.bytes)) {
      if (field.tag != wire::BytesTag(4)) continue;
      const profile::Stat stat = profile::ReadStat(field.bytes);
      if ((stat_bits & StatBit(stat.id)) != 0) [[unlikely]] {
        encoded.bytes.resize(bytes_before);
        format_.EncodeName(event.type, encoded);
        for (const profile::Stat& merged : analysis::MergedStats(plane, event)) {
          format_.EncodeStat(merged, encoded);
        }
        return false;
      }
      stat_bits |= StatBit(stat.id);
      format_.EncodeStat(stat, encoded);
    }
    return true;
  }

  void Encode(profile::ChunkReader& reader, const ChosenEvents& chosen, EncodedChunk& chunk) const {
    chunk.items.clear();
    chunk.encoded.bytes.clear();
    chunk.encoded.words.clear();
    chunk.flows.clear();
    chosen.ForEach(reader, [&](const Event& event, TimeRange range, const PickedStats& stats) {
      const bool shares_type = EncodeStats(*reader.ref().plane, event, chunk.encoded);
      chosen.flows().Read(*reader.ref().line, stats, chunk.flows);
      chunk.items.push_back({Ticks(range.start_ps), Ticks(range.end_ps), chunk.encoded.bytes.size(),
                             chunk.flows.size(), event.type, !chosen.flows().IsAsync(event, stats),
                             shares_type});
    });
  }

  void End(std::uint32_t lane, std::int64_t end) { format_.End(first_track_ + lane, end, out_); }

  void FinishLine() {
    lanes_.Finish([this](std::uint32_t lane, std::int64_t end) { End(lane, end); });
    line_ = nullptr;
    first_track_ = next_track_;
  }

  std::uint32_t TrackOf(const EncodedChunk::Item& item) {
    const std::uint32_t lane =
        lanes_.Place(item.start, item.end, item.nests,
                     [this](std::uint32_t closed, std::int64_t end) { End(closed, end); });
    if (first_track_ + lane == next_track_) {
      const std::string name = line_->label().empty() ? std::to_string(line_->id) : line_->label();
      format_.StartTrack({next_track_++, first_track_, lane, name}, out_);
    }
    return first_track_ + lane;
  }

  void Write(const profile::Line& line, const EncodedChunk& chunk, FlowSplitter& flows) {
    if (&line != line_) FinishLine();
    line_ = &line;
    format_.Define(chunk.encoded.words, out_);
    const std::string_view bytes = chunk.encoded.bytes;
    std::size_t bytes_at = 0;
    std::size_t flows_at = 0;
    for (const EncodedChunk::Item& item : chunk.items) {
      EncodedType& type = types_[item.type];
      if (!type.defined) format_.Define(type.encoded.words, out_);
      type.defined = true;
      ends_.clear();
      for (; flows_at < item.flows_end; ++flows_at) flows.Split(chunk.flows[flows_at], ends_);
      format_.Begin({TrackOf(item), item.start, item.end,
                     item.shares_type ? std::string_view(type.encoded.bytes) : "",
                     bytes.substr(bytes_at, item.bytes_end - bytes_at), ends_},
                    out_);
      bytes_at = item.bytes_end;
      if (out_.size() > kFlushBytes) Flush();
    }
  }

  void Flush() {
    output_.Write(out_);
    out_.clear();
  }

  TraceFormat& format_;
  Output& output_;
  const std::int64_t shift_ps_;
  const std::int64_t tick_ps_;
  std::vector<EncodedType> types_;
  // What follows changes with every event, so it keeps off the cache lines that all threads read.
  alignas(128) std::string out_;
  std::uint32_t processes_ = 0;
  const profile::Line* line_ = nullptr;
  Lanes lanes_;
  std::uint32_t first_track_ = 1;
  std::uint32_t next_track_ = 1;
  std::vector<FlowEnd> ends_;
};

}  // namespace

std::int64_t WriteTimeline(analysis::Capture& capture, TraceFormat& format, Output& output) {
  std::vector<HostSurvey> surveys;
  capture.ScanEachHost([&](const profile::Space& space, profile::Scan& scan) {
    surveys.push_back(SurveyHost(space, capture.selection(), surveys.size(), scan));
  });
  std::int64_t earliest_ps = 0;
  std::int64_t aggregated = 0;
  for (const HostSurvey& survey : surveys) {
    earliest_ps = std::min(earliest_ps, survey.earliest_ps);
    aggregated += survey.aggregated;
  }
  // By whole nanoseconds, so that the shift changes no rounding.
  const std::int64_t shift_ps = (kPsPerNs - 1 - earliest_ps) / kPsPerNs * kPsPerNs;
  if (shift_ps > 0) {
    capture.findings().Info(
        FindingCode::kShiftedTimes,
        fmt::format("an event precedes the capture's start and traces cannot hold "
                    "negative times, so all times are {} later",
                    FormatPs(shift_ps)));
  }
  if (aggregated > 0) {
    capture.findings().Warn(
        FindingCode::kAggregatedLeftOut,
        fmt::format("the trace lacks {}, for want of a position; `xplainer events` has the totals",
                    Counted(static_cast<std::size_t>(aggregated), "aggregated event")));
  }

  const profile::Job& job = capture.job();
  TimelineWriter writer(format, output, shift_ps);
  std::int64_t events = 0;
  for (std::size_t host = 0; host < surveys.size(); ++host) {
    HostSurvey survey = std::move(surveys[host]);
    const auto space = job.Index(job.hosts()[host], survey.indexing);
    profile::Scan scan(*space, job.stop());
    for (std::size_t i = 0; i < space->planes.size(); ++i) {
      if (survey.events_by_plane[i] == 0) continue;
      const profile::Plane& plane = space->planes[i];
      writer.WritePlane(
          *space, plane,
          ChosenEvents(plane, capture.selection(), capture.selection().TimeOn(space->host), host),
          survey.flows, scan);
      events += survey.events_by_plane[i];
    }
  }
  writer.Finish();
  return events;
}

}  // namespace xplainer::exports
