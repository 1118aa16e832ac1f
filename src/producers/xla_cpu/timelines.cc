#include "producers/xla_cpu/timelines.h"

#include <algorithm>
#include <map>
#include <utility>

#include "producers/reading/op_recorder.h"
#include "profile/nesting.h"

namespace xplainer::producers::xla_cpu {
namespace {

// When a loop goes on asynchronously, XLA:CPU marks its end early. It lasts as long as its body.
void ExtendControlFlow(Activity& activity, Device& device) {
  constexpr int kDeepestLoop = 64;
  using Body = std::tuple<std::uintptr_t, std::uint32_t>;
  const auto body = [](const Op& op, std::uint32_t computation) {
    return Body(reinterpret_cast<std::uintptr_t>(op.program), computation);
  };
  HashMap<Body, std::uint32_t> callers;
  for (std::uint32_t i = 0; i < activity.ops.size(); ++i) {
    const Op& op = activity.ops[i];
    if (!op.control_flow || op.instruction == nullptr) continue;
    for (const hlo::Computation* called : op.program->Called(*op.instruction)) {
      callers[body(op, static_cast<std::uint32_t>(called - op.program->computations().data()))] = i;
    }
  }
  std::vector<Interval*> latest(activity.ops.size());
  for (Interval& interval : device.ops) {
    latest[activity.sites[interval.site].op] = &interval;
    const Op* op = &activity.OpOf(interval);
    for (int depth = 0; depth < kDeepestLoop && op->instruction != nullptr; ++depth) {
      const auto caller = callers.find(body(*op, op->instruction->computation));
      if (caller == callers.end() || latest[caller->second] == nullptr) break;
      Interval& outer = *latest[caller->second];
      const std::int64_t more_ps = TimeRange{outer.end_ps, interval.end_ps}.duration_ps();
      outer.end_ps += more_ps;
      activity.sites[outer.site].total_ps += more_ps;
      activity.sites[outer.site].self_ps += more_ps;
      op = &activity.ops[caller->second];
    }
  }
}

// On CPU a loop's body runs on any thread, so its self time is found on the device's timeline.
void NestControlFlow(Activity& activity, Device& device) {
  profile::Nesting nesting;
  const auto cover = [&](std::uint64_t site, TimeRange covered) {
    activity.sites[site].self_ps -= covered.duration_ps();
  };
  for (Interval& op : device.ops) {
    if (activity.OpOf(op).control_flow) {
      op.parent = 1;
      nesting.Add(op.range(), op.site, cover);
    } else {
      nesting.Pass(op.range(), cover);
    }
  }
}

using ProgramKey = std::pair<std::string_view, std::optional<std::uint64_t>>;

}  // namespace

void FinishControlFlow(Activity& activity, Device& device) {
  ExtendControlFlow(activity, device);
  SortByStart(device.ops);
  NestControlFlow(activity, device);
}

// Then even a program's rarest op has run more often than the ids say.
bool RunIdsRepeat(const Activity& activity, const Device& device) {
  std::map<ProgramKey, std::int64_t> rarest;
  for (const Site& site : activity.sites) {
    if (&activity.devices[site.device] != &device || site.events == 0) continue;
    const Op& op = activity.ops[site.op];
    if (op.instruction != nullptr && !op.program->InEntry(*op.instruction)) continue;
    std::int64_t& events =
        rarest.try_emplace({op.module, op.program_id}, site.events).first->second;
    events = std::min(events, site.events);
  }
  std::map<ProgramKey, std::int64_t> runs;
  for (const Run& run : device.runs) ++runs[{run.program->module, run.program->id}];
  return std::ranges::any_of(runs,
                             [&](const auto& each) { return rarest[each.first] > each.second; });
}

bool StartsOpsTwice(const Activity& activity, const Device& device) {
  std::vector<std::int64_t> ends_ps(activity.sites.size(), -kMaxPs);
  return std::ranges::any_of(device.ops, [&](const Interval& op) {
    return op.start_ps < std::exchange(ends_ps[op.site], op.end_ps) &&
           !activity.OpOf(op).module.empty();
  });
}

void PairAnonymousLaunches(std::vector<Device>& devices,
                           const std::vector<std::int64_t>& launches_ps) {
  std::vector<Run*> runs;
  for (Device& device : devices) {
    for (Run& run : device.runs) {
      if (device.on_host && !run.launch_ps) runs.push_back(&run);
    }
  }
  std::ranges::stable_sort(runs, {}, [](const Run* run) { return run->range.start_ps; });
  // Surplus runs were launched before the capture; surplus launches ran after it.
  std::size_t next = 0;
  for (std::size_t i = runs.size() - std::min(runs.size(), launches_ps.size()); i < runs.size();
       ++i) {
    if (launches_ps[next] <= runs[i]->range.start_ps) runs[i]->launch_ps = launches_ps[next++];
  }
}

}  // namespace xplainer::producers::xla_cpu
