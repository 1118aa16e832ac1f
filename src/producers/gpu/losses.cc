#include "producers/gpu/losses.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <string>

#include "base/strings.h"
#include "base/units.h"
#include "producers/reading/lost_launches.h"

namespace xplainer::producers::gpu {
namespace {

void ReportUnstamped(Reading& reading, std::span<const Recorded> gpus) {
  std::size_t count = 0;
  std::int64_t start_ps = kFarthestPs;
  for (const Recorded& gpu : gpus) {
    count += gpu.unstamped;
    start_ps = std::min(start_ps, gpu.window.start_ps);
  }
  if (count == 0) return;
  for (const profile::Plane& plane : reading.space.planes) {
    if (std::ranges::any_of(gpus, [&](const Recorded& gpu) { return gpu.plane->plane == &plane; }))
      continue;
    start_ps = std::min(start_ps, reading.scan.counts().Of(plane).range.start_ps);
  }
  Activity& activity = reading.activity;
  activity.events_range.start_ps = std::min(start_ps, activity.events_range.end_ps);
  activity.findings.Warn(
      "unstamped_kernels",
      fmt::format("{}: the tracer handed in {} without a time, which {} left out",
                  activity.host_name, Counted(count, "kernel"), count == 1 ? "is" : "are"));
}

void ReportSilentDevices(Activity& activity, const LaunchCalls& calls,
                         std::span<const Recorded> gpus) {
  std::vector<std::string> silent;
  for (const Recorded& gpu : gpus) {
    const std::string_view name = gpu.plane->plane->name;
    if (gpu.window == kNoTime && calls.allocating_ordinals().contains(OrdinalOf(name).value_or(-1)))
      silent.emplace_back(name);
  }
  if (silent.empty()) return;
  activity.findings.Warn(
      "unrecorded_devices",
      fmt::format("{}: the job used {}, but the tracer recorded none of their work, so averages "
                  "over devices are not the job's; capture again, with a newer tracer if you can",
                  activity.host_name, Listed(silent)));
}

void ReportSilentCalls(Activity& activity, const LaunchCalls& calls,
                       std::span<const Recorded> gpus) {
  // Calls name no device, so they would mark time as lost on the few that were recorded.
  if (activity.findings.Has("unrecorded_devices")) return;
  const std::vector<std::int64_t> starts_ps = calls.silent_calls().Find();
  if (starts_ps.empty()) return;
  for (const Recorded& gpu : gpus) {
    if (gpu.plane->device != OpRecorder::kLeftOut)
      MarkLostLaunches(activity, starts_ps, activity.devices[gpu.plane->device]);
  }
  activity.findings.Fail(
      "dropped_events",
      fmt::format("{}: the tracer has neither launches nor kernels for {} of compiled programs, so "
                  "totals are too low, and their steps are not counted; capture fewer steps",
                  activity.host_name, Counted(starts_ps.size(), "call")));
}

// Only NVIDIA's tracer gives a launch its device's ordinal.
const Recorded* GpuOf(const LaunchCalls::Unrecorded& launch, std::span<const Recorded> gpus) {
  const auto found = std::ranges::find_if(gpus, [&](const Recorded& gpu) {
    return launch.device_id && OrdinalOf(gpu.plane->plane->name) == launch.device_id;
  });
  return found == gpus.end() ? nullptr : &*found;
}

}  // namespace

void ReportLosses(Reading& reading, const LaunchCalls& calls, std::span<const Recorded> gpus) {
  Activity& activity = reading.activity;
  Recorded all{.last_id = kMaxPs};
  for (const Recorded& gpu : gpus) {
    all.window.Include(gpu.window);
    all.longest_ps = std::max(all.longest_ps, gpu.longest_ps);
    if (gpu.last_id != kAbsent) all.last_id = std::min(all.last_id, gpu.last_id);
  }
  ReportUnstamped(reading, gpus);
  if (all.window == kNoTime || std::ranges::any_of(reading.space.planes, &profile::Plane::cut_off))
    return;
  ReportSilentDevices(activity, calls, gpus);
  ReportSilentCalls(activity, calls, gpus);

  // Work that was still queued or running when the capture ended is not lost. Nor is what was
  // launched just before the devices' tracer began.
  const std::int64_t slack_ps = std::max(ClampInstant(Sum{2} * all.longest_ps), 1000 * kPsPerUs);
  std::map<std::uint32_t, std::vector<std::int64_t>> holes_ps;
  std::size_t lost = 0;
  for (const LaunchCalls::Unrecorded& launch : calls.FindUnrecorded()) {
    const Recorded* gpu = GpuOf(launch, gpus);
    // That device's plane was taken out of the file.
    if (gpu == nullptr && launch.device_id && launch.whole_device) continue;
    const Recorded& own = gpu == nullptr ? all : *gpu;
    const std::int64_t due_ps = std::max(launch.at_ps, own.window.end_ps);
    const bool at_end = launch.id > own.last_id && activity.events_range.end_ps - due_ps < slack_ps;
    const bool at_start =
        launch.at_ps < all.window.start_ps && all.window.start_ps - launch.at_ps < 1000 * kPsPerUs;
    lost += at_end || at_start ? 0 : 1;
    for (const Recorded& each : gpus) {
      if ((gpu == nullptr || gpu == &each) && each.plane->device != OpRecorder::kLeftOut)
        holes_ps[each.plane->device].push_back(at_end ? std::max(launch.at_ps, each.window.end_ps)
                                                      : launch.at_ps);
    }
  }
  for (auto& [device, launches_ps] : holes_ps) {
    std::ranges::sort(launches_ps);
    MarkLostLaunches(activity, launches_ps, activity.devices[device]);
  }
  if (lost > 0) ReportLostLaunches(lost, activity);
}

}  // namespace xplainer::producers::gpu
