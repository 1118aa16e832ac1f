#include "merge/tracing_cost.h"

#include <fmt/format.h>

#include <algorithm>
#include <vector>

#include "base/units.h"
#include "stats/estimate.h"

namespace xplainer::merge {
namespace {

// Launches that take less of a step get no advice.
constexpr double kLeastShareInLaunches = 0.1;
// A shared machine drifts by up to this share of a step.
constexpr double kMostDrift = 0.25;
// Tracing slows launches most, so they are at least this part of its cost. A loader that has used
// up its queue slows the later steps too, but elsewhere.
constexpr double kLeastPartInLaunches = 1.0 / 3;

}  // namespace

double TracingCostPs(const JobSteps& job, UntracedSteps untraced, Findings& findings) {
  // Whichever steps the user chose, it is the usual ones that compare.
  std::vector<double> periods_ps;
  for (const JobStep& step : job.steps) {
    if (step.period_ps && !step.partial) periods_ps.push_back(static_cast<double>(*step.period_ps));
  }
  if (periods_ps.empty()) return 0;
  // Where every other step waits for a loader, the median may be one of those.
  const double traced_ps = std::min(stats::Median(periods_ps), stats::Mean(periods_ps));
  const double more_ps = traced_ps - static_cast<double>(untraced.period_ps);
  const std::vector<double> budget_ps = job.BudgetPs();
  double launches_ps = 0;
  for (std::size_t i = 0; i < budget_ps.size(); ++i) {
    if (job.rows[i].kind == "idle" && job.rows[i].cause == activity::Cause::kDispatch)
      launches_ps += budget_ps[i];
  }
  // On a CPU, much of the cost lies inside the ops.
  const bool in_launches = untraced.on_accelerator && launches_ps >= kLeastPartInLaunches * more_ps;
  if (more_ps < (in_launches ? kLeastShareInLaunches : kMostDrift) * traced_ps) return 0;
  findings.Warn(
      FindingCode::kProfilerOverhead,
      fmt::format("a step took {} just before the capture, and {} in it; {}",
                  FormatPs(untraced.period_ps), FormatSeconds(traced_ps / 1e12),
                  in_launches ? "tracing slows the host, so idle times here are too long"
                              : "unless the job changed its pace, tracing has made the host's "
                                "times here too long, and the gains from them too"));
  return in_launches ? more_ps : 0;
}

}  // namespace xplainer::merge
