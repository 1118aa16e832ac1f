#include "producers/reading/stream_repairs.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <vector>

#include "base/parallel.h"
#include "producers/planes.h"

namespace xplainer::producers {
namespace {

struct KernelLine {
  const profile::Plane* plane;
  const profile::Line* line;
  // A span's `stats` is its place in `times_ps`, which holds its exact start and duration.
  std::vector<imports::Span> spans;
  std::vector<std::pair<std::int64_t, std::int64_t>> times_ps;
};

// The importer has judged those of a trace.
std::vector<KernelLine> KernelLinesOf(const profile::Space& space) {
  std::vector<KernelLine> lines;
  for (const profile::Plane& plane : space.planes) {
    if (ProducerOf(plane) != &gpu::Get()) continue;
    const std::vector<Role> roles = LineRoles(plane);
    for (std::size_t i = 0; i < roles.size(); ++i) {
      if (roles[i] == Role::kKernel) lines.push_back({&plane, &plane.lines[i]});
    }
  }
  return lines;
}

bool LeavesHost(const profile::Tally& line, TimeRange host) {
  constexpr std::int64_t kLeastStrayPs = imports::kLeastStrayNs * kPsPerNs;
  if (line.range == kNoTime) return false;
  if (host == kNoTime) return line.range.end_ps - line.last.start_ps > kLeastStrayPs;
  return line.range.end_ps - host.end_ps > kLeastStrayPs ||
         host.start_ps - line.range.start_ps > kLeastStrayPs;
}

void ReadKernels(const profile::Space& space, const std::stop_token& stop, KernelLine& line) {
  const profile::StatPicker picker(*line.plane, std::array<std::string_view, 1>{"correlation_id"});
  profile::ChunkReader reader;
  for (const profile::Chunk& chunk : line.line->chunks) {
    CheckStop(stop);
    reader.Load(space, {line.plane, line.line, &chunk});
    reader.ForEach(picker, [&](const profile::Event& event, const profile::PickedStats& stats) {
      const bool unstamped = event.duration_ps == 0 && event.start_ps <= line.line->origin_ps;
      if (event.aggregated || unstamped) return;
      imports::Span& span = line.spans.emplace_back(
          imports::Span{.start_ns = event.start_ps / kPsPerNs,
                        .link = stats.Integer(0, *line.plane).value_or(imports::kNoLink),
                        .type = event.type,
                        .stats = static_cast<std::uint32_t>(line.times_ps.size())});
      span.SetDuration(event.duration_ps / kPsPerNs);
      line.times_ps.emplace_back(event.start_ps, event.duration_ps);
    });
  }
  std::ranges::stable_sort(line.spans, {}, &imports::Span::start_ns);
}

}  // namespace

bool StreamRepairs::Find(const profile::Space& space, const profile::EventCounts& counts,
                         const std::stop_token& stop) {
  std::vector<KernelLine> lines = KernelLinesOf(space);
  for (const profile::Plane& plane : space.planes) {
    if (IsThreadPlane(plane)) events_range_.Include(counts.Of(plane).range);
  }
  TimeRange host = events_range_;
  if (space.stop_ps) host.Include({space.start_ps, *space.stop_ps});
  if (!in_doubt_ && std::ranges::none_of(lines, [&](const KernelLine& each) {
        return LeavesHost(counts.Of(*each.plane, *each.line), host);
      }))
    return false;

  std::vector<std::span<imports::Span>> streams;
  for (KernelLine& line : lines) {
    ReadKernels(space, stop, line);
    streams.emplace_back(line.spans);
  }
  imports::Window window;
  if (host != kNoTime)
    window = {host.start_ps / kPsPerNs, host.end_ps / kPsPerNs, space.stop_ps.has_value()};
  const std::vector<imports::TimeFault> faults = imports::FindStreamFaults(streams, window);
  message_ = imports::DescribeFaults(faults);
  for (const imports::TimeFault& fault : faults) {
    const KernelLine& line = lines[fault.line];
    auto& duration_ps = lines_[line.line][line.times_ps[fault.span->stats]];
    if (fault.duration_ns) duration_ps = ClampInstant(Sum{*fault.duration_ns} * kPsPerNs);
  }
  for (const KernelLine& line : lines) {
    const OfLine* repairs = Of(*line.line);
    for (const auto& [start_ps, duration_ps] : line.times_ps) {
      profile::Event event{.start_ps = start_ps,
                           .end_ps = ClampInstant(Sum{start_ps} + duration_ps),
                           .duration_ps = duration_ps};
      if (repairs == nullptr || Apply(*repairs, event)) events_range_.Include(event.range());
    }
  }
  return !lines_.empty();
}

bool StreamRepairs::Apply(const OfLine& repairs, profile::Event& event) {
  const auto found = repairs.find({event.start_ps, event.duration_ps});
  if (found == repairs.end() || event.aggregated) return true;
  if (!found->second) return false;
  event.duration_ps = *found->second;
  event.end_ps = ClampInstant(Sum{event.start_ps} + event.duration_ps);
  return true;
}

void StreamRepairs::Report(Activity& activity) const {
  if (lines_.empty()) return;
  activity.events_range = events_range_;
  activity.findings.Fail(FindingCode::kImpossibleTimes,
                         fmt::format("{}: {}", activity.host_name, message_));
}

}  // namespace xplainer::producers
