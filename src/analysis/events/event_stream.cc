#include "analysis/events/event_stream.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <string>
#include <utility>

#include "analysis/events/self_time.h"
#include "base/parallel.h"
#include "table/json.h"

namespace xplainer::analysis {
namespace {

// JavaScript rounds larger integers, so they are written as strings like all 64-bit ids.
constexpr std::uint64_t kLargestExactInteger = std::uint64_t{1} << 53;

}  // namespace

struct EventStream::State {
  struct Host {
    profile::Indexing indexing;
    // For each chunk, the id of its first event.
    std::vector<std::int64_t> first_ids;
    // By chunk and place in it: what later chunks cover of an event.
    std::map<std::uint64_t, std::int64_t> covered_later_ps;
  };

  profile::Job job;
  Selection selection;
  std::vector<Host> hosts;
};

class EventStream::Pass {
 public:
  explicit Pass(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  std::vector<EventBatch> Next(const Visitor& visit) {
    while (next_chunk_ == chunks_.size()) {
      if (next_host_ == state_->hosts.size()) return {};
      space_ =
          state_->job.Index(state_->job.hosts()[next_host_], state_->hosts[next_host_].indexing);
      ++next_host_;
      chunks_ = profile::ChunksInFileOrder(*space_);
      next_chunk_ = 0;
      readers_.clear();
      for (const profile::Plane& plane : space_->planes) readers_.try_emplace(&plane, plane);
    }
    CheckStop(state_->job.stop());
    std::vector<EventBatch> batches(std::min(ChunksAtOnce(), chunks_.size() - next_chunk_));
    ParallelFor(batches.size(), [&](std::size_t i) {
      batches[i] = Decode(next_chunk_ + i);
      if (visit) visit(i, batches[i]);
    });
    next_chunk_ += batches.size();
    return batches;
  }

 private:
  EventBatch Decode(std::size_t index) const {
    const Selection& selection = state_->selection;
    const State::Host& host = state_->hosts[next_host_ - 1];
    EventBatch batch{space_, chunks_[index]};
    const profile::Plane& plane = *batch.chunk.plane;
    if (!selection.devices.Keeps(plane.name)) return batch;

    std::vector<StreamedEvent>& events = batch.events;
    const auto count = static_cast<std::size_t>(host.first_ids[index + 1] - host.first_ids[index]);
    events.reserve(count);
    batch.ids.reserve(count);
    profile::Nesting nesting;
    const TimeRange time = selection.TimeOn(space_->host);
    const auto cover = [&](std::uint64_t place, TimeRange covered) {
      events[place].self_ps -= time.Clip(covered).duration_ps();
    };
    profile::ChunkReader reader;
    reader.Load(*space_, batch.chunk);
    readers_.at(&plane).ForEach(reader, [&](const profile::Event& event, bool nests) {
      const bool clips = !time.unbounded();
      events.push_back({event, clips ? time.Clip(event.range()).duration_ps() : event.duration_ps});
      events.back().event.bytes = reader.InFile(event.bytes);
      if (nests) nesting.Add(event.range(), events.size() - 1, cover);
    });
    const auto& later = host.covered_later_ps;
    for (auto entry = later.lower_bound(index << 32);
         entry != later.end() && entry->first >> 32 == index; ++entry) {
      events.at(entry->first & UINT32_MAX).self_ps -= entry->second;
    }
    KeepChosen(host.first_ids[index], batch);
    return batch;
  }

  void KeepChosen(std::int64_t id, EventBatch& batch) const {
    const Selection& selection = state_->selection;
    const TimeRange time = selection.TimeOn(space_->host);
    std::size_t kept = 0;
    for (StreamedEvent streamed : batch.events) {
      profile::Event& event = streamed.event;
      ++id;
      if (!event.In(time)) continue;
      if (selection.match.given() &&
          !selection.match.Matches(batch.chunk.plane->event_types[event.type].name))
        continue;
      if (!time.unbounded()) {
        const TimeRange clipped = time.Clip(event.range());
        event.start_ps = clipped.start_ps;
        event.end_ps = clipped.end_ps;
        event.duration_ps = clipped.duration_ps();
      }
      batch.ids.push_back(id - 1);
      batch.events[kept++] = streamed;
    }
    batch.events.resize(kept);
  }

  std::shared_ptr<const State> state_;
  std::size_t next_host_ = 0;
  std::shared_ptr<const profile::Space> space_;
  std::map<const profile::Plane*, NestingReader> readers_;
  std::vector<profile::ChunkRef> chunks_;
  std::size_t next_chunk_ = 0;
};

EventStream::EventStream(Capture& capture)
    : state_(std::make_shared<State>(State{capture.job(), capture.selection()})) {
  capture.ScanEachHost([&](const profile::Space& space, profile::Scan& scan) {
    State::Host host{space.indexing,
                     {state_->hosts.empty() ? 0 : state_->hosts.back().first_ids.back()}};
    std::map<const profile::Plane*, NestingReader> readers;
    for (const profile::Plane& plane : space.planes) readers.try_emplace(&plane, plane);
    const std::vector<profile::ChunkRef> chunks = profile::ChunksInFileOrder(space);
    HashMap<std::uintptr_t, std::uint64_t> index_of;
    for (const profile::ChunkRef& chunk : chunks)
      index_of.emplace(reinterpret_cast<std::uintptr_t>(chunk.chunk), index_of.size());
    struct alignas(128) Slot {
      NestedChunk nested;
      std::int64_t events = 0;
    };
    std::vector<Slot> slots(FoldSlots());
    ChunkStitcher stitcher;
    scan.Run(
        chunks,
        [&](profile::ChunkReader& reader, std::size_t slot) {
          std::uint64_t tag = index_of.at(reinterpret_cast<std::uintptr_t>(reader.ref().chunk))
                              << 32;
          readers.at(reader.ref().plane)
              .ForEach(reader, [&](const profile::Event& event, bool nests) {
                if (nests)
                  slots[slot].nested.Add(event.range(), tag, [](std::uint64_t, TimeRange) {});
                ++tag;
              });
          slots[slot].events = reader.tally().events;
        },
        [&](const profile::ChunkRef& chunk, std::size_t slot) {
          host.first_ids.push_back(host.first_ids.back() + slots[slot].events);
          stitcher.Stitch(
              *chunk.line, slots[slot].nested, [&](std::uint64_t tag, TimeRange covered) {
                host.covered_later_ps[tag] += capture.selection().time.Clip(covered).duration_ps();
              });
        });
    state_->hosts.push_back(std::move(host));
  });
}

std::size_t EventStream::ChunksAtOnce() { return std::min<std::size_t>(2 * ThreadCount(), 32); }

EventStream::Reader EventStream::Open() const {
  return
      [pass = std::make_shared<Pass>(state_)](const Visitor& visit) { return pass->Next(visit); };
}

std::string StatText(const profile::Plane& plane, const profile::Stat& stat) {
  if (stat.kind != profile::StatKind::kBytes) return plane.Text(stat);
  const auto* bytes = reinterpret_cast<const unsigned char*>(stat.bytes.data());
  return fmt::format("{:02x}", fmt::join(bytes, bytes + stat.bytes.size(), ""));
}

void AppendStatJson(const profile::Plane& plane, const profile::Stat& stat, std::string& json) {
  using profile::StatKind;
  const bool is_integer = stat.kind == StatKind::kSigned || stat.kind == StatKind::kUnsigned;
  const double size = std::abs(plane.Real(stat).value_or(NAN));
  if (stat.kind == StatKind::kNone) {
    json += "null";
  } else if (is_integer ? size < kLargestExactInteger
                        : stat.kind == StatKind::kDouble && std::isfinite(size)) {
    json += plane.Text(stat);
  } else {
    AppendJsonString(StatText(plane, stat), json);
  }
}

std::size_t AddOwnStats(const profile::Event& event, std::vector<profile::Stat>& stats) {
  std::size_t kept = stats.size();
  for (const profile::Stat& own : profile::StatsOfEvent(event.bytes)) {
    const auto same = std::ranges::find(stats, own.id, &profile::Stat::id);
    kept = std::min(kept, static_cast<std::size_t>(same - stats.begin()));
    (same == stats.end() ? stats.emplace_back() : *same) = own;
  }
  return kept;
}

std::vector<profile::Stat> MergedStats(const profile::Plane& plane, const profile::Event& event) {
  std::vector<profile::Stat> stats = profile::StatsOf(plane.event_types[event.type]);
  AddOwnStats(event, stats);
  return stats;
}

}  // namespace xplainer::analysis
