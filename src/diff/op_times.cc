#include "diff/op_times.h"

#include <algorithm>
#include <cmath>

#include "diff/questions.h"
#include "diff/units.h"

namespace xplainer::diff {
namespace {

// Calls in two captures are not the same calls, so a smaller change may be only their mix.
constexpr double kNoticeableChangePerCall = 0.1;

Cause CauseOfOp(const std::string& name, const BySide<OpTime>& times) {
  Cause cause{.name = name};
  for (const std::size_t side : {kBase, kCandidate}) {
    if (times[side].calls == 0) continue;
    cause.kind = times[side].kind;
    cause.ps[side] = ClampInstant(static_cast<Sum>(std::round(times[side].ps / times[side].calls)));
    cause.calls[side] = times[side].calls;
  }
  if (!cause.calls[kBase] || !cause.calls[kCandidate]) {
    cause.what_changed = cause.calls[kBase] ? "gone" : "new";
  } else if (std::abs(Ratio(cause.delta_ps(), cause.ps[kBase])) > kNoticeableChangePerCall) {
    cause.what_changed = cause.delta_ps() > 0 ? "slower per call" : "faster per call";
  }
  return cause;
}

}  // namespace

bool OnlyOpsCompare(const BySide<std::vector<RunRecord>>& runs) {
  const auto lacks_steps = [](const std::vector<RunRecord>& side) {
    return std::ranges::all_of(side, [](const RunRecord& run) { return run.timings.empty(); });
  };
  const auto works = [](const std::vector<RunRecord>& side) {
    return std::ranges::count(side, std::size_t{0}, &RunRecord::devices) == 0;
  };
  return std::ranges::any_of(runs, lacks_steps) && std::ranges::all_of(runs, works);
}

std::map<std::string, OpTime> OpTimesQuestion::operator()(const analysis::Capture& /*capture*/,
                                                          const activity::Activity& activity,
                                                          TimeRange /*time*/) const {
  const analysis::Grouping by = by_kernel ? analysis::Grouping::kKernel : analysis::Grouping::kOp;
  std::map<std::string, OpTime> times;
  for (const activity::Site& site : activity.sites) {
    const activity::Op& op = activity.ops[site.op];
    OpTime& time = times[std::string(WithoutNumber(GroupOf(by, op, site).name))];
    time.kind = KindName(KindOf(site, op));
    time.ps += static_cast<double>(op.calls_ops ? site.total_ps : site.self_ps);
    time.calls += static_cast<double>(by_kernel ? site.events : site.executions);
  }
  return times;
}

void RecordOpTimes(analysis::Capture& capture, analysis::Grouping by, RunRecord& record) {
  capture.Ask(OpTimesQuestion{by == analysis::Grouping::kKernel},
              [&](const std::map<std::string, OpTime>& host) {
                for (const auto& [name, own] : host) {
                  OpTime& time = record.op_times[name];
                  time = {own.kind, time.ps + own.ps, time.calls + own.calls};
                }
              });
}

void ForEachOpTime(const BySide<std::vector<RunRecord>>& runs,
                   const std::function<void(const Cause&)>& visit) {
  // For one device of one run.
  std::map<std::string, BySide<OpTime>> means;
  for (const std::size_t side : {kBase, kCandidate}) {
    for (const RunRecord& run : runs[side]) {
      const auto count = static_cast<double>(runs[side].size() * run.devices);
      for (const auto& [name, time] : run.op_times) {
        if (time.calls == 0) continue;
        OpTime& mean = means[name][side];
        mean = {time.kind, mean.ps + time.ps / count, mean.calls + time.calls / count};
      }
    }
  }
  std::vector<Cause> causes;
  causes.reserve(means.size());
  for (const auto& [name, times] : means) causes.push_back(CauseOfOp(name, times));
  std::ranges::stable_sort(causes, std::greater(), [](const Cause& cause) {
    const double calls =
        std::min(cause.calls[kBase].value_or(INFINITY), cause.calls[kCandidate].value_or(INFINITY));
    return calls * std::abs(static_cast<double>(cause.delta_ps()));
  });
  std::ranges::for_each(causes, visit);
}

}  // namespace xplainer::diff
