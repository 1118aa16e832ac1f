#include "merge/tracing_cost.h"

#include <fmt/format.h>

#include <algorithm>
#include <vector>

#include "base/units.h"
#include "stats/estimate.h"

namespace xplainer::merge {
namespace {

// Steps drift by up to this share, and launches that take less get no advice.
constexpr double kLeastShare = 0.1;
// Tracing slows launches most, so they are at least this part of its cost. A loader that has used
// up its queue slows the later steps too, but elsewhere.
constexpr double kLeastPartInLaunches = 1.0 / 3;

}  // namespace

double TracingCostPs(const JobSteps& job, std::int64_t untraced_step_ps, Findings& findings) {
  std::vector<double> periods_ps = job.CountedPeriodsPs();
  if (periods_ps.empty()) return 0;
  const double traced_ps = stats::Median(periods_ps);
  const std::vector<double> budget_ps = job.BudgetPs();
  double idle_ps = 0;
  double launches_ps = 0;
  for (std::size_t i = 0; i < budget_ps.size(); ++i) {
    if (job.rows[i].kind != "idle") continue;
    idle_ps += budget_ps[i];
    if (job.rows[i].cause == activity::Cause::kDispatch) launches_ps += budget_ps[i];
  }
  // A host that ran ahead of its devices timed its own steps, and not theirs.
  const double cost_ps = std::min(traced_ps - static_cast<double>(untraced_step_ps), idle_ps);
  if (cost_ps < kLeastShare * traced_ps || launches_ps < kLeastPartInLaunches * cost_ps) return 0;
  findings.Warn(
      FindingCode::kProfilerOverhead,
      fmt::format("a step took about {} just before the capture, and {} in it, since "
                  "tracing slows the host; idle times here are too long by that much",
                  FormatSeconds((traced_ps - cost_ps) / 1e12), FormatSeconds(traced_ps / 1e12)));
  return cost_ps;
}

}  // namespace xplainer::merge
