#include "profile/scan.h"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <iterator>
#include <utility>

#include "base/parallel.h"
#include "base/strings.h"

namespace xplainer::profile {

namespace {

std::atomic<std::uint64_t> scanned_bytes = 0;

}  // namespace

std::uint64_t ScannedBytes() { return scanned_bytes; }

EventCounts::EventCounts(const Space& space) : space_(&space) {
  for (const Plane& plane : space.planes) lines_.emplace_back(plane.lines.size());
}

const Tally& EventCounts::Of(const Plane& plane, const Line& line) const {
  return lines_[static_cast<std::size_t>(&plane - space_->planes.data())]
               [static_cast<std::size_t>(&line - plane.lines.data())];
}

Tally& EventCounts::Of(const Plane& plane, const Line& line) {
  return const_cast<Tally&>(std::as_const(*this).Of(plane, line));
}

Tally EventCounts::Of(const Plane& plane) const {
  Tally all;
  for (const Line& line : plane.lines) all.Append(Of(plane, line));
  return all;
}

TimeRange EventCounts::range() const {
  TimeRange range = kNoTime;
  for (const Plane& plane : space_->planes) range.Include(Of(plane).range);
  return range;
}

void EventCounts::Report(Findings& findings) const {
  Tally all;
  for (const Plane& plane : space_->planes) all.Append(Of(plane));
  const auto report = [&](std::int64_t count, Severity severity, FindingCode code,
                          std::string_view noun, std::string_view what) {
    if (count == 0) return;
    findings.Add(code, severity,
                 fmt::format("{}: {} {}", space_->host,
                             Counted(static_cast<std::size_t>(count), noun), what));
  };
  report(all.unnamed, Severity::kWarning, FindingCode::kUnnamedEvents, "event",
         "with no entry in the plane's dictionary, shown as (unknown)");
  report(all.negative, Severity::kWarning, FindingCode::kNegativeDuration, "event",
         "with a negative duration, taken as 0");
  report(
      all.out_of_range, Severity::kWarning, FindingCode::kTimeOutOfRange, "event",
      "reaching more than 53 days from the capture's start, cut there in windows and self times");
  report(all.aggregated, Severity::kInfo, FindingCode::kAggregatedEvents, "aggregated event",
         "with no position: in totals, but not in windows, steps or time filters");
  report(all.unknown_fields, Severity::kInfo, FindingCode::kUnknownFields, "field",
         "of events, unknown to this version, passed over");
}

std::vector<ChunkRef> ChunksOf(const Plane& plane) {
  std::vector<ChunkRef> chunks;
  for (const Line& line : plane.lines) {
    for (const Chunk& chunk : line.chunks) chunks.push_back({&plane, &line, &chunk});
  }
  return chunks;
}

std::vector<ChunkRef> ChunksInFileOrder(const Space& space) {
  std::vector<ChunkRef> chunks;
  for (const Plane& plane : space.planes)
    std::ranges::copy(ChunksOf(plane), std::back_inserter(chunks));
  return chunks;
}

Scan::Scan(const Space& space, std::stop_token stop, const Survey* earlier)
    : space_(space), stop_(std::move(stop)), earlier_(earlier), survey_{EventCounts(space)} {}

void Scan::Run(const std::vector<ChunkRef>& chunks,
               const std::function<void(ChunkReader&, std::size_t)>& decode,
               const std::function<void(const ChunkRef&, std::size_t)>& fold) {
  if (chunks.empty()) return;
  // A thread keeps its reader, whose buffer is then in that core's cache.
  struct alignas(128) OwnReader {
    ChunkReader reader;
  };
  std::vector<OwnReader> readers(ThreadCount());
  std::vector<Tally> tallies(FoldSlots());
  ParallelFold(
      chunks.size(),
      [&](std::size_t i, std::size_t slot) {
        CheckStop(stop_);
        ChunkReader& reader = readers[ThreadIndex()].reader;
        reader.Load(space_, chunks[i]);
        decode(reader, slot);
        tallies[slot] = reader.tally();
        scanned_bytes.fetch_add(chunks[i].chunk->bytes.size(), std::memory_order_relaxed);
      },
      [&](std::size_t i, std::size_t slot) {
        Tally& line = survey_.counts.Of(*chunks[i].plane, *chunks[i].line);
        line.Append(tallies[slot]);
        if (!line.sorted && needs_order_) throw NeedsExactIndex();
        fold(chunks[i], slot);
        survey_.ranges[reinterpret_cast<std::uintptr_t>(chunks[i].chunk)] =
            std::exchange(essential_, false) ? TimeRange() : tallies[slot].range;
      });
}

void Scan::KeepWithin(TimeRange time, std::vector<ChunkRef>& chunks) const {
  if (earlier_ == nullptr || time.unbounded()) return;
  const TimeRange reached{ClampInstant(Sum{time.start_ps} - earlier_->reach_ps - 1),
                          ClampInstant(Sum{time.end_ps} + earlier_->reach_ps + 1)};
  std::erase_if(chunks, [&](const ChunkRef& ref) {
    const auto known = earlier_->ranges.find(reinterpret_cast<std::uintptr_t>(ref.chunk));
    return known != earlier_->ranges.end() && !reached.Overlaps(known->second);
  });
}

void Scan::Count(const std::vector<ChunkRef>& chunks) {
  if (earlier_ != nullptr) return;
  Run(
      chunks, [](ChunkReader& reader, std::size_t) { reader.Skim(); },
      [](const ChunkRef&, std::size_t) {});
}

}  // namespace xplainer::profile
