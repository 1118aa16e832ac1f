#include "trackers/earlier_work.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "base/units.h"

namespace xplainer::trackers {
namespace {

// A stream with nothing ahead of it starts its work within tens of microseconds.
constexpr std::int64_t kLongestStartPs = kPsPerMs;
// Staging pageable memory takes a few times as long as its copy, and never this many.
constexpr int kMostStagingPerCopy = 100;

// Whether its next execution also leaves the device idle for half as long, as a slow copy does.
bool StallsAgain(const Device& device, const Interval& op, TimeRange gap) {
  std::int64_t busy_until_ps = op.end_ps;
  for (const Interval& later : std::span<const Interval>(&op + 1, device.ops.end())) {
    if (later.site == op.site)
      return later.start_ps - std::max(busy_until_ps, later.launch_ps()) > gap.duration_ps() / 2;
    busy_until_ps = std::max(busy_until_ps, later.end_ps);
  }
  return false;
}

// Drops the gap that unrecorded work must have filled, and gives its length. Only the host's first
// long wait can be for such work. Without a wait, it is the launch itself that was slow.
std::int64_t DropUnrecorded(const Activity& activity, TimeRange wait, Device& device) {
  std::int64_t busy_until_ps = -kFarthestPs;
  for (const Interval& op : device.ops) {
    const TimeRange gap{std::max(busy_until_ps, op.launch_ps()), op.start_ps};
    if (gap.start_ps >= wait.end_ps) break;
    busy_until_ps = std::max(busy_until_ps, op.end_ps);
    // Later than this, the device has long had time to finish any earlier work.
    const bool at_start = gap.start_ps - activity.events_range.start_ps < gap.duration_ps();
    if (!at_start || !activity.sites[op.site].is_kernel || gap.duration_ps() <= kLongestStartPs ||
        gap.Clip(wait).duration_ps() <= gap.duration_ps() / 2 ||
        (activity.sites[op.site].kind == Kind::kCopy &&
         gap.duration_ps() / kMostStagingPerCopy <= op.range().duration_ps()) ||
        StallsAgain(device, op, gap))
      continue;
    device.dropped.push_back(gap);
    device.dropped = Union(std::move(device.dropped));
    device.earlier_work_end_ps = gap.end_ps;
    return gap.duration_ps();
  }
  return 0;
}

void BackdateQueued(const Activity& activity, Device& device) {
  // By stream, how many ops it has run without a launch; nothing once it has run one with a launch.
  std::vector<std::optional<std::size_t>> queued;
  std::size_t streams_left = 0;
  for (const std::uint32_t number : device.sites) {
    const Site& site = activity.sites[number];
    if (!site.is_kernel) continue;
    queued.resize(std::max<std::size_t>(queued.size(), site.stream + 1));
    streams_left += std::exchange(queued[site.stream], 0) ? 0 : 1;
  }
  if (streams_left == 0 ||
      std::ranges::none_of(device.ops, [](const Interval& op) { return op.has_launch(); }))
    return;
  for (Interval* op = device.ops.begin(); op != device.ops.end() && streams_left > 0; ++op) {
    const std::uint32_t stream = activity.sites[op->site].stream;
    if (stream >= queued.size() || !queued[stream]) continue;
    if (!op->has_launch()) {
      ++*queued[stream];
      continue;
    }
    std::size_t count = *std::exchange(queued[stream], std::nullopt);
    --streams_left;
    for (Interval* earlier = device.ops.begin(); count > 0; ++earlier) {
      if (activity.sites[earlier->site].stream != stream) continue;
      earlier->SetLaunch(activity.events_range.start_ps - kLongestStartPs);
      --count;
    }
  }
}

// Gives how long the host waited for backdated work, if it did so before it launched any itself.
std::int64_t PassOverRecorded(const Activity& activity, TimeRange wait, Device& device) {
  std::int64_t end_ps = wait.start_ps;
  for (const Interval& op : device.ops) {
    if (op.launch_ps() >= wait.end_ps) break;
    if (op.launch_ps() >= activity.events_range.start_ps) return 0;
    end_ps = std::max(end_ps, op.end_ps);
  }
  if (end_ps - wait.start_ps <= kLongestStartPs) return 0;
  device.earlier_work_end_ps = std::min(end_ps, wait.end_ps);
  return device.earlier_work_end_ps - wait.start_ps;
}

}  // namespace

void FindEarlierWork(Activity& activity) {
  std::int64_t longest_ps = 0;
  const BigArray<Wait>& waits = activity.host.waits;
  const Wait* first = std::ranges::find_if(
      waits, [](const Wait& each) { return each.range.duration_ps() > kLongestStartPs; });
  for (Device& device : activity.devices) {
    if (first != waits.end())
      longest_ps = std::max(longest_ps, DropUnrecorded(activity, first->range, device));
    BackdateQueued(activity, device);
    if (first != waits.end())
      longest_ps = std::max(longest_ps, PassOverRecorded(activity, first->range, device));
  }
  if (longest_ps == 0) return;
  activity.findings.Warn(
      FindingCode::kEarlierWork,
      fmt::format("{}: the host waited {} for work that was launched before the capture, so that "
                  "time is not idle, and steps start after it; synchronize before the capture "
                  "starts",
                  activity.host_name, FormatPs(longest_ps)));
}

}  // namespace xplainer::trackers
