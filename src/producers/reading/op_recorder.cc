#include "producers/reading/op_recorder.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/parallel.h"
#include "xplainer/error.h"

namespace xplainer::producers {
namespace {

void SeparateInputWaits(const Activity& activity, Device& device) {
  device.ops.Truncate(std::remove_if(device.ops.begin(), device.ops.end(), [&](const Interval& op) {
    const bool waits = activity.sites[op.site].kind == Kind::kInputWait;
    if (waits) device.input_waits.push_back(op.range());
    return waits || op.end_ps < op.start_ps;
  }));
  if (device.input_waits.empty()) return;
  device.input_waits = Union(std::move(device.input_waits));
  if (device.ops.empty()) device.window = kNoTime;
}

}  // namespace

void SortByStart(BigArray<Interval>& intervals) {
  SortRuns(intervals.begin(), intervals.end(), [](const Interval& a, const Interval& b) {
    return a.start_ps < b.start_ps || (a.start_ps == b.start_ps && a.end_ps > b.end_ps);
  });
}

std::uint32_t OpRecorder::CpuDevice(std::int64_t ordinal) {
  const auto [entry, added] = cpu_devices_.try_emplace(ordinal, kLeftOut);
  const std::string name = added ? fmt::format("/device:CPU:{}", ordinal) : "";
  if (added && options_.devices.Keeps(name)) {
    entry->second = static_cast<std::uint32_t>(activity_.devices.size());
    activity_.devices.push_back({.name = name, .on_host = true});
  }
  return entry->second;
}

std::uint32_t OpRecorder::AddSite(Site site, std::uint32_t device) {
  if (device == kLeftOut) return kLeftOut;
  if (activity_.sites.size() >> Interval::kSiteBits != 0) {
    throw InputError(fmt::format("{} has more than {} distinct ops; choose fewer with --device",
                                 activity_.host_name, activity_.sites.size()));
  }
  scan_.MarkEssential();
  site.device = device;
  activity_.sites.push_back(site);
  return activity_.devices[device].sites.emplace_back(activity_.sites.size() - 1);
}

void OpRecorder::AddAggregate(std::uint32_t site, const OpEvent& event) {
  if (clips_) return;
  Site& totals = activity_.sites[site];
  totals.events = Narrow(Sum{totals.events} + event.occurrences).value_or(kMaxPs);
  totals.executions = Narrow(Sum{totals.executions} + event.occurrences).value_or(kMaxPs);
  totals.total_ps += event.duration_ps;
  totals.self_ps += event.duration_ps;
}

void OpRecorder::FindRun(const Site& site, std::int64_t run_id, TimeRange range) {
  const Op& op = activity_.ops[site.op];
  Device& device = activity_.devices[site.device];
  const auto [entry, added] =
      runs_.try_emplace({site.device, run_id, op.program_id.value_or(0)}, device.runs.size());
  if (added) device.runs.push_back({range, device.Keep({op.module, op.program_id}), run_id});
  if (site.device >= latest_runs_.size()) latest_runs_.resize(site.device + 1);
  latest_runs_[site.device] = {run_id, op.program_id.value_or(0), &device.runs[entry->second]};
}

void OpRecorder::FinishSites() {
  for (Site& site : activity_.sites) {
    site.kind = KindOf(site, activity_.ops[site.op]);
    site.self_ps = std::max<Sum>(site.self_ps, 0);
  }
}

void OpRecorder::SortTimelines() {
  if (!keeps_intervals_) return;
  const bool filters =
      clips_ || std::ranges::count(activity_.sites, Kind::kInputWait, &Site::kind) > 0;
  ParallelFor(activity_.devices.size(), [&](std::size_t i) {
    Device& device = activity_.devices[i];
    if (filters) SeparateInputWaits(activity_, device);
    SortByStart(device.ops);
    SortByStart(device.async_spans);
    SortByRangeStart(device.runs);
    device.ops.ShrinkToFit();
    device.runs.ShrinkToFit();
  });
}

}  // namespace xplainer::producers
