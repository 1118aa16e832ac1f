#include "analysis/idle.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <string>
#include <tuple>

#include "activity/input_pipeline.h"
#include "analysis/job_steps.h"
#include "base/parallel.h"
#include "steps/idle_causes.h"
#include "steps/sweep.h"
#include "table/columns.h"

namespace xplainer::analysis {
namespace {

using namespace column;

constexpr std::size_t kLongestGaps = 10;

// A cause, and the name that it goes by.
using Reason = std::pair<std::string_view, std::string>;

Reason ReasonFor(const activity::HostState& state) {
  const bool compiles = state.cause == activity::Cause::kCompile && !state.function.empty();
  return {CauseName(state.cause), std::string(compiles ? state.function : steps::NameOf(state))};
}

struct Gap {
  TimeRange range;
  const activity::Interval* next;
};

struct DeviceIdle {
  std::vector<std::int64_t> by_state_ps;
  std::vector<Gap> longest;
};

DeviceIdle IdleOf(const activity::Activity& activity, const activity::Device& device,
                  TimeRange window) {
  DeviceIdle idle{std::vector<std::int64_t>(activity.host.states.size())};
  steps::IdleExplainer explainer(activity.host, device);
  const auto longer = [](const Gap& a, const Gap& b) {
    return a.range.duration_ps() > b.range.duration_ps();
  };
  steps::KindsAtWork kinds;
  steps::Sweep(
      steps::OpsFrom(device, window.start_ps), window, kinds, [](TimeRange, auto) {},
      [&](TimeRange range, const activity::Interval* next) {
        const Gap gap{range, next};
        std::int64_t explained_ps = 0;
        explainer(gap.range, next, [&](TimeRange part, std::uint32_t state) {
          idle.by_state_ps[state] += part.duration_ps();
          explained_ps += part.duration_ps();
        });
        const bool lost = explained_ps < gap.range.duration_ps();
        if (lost || (idle.longest.size() == kLongestGaps && !longer(gap, idle.longest.back())))
          return;
        idle.longest.insert(std::ranges::upper_bound(idle.longest, gap, longer), gap);
        idle.longest.resize(std::min(idle.longest.size(), kLongestGaps));
      });
  return idle;
}

class IdleCollector {
 public:
  explicit IdleCollector(Capture& capture) : capture_(capture) {}

  void Add(const activity::Activity& activity) {
    const Selection& selection = capture_.selection();
    // A helper such as a SparseCore is idle by design, so it only counts if it alone was chosen.
    const bool only_auxiliary = std::ranges::all_of(activity.devices, &activity::Device::auxiliary);
    const auto counts = [&](const activity::Device& device) {
      return device.has_ops() && (only_auxiliary || !device.auxiliary) &&
             selection.WindowOf(device).duration_ps() > 0;
    };
    std::vector<DeviceIdle> devices(activity.devices.size());
    ParallelFor(devices.size(), [&](std::size_t i) {
      const activity::Device& device = activity.devices[i];
      if (counts(device)) devices[i] = IdleOf(activity, device, selection.WindowOf(device));
    });
    for (std::size_t i = 0; i < devices.size(); ++i) {
      const activity::Device& device = activity.devices[i];
      if (!counts(device)) continue;
      ++devices_;
      windows_ps_ += selection.WindowOf(device).duration_ps();
      for (std::size_t state = 0; state < activity.host.states.size(); ++state) {
        if (const std::int64_t ps = devices[i].by_state_ps[state])
          totals_ps_[ReasonFor(activity.host.states[state])] += ps;
      }
      for (const Gap& gap : devices[i].longest) AddGap(activity, device, gap);
    }
    AddPipeline(activity);
  }

