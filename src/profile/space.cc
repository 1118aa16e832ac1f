#include "profile/space.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <utility>

#include "base/big_memory.h"
#include "base/parallel.h"
#include "base/strings.h"
#include "base/time.h"
#include "base/units.h"
#include "profile/line_index.h"
#include "profile/line_sorting.h"
#include "profile/release_behind.h"
#include "profile/scan.h"
#include "profile/stated_findings.h"
#include "wire/fields.h"

namespace xplainer::profile {
namespace {

// No capture runs for 11 days, so a line that starts later than this is on an absolute clock.
constexpr std::int64_t kLongestCaptureNs = 1'000'000'000'000'000;

// Adds or, as protobuf does for a repeated key, replaces a dictionary's entry.
template <class Type>
void Define(const Type& type, std::vector<Type>& types, IdIndex& index) {
  if (const std::uint32_t known = index[type.id]) {
    types[known] = type;
    return;
  }
  index.Set(type.id, static_cast<std::uint32_t>(types.size()));
  types.push_back(type);
}

EventType ReadEventType(std::string_view entry) {
  EventType type;
  for (const wire::Field& field : wire::Fields(entry)) {
    if (field.tag == wire::VarintTag(1)) type.id = field.integer();
    if (field.tag == wire::BytesTag(2)) type.bytes = field.bytes;
  }
  for (const wire::Field& field : wire::Fields(type.bytes)) {
    if (field.tag == wire::BytesTag(2)) type.name = field.bytes;
    if (field.tag == wire::BytesTag(4)) type.display_name = field.bytes;
    if (field.tag == wire::BytesTag(5))
      ReadStat(field.bytes);  // Later reads need not expect damage.
  }
  return type;
}

Plane IndexPlane(const Source& source, const PlaneOutline& outline, Indexing indexing) {
  Plane plane;
  plane.cut_off = outline.cut_off;
  plane.bytes = outline.bytes;
  std::vector<wire::Field> lines;
  ReserveLarge(plane.event_types, outline.event_types + 1);
  ReleaseBehind walk(source, outline.bytes.data());
  for (const wire::Field& field : wire::Fields(outline.bytes, outline.cut_off)) {
    walk.Reach(field.begin);
    if (field.tag == wire::VarintTag(1)) plane.id = field.integer();
    if (field.tag == wire::BytesTag(3)) lines.push_back(field);
    if (field.bytes.size() != field.word) continue;
    if (field.tag == wire::BytesTag(2)) {
      plane.name = field.bytes;
    } else if (field.tag == wire::BytesTag(4)) {
      Define(ReadEventType(field.bytes), plane.event_types, plane.event_index);
    } else if (field.tag == wire::BytesTag(5)) {
      const StatType type{wire::FindInteger(field.bytes, 1),
                          wire::FindBytes(wire::FindBytes(field.bytes, 2), 2)};
      Define(type, plane.stat_types, plane.stat_index);
    } else if (field.tag == wire::BytesTag(6)) {
      plane.stats.push_back(ReadStat(field.bytes));
    }
  }
  plane.lines.resize(lines.size());
  ParallelFor(lines.size(), [&](std::size_t i) {
    const bool cut_off = lines[i].bytes.size() != lines[i].word;
    plane.lines[i] = indexing == Indexing::kSpeculative && !cut_off
                         ? GuessLine(source, lines[i].bytes)
                         : IndexLine(source, lines[i].bytes, cut_off);
  });
  return plane;
}

std::vector<Line*> LinesWithEvents(Space& space) {
  std::vector<Line*> lines;
  for (Plane& plane : space.planes) {
    for (Line& line : plane.lines) {
      if (!line.chunks.empty()) lines.push_back(&line);
    }
  }
  return lines;
}

bool IsSessionTime(Sum ns) { return ns > -kLongestCaptureNs && ns < kLongestCaptureNs; }

// Producers count most lines from the capture's start, but leave some on an absolute clock.
void PlaceOnJobClock(Space& space, std::optional<std::int64_t> stop_ns,
                     std::optional<std::int64_t> job_start_ns) {
  const std::vector<Line*> lines = LinesWithEvents(space);
  const auto since_start_ns = [&](const Line& line) -> std::optional<Sum> {
    if (IsSessionTime(line.timestamp_ns)) return line.timestamp_ns;
    const Sum ns = Sum{line.timestamp_ns} - space.capture_start_ns.value_or(0);
    return IsSessionTime(ns) ? std::optional(ns) : std::nullopt;
  };
  std::size_t strays = 0;
  std::int64_t earliest_stray_ns = kMaxPs;
  for (const Line* line : lines) {
    if (since_start_ns(*line)) continue;
    ++strays;
    earliest_stray_ns = std::min(earliest_stray_ns, line->timestamp_ns);
  }
  if (strays > 0 && strays == lines.size() && !space.capture_start_ns) {
    space.capture_start_ns = earliest_stray_ns;
  }

  const Sum late_ns =
      job_start_ns && space.capture_start_ns ? Sum{*space.capture_start_ns} - *job_start_ns : 0;
  if (IsSessionTime(late_ns)) {
    space.start_ps = static_cast<std::int64_t>(late_ns * kPsPerNs);
  } else {
    space.findings.Warn(FindingCode::kMixedClocks,
                        fmt::format("{} was captured more than 11 days from the first host, so its "
                                    "times count from its own start",
                                    space.host));
  }
  if (stop_ns && space.capture_start_ns && stop_ns >= space.capture_start_ns) {
    space.stop_ps =
        ClampInstant(space.start_ps + (Sum{*stop_ns} - *space.capture_start_ns) * kPsPerNs);
  }
  strays = 0;
  for (Line* line : lines) {
    const std::optional<Sum> ns = since_start_ns(*line);
    strays += ns ? 0 : 1;
    line->origin_ps = ClampInstant(
        space.start_ps + ns.value_or(Sum{line->timestamp_ns} - earliest_stray_ns) * kPsPerNs);
  }
  if (strays > 0) {
    space.findings.Warn(
        FindingCode::kMixedClocks,
        fmt::format(
            "{}: {} on an absolute clock cannot be placed beside the others, for lack of a "
            "matching capture start; durations are right, but positions and windows are not",
            space.host, Counted(strays, "line")));
  }
}

bool HasSplitTimeline(const Plane& plane) {
  std::set<std::pair<std::int64_t, std::string_view>> seen;
  return std::ranges::any_of(plane.lines, [&](const Line& line) {
    return !line.chunks.empty() && !seen.emplace(line.id, line.name).second;
  });
}

Space IndexPlanes(std::shared_ptr<const Source> source, const Outline& outline,
                  const SpaceOptions& options) {
  Space space{.host = options.host, .indexing = options.indexing, .source = std::move(source)};
  std::vector<const PlaneOutline*> chosen;
  std::optional<std::int64_t> stop_ns;
  std::int64_t late_start_ns = 0;
  for (const PlaneOutline& plane : outline.planes) {
    if (plane.host != options.merged_host) continue;
    chosen.push_back(&plane);
    if (!space.capture_start_ns && plane.capture_start_ns) {
      space.capture_start_ns = plane.capture_start_ns;
      late_start_ns = plane.late_start_ns;
    }
    stop_ns = std::max(stop_ns, plane.capture_stop_ns);
  }
  space.planes.resize(chosen.size());
  try {
    ParallelFor(chosen.size(), [&](std::size_t i) {
      CheckStop(options.stop);
      space.planes[i] = IndexPlane(*space.source, *chosen[i], options.indexing);
    });
  } catch (const wire::Malformed& error) {
    ThrowDamaged(*space.source, static_cast<std::size_t>(error.at() - space.source->bytes().data()),
                 error.what());
  }
  PlaceOnJobClock(space, stop_ns, options.job_start_ns);
  if (late_start_ns != 0) {
    space.start_ps = ClampInstant(space.start_ps + Sum{late_start_ns} * kPsPerNs);
    space.capture_start_ns = Narrow(Sum{*space.capture_start_ns} + late_start_ns);
  }
  return space;
}

}  // namespace

Space IndexSpace(std::shared_ptr<const Source> source, const Outline& outline,
                 const SpaceOptions& options) {
  Space space = IndexPlanes(std::move(source), outline, options);
  // A merged file's messages are not marked by host, so they go with its first.
  if (outline.planes.empty() || outline.planes.front().host == options.merged_host) {
    space.errors = outline.errors;
    space.warnings = outline.warnings;
  }
  space.hostnames = options.merged_host ? std::vector{*options.merged_host} : outline.hostnames;
  space.findings.Add(StatedFindings(space));
  if (outline.loss) {
    space.findings.Fail(FindingCode::kTruncated,
                        fmt::format("{}: {}", space.source->name(), *outline.loss));
  }
  if (options.indexing == Indexing::kExact) {
    SortLines(space, options.stop);
  } else if (std::ranges::any_of(space.planes, HasSplitTimeline)) {
    throw NeedsExactIndex();
  }
  return space;
}

void ValidateProfile(const std::shared_ptr<const Source>& source, const std::stop_token& stop) {
  const Outline outline = ReadOutline(*source, /*salvage=*/false);
  std::set<std::optional<std::string>> hosts;
  for (const PlaneOutline& plane : outline.planes) hosts.insert(plane.host);
  for (const std::optional<std::string>& host : hosts) {
    const Space space = IndexPlanes(source, outline, {.merged_host = host, .stop = stop});
    Scan scan(space, stop);
    scan.AllowAnyOrder();
    scan.Count(ChunksInFileOrder(space));
  }
}

}  // namespace xplainer::profile
