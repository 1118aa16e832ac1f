#include "analysis/devices.h"

#include <array>
#include <vector>

#include "base/parallel.h"
#include "steps/sweep.h"
#include "table/columns.h"

namespace xplainer::analysis {
namespace {

using namespace column;

DeviceTimes TimesIn(const activity::Device& device, TimeRange window) {
  DeviceTimes times;
  auto lost = std::ranges::upper_bound(device.dropped, window.start_ps, {}, &TimeRange::end_ps);
  steps::KindsAtWork kinds;
  steps::Sweep(
      steps::OpsFrom(device, window.start_ps), window, kinds,
      [&](TimeRange range, const activity::Interval* alone) {
        times.busy_ps[static_cast<std::size_t>(kinds.Foremost(alone))] += range.duration_ps();
      },
      [&](TimeRange gap, const activity::Interval*) {
        times.idle_ps += gap.duration_ps();
        while (lost != device.dropped.end() && lost->end_ps <= gap.start_ps) ++lost;
        for (auto each = lost; each != device.dropped.end() && each->start_ps < gap.end_ps;
             ++each) {
          times.lost_ps += gap.Clip(*each).duration_ps();
          times.idle_ps -= gap.Clip(*each).duration_ps();
        }
      });
  return times;
}

DeviceTimes TimesOf(const activity::Device& device, TimeRange window) {
  const std::vector<TimeRange> pieces = steps::PiecesOf(std::array{&device}, window);
  std::vector<DeviceTimes> by_piece(pieces.size());
  ParallelFor(pieces.size(), [&](std::size_t i) { by_piece[i] = TimesIn(device, pieces[i]); });
  DeviceTimes sum{.window = window, .lost_any = !device.dropped.empty()};
  for (const DeviceTimes& times : by_piece) {
    std::ranges::transform(sum.busy_ps, times.busy_ps, sum.busy_ps.begin(), std::plus());
    sum.idle_ps += times.idle_ps;
    sum.lost_ps += times.lost_ps;
  }
  return sum;
}

}  // namespace

std::vector<DeviceTimes> MeasureDevices(const activity::Activity& activity,
                                        const Selection& selection, TimeRange time) {
  std::vector<DeviceTimes> times(activity.devices.size());
  ParallelFor(times.size(), [&](std::size_t i) {
    const activity::Device& device = activity.devices[i];
    const TimeRange window = selection.WindowOf(device, time);
    if (device.has_ops() && window.start_ps <= window.end_ps) times[i] = TimesOf(device, window);
    times[i].name = device.name;
  });
  std::erase_if(times,
                [&](const DeviceTimes& each) { return !selection.match.Matches(each.name); });
  return times;
}

DeviceCollector::DeviceCollector()
    : table_("devices",
             {Text("host"), Text("device"), Ps("window_ps"), Ps("busy_ps"), Ps("compute_ps"),
              Ps("exposed_comm_ps"), Ps("exposed_copy_ps"), Ps("idle_ps"), Ps("lost_ps"),
              Fraction("busy_of_window"), Detail(Ps("start_ps"))}) {}

void DeviceCollector::Add(std::string_view host, std::span<const DeviceTimes> devices) {
  for (const DeviceTimes& device : devices) {
    if (!device.window) {
      table_.AddRow({host, device.name, {}, {}, {}, {}, {}, {}, {}, {}, {}});
      continue;
    }
    const auto [compute_ps, communication_ps, copy_ps] = device.busy_ps;
    const std::int64_t window_ps = device.window->duration_ps();
    const std::int64_t busy_ps = compute_ps + communication_ps + copy_ps;
    table_.AddRow({host, device.name, window_ps, busy_ps, compute_ps, communication_ps, copy_ps,
                   device.idle_ps, device.lost_any ? Cell(device.lost_ps) : Cell(),
                   Ratio(busy_ps, window_ps - device.lost_ps), device.window->start_ps});
  }
}

Report Devices(Capture& capture) {
  DeviceCollector devices;
  capture.MapHosts(
      activity::Detail::kTimeline, Clipping::kWhole,
      [&](const activity::Activity& activity, TimeRange time) {
        return MeasureDevices(activity, capture.selection(), time);
      },
      [&](const activity::Activity& activity, const std::vector<DeviceTimes>& times) {
        devices.Add(activity.host_name, times);
      });
  return capture.Finish(devices.Finish());
}

}  // namespace xplainer::analysis