  Report Finish() {
    std::vector<std::pair<Reason, Sum>> rows(totals_ps_.begin(), totals_ps_.end());
    std::ranges::stable_sort(rows, std::greater(), [](const auto& row) { return row.second; });
    Table idle("idle", {Text("cause"), Text("name"), Ps("total_ps"), Ps("per_device_ps"),
                        Fraction("of_device_windows")});
    for (const auto& [reason, ps] : rows) {
      if (!capture_.selection().match.Matches(reason.second)) continue;
      idle.AddRow({reason.first, reason.second, capture_.Checked(ps), Narrow(ps / devices_),
                   Ratio(ps, windows_ps_)});
    }
    Table gaps("longest_gaps", {Text("host"), Text("device"), Ps("start_ps"), Ps("duration_ps"),
                                Text("cause"), Text("name"), Text("next_op")});
    for (const NamedGap& gap : gaps_) {
      gaps.AddRow({gap.host, gap.device, gap.range.start_ps, gap.range.duration_ps(),
                   gap.reason.first, gap.reason.second, TextOrNull(gap.next_op)});
    }
    return capture_.Finish(std::move(idle), std::move(gaps), std::move(pipeline_));
  }

 private:
  struct NamedGap {
    std::string host;
    std::string device;
    TimeRange range;
    Reason reason;
    std::string next_op;
  };

  void AddGap(const activity::Activity& activity, const activity::Device& device, const Gap& gap) {
    const auto place =
        std::ranges::upper_bound(gaps_, gap.range.duration_ps(), std::greater(),
                                 [](const NamedGap& g) { return g.range.duration_ps(); });
    if (static_cast<std::size_t>(place - gaps_.begin()) >= kLongestGaps) return;
    std::map<std::uint32_t, std::int64_t> by_state_ps;
    steps::IdleExplainer(activity.host, device)(
        gap.range, gap.next,
        [&](TimeRange part, std::uint32_t state) { by_state_ps[state] += part.duration_ps(); });
    const std::uint32_t main = std::ranges::max_element(by_state_ps, {}, [](const auto& entry) {
                                 return entry.second;
                               })->first;
    gaps_.insert(place,
                 {activity.host_name, device.name, gap.range, ReasonFor(activity.host.states[main]),
                  gap.next == nullptr ? "" : std::string(activity.OpOf(*gap.next).name)});
    gaps_.resize(std::min(gaps_.size(), kLongestGaps));
  }

  void AddPipeline(const activity::Activity& activity) {
    const std::vector<activity::Stage> stages =
        activity.recording->ReadInputPipeline(capture_.selection().time);
    if (stages.empty()) return;
    const auto slowest = std::ranges::max_element(
        stages, {}, [](const activity::Stage& s) { return std::pair(s.blocking_ps, s.self_ps); });
    for (const activity::Stage& stage : stages) {
      pipeline_.AddRow({activity.host_name, stage.name, stage.path, stage.depth, stage.calls,
                        capture_.Checked(stage.total_ps), stage.self_ps, stage.blocking_ps,
                        &stage == &*slowest});
    }
    capture_.findings().Info(
        FindingCode::kSlowestInputStage,
        fmt::format(
            "{}: the slowest stage of tf.data is {}, which kept its consumer waiting for {}",
            activity.host_name, slowest->name, FormatPs(slowest->blocking_ps)));
  }

  Capture& capture_;
  std::int64_t devices_ = 0;
  Sum windows_ps_ = 0;
  std::map<Reason, Sum> totals_ps_;
  std::vector<NamedGap> gaps_;
  Table pipeline_{
      "input_pipeline",
      {Text("host"), Text("name"), Detail(Text("path")), Detail(Integer("depth")), Integer("count"),
       Ps("total_ps"), Ps("self_ps"), Ps("blocking_ps"), Boolean("slowest")}};
};

}  // namespace

Report Idle(Capture& capture) {
  IdleCollector idle(capture);
  // Steps only serve to say when each recompile was.
  StepCollector steps(capture);
  capture.ForEachHost(
      activity::Detail::kTimeline,
      [&](const activity::Activity& activity) {
        idle.Add(activity);
        if (!activity.host.compiles.empty()) steps.Add(activity);
      },
      Clipping::kWhole);
  steps.Finish();
  return idle.Finish();
}

}  // namespace xplainer::analysis
