#include "merge/job_steps.h"

#include <algorithm>

namespace xplainer::merge {

std::vector<double> JobSteps::CountedPeriodsPs() const {
  std::vector<double> periods;
  for (const JobStep& step : steps) {
    if (step.counted) periods.push_back(static_cast<double>(*step.period_ps));
  }
  return periods;
}

std::vector<double> JobSteps::BudgetPs(std::optional<std::string_view> kind) const {
  std::vector<double> budget(rows.size());
  double count = 0;
  for (const JobStep& step : steps) {
    if (!step.counted || step.devices == 0 || (kind && step.kind != kind)) continue;
    ++count;
    for (const Part& part : parts[step.parts]) budget[part.row] += part.ps;
  }
  for (double& ps : budget) ps /= std::max(count, 1.0);
  return budget;
}

}  // namespace xplainer::merge
