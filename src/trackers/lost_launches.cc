#include "trackers/lost_launches.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/strings.h"
#include "base/units.h"

namespace xplainer::trackers {
namespace {

// The devices' tracer starts and stops within this of the host's.
constexpr std::int64_t kTracersApartPs = kPsPerMs;

void MarkOnDevice(const Activity& activity, std::vector<std::int64_t> launches_ps, Device& device) {
  if (device.ops.empty() || launches_ps.empty()) return;
  std::ranges::sort(launches_ps);
  const BigArray<Marker>& markers = activity.host.markers;
  const Interval* next = device.ops.begin();
  std::int64_t done_ps = -kFarthestPs;
  for (const std::int64_t launch_ps : launches_ps) {
    for (; next != device.ops.end() && next->launch_ps() <= launch_ps; ++next)
      done_ps = std::max(done_ps, next->end_ps);
    TimeRange hole{std::max(done_ps, launch_ps),
                   next == device.ops.end() ? activity.events_range.end_ps : next->start_ps};
    // The next step's own work is all there, unless one of its launches says otherwise.
    const Marker* step = std::ranges::upper_bound(markers, hole.start_ps, {},
                                                  [](const Marker& m) { return m.range.start_ps; });
    const bool in_step = step != markers.begin() && launch_ps >= step[-1].range.start_ps;
    if (in_step && step != markers.end()) hole.end_ps = std::min(hole.end_ps, step->range.start_ps);
    hole.end_ps = std::max(hole.end_ps, hole.start_ps);
    if (device.dropped.empty() || !device.dropped.back().Contains(hole))
      device.dropped.push_back(hole);
  }
  device.dropped = Union(std::move(device.dropped));
}

}  // namespace

void MarkLostLaunches(Activity& activity, const std::vector<std::int64_t>& launches_ps) {
  for (Device& device : activity.devices) {
    if (!device.on_host) MarkOnDevice(activity, launches_ps, device);
  }
}

void MarkUnrecorded(Activity& activity, std::span<const Unrecorded> launches,
                    std::span<const Recorded> gpus) {
  Recorded all{.last_id = kMaxPs};
  for (const Recorded& gpu : gpus) {
    all.window.Include(gpu.window);
    all.longest_ps = std::max(all.longest_ps, gpu.longest_ps);
    all.last_id = std::min(*all.last_id, gpu.last_id.value_or(kMaxPs));
  }
  // At the capture's end one kernel may be running, and another be next.
  constexpr int kKernelsInFlight = 2;
  const std::int64_t slack_ps =
      std::max(ClampInstant(Sum{kKernelsInFlight} * all.longest_ps), kTracersApartPs);
  std::vector<std::vector<std::int64_t>> holes_ps(gpus.size());
  std::size_t lost = 0;
  for (const Unrecorded& launch : launches) {
    const Recorded& own = launch.gpu == nullptr ? all : *launch.gpu;
    const std::int64_t due_ps = std::max(launch.at_ps, own.window.end_ps);
    const bool at_end = launch.id > own.last_id && activity.events_range.end_ps - due_ps < slack_ps;
    const bool at_start =
        launch.at_ps < all.window.start_ps && all.window.start_ps - launch.at_ps < kTracersApartPs;
    lost += at_end || at_start ? 0 : 1;
    for (std::size_t i = 0; i < gpus.size(); ++i) {
      if (launch.gpu != nullptr && launch.gpu != &gpus[i]) continue;
      holes_ps[i].push_back(at_end ? std::max(launch.at_ps, gpus[i].window.end_ps) : launch.at_ps);
    }
  }
  for (std::size_t i = 0; i < gpus.size(); ++i) {
    if (gpus[i].device != nullptr) MarkOnDevice(activity, std::move(holes_ps[i]), *gpus[i].device);
  }
  if (lost == 0) return;
  activity.findings.Fail(
      FindingCode::kLostKernels,
      fmt::format("{}: the tracer lost {} that the host launched, so totals are too low, and the "
                  "steps that had them are not counted; capture fewer steps",
                  activity.host_name, Counted(lost, "kernel")));
}

void MarkUnrecordedEnd(Activity& activity) {
  for (Device& device : activity.devices) {
    if (!device.has_ops() || device.window.end_ps >= activity.events_range.end_ps) continue;
    device.dropped.push_back({device.window.end_ps, activity.events_range.end_ps});
    device.dropped = Union(std::move(device.dropped));
  }
}

}  // namespace xplainer::trackers
