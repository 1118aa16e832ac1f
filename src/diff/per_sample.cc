#include "diff/per_sample.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>
#include <string>

namespace xplainer::diff {
namespace {

void Divide(Timing& timing, double samples) {
  for (double& ps : timing.periods_ps) ps /= samples;
  for (steps::Parts& parts : timing.parts) {
    for (steps::Part& part : parts) part.ps /= samples;
  }
  for (Work& work : timing.works) work.ps /= samples;
  for (UncountedOutlier& outlier : timing.uncounted_outliers) {
    outlier.ps /= samples;
    outlier.usual_ps /= samples;
  }
  timing.tracing_cost_ps /= samples;
}

}  // namespace

bool ScaleToOneSample(BySide<std::vector<RunRecord>>& runs) {
  // An epoch's short last batch moves a capture's mean by less.
  constexpr double kLeastRatio = 1.1;
  std::set<double> counts;
  std::set<std::string> shapes;
  for (const std::vector<RunRecord>& side : runs) {
    for (const RunRecord& run : side) {
      if (run.intake.samples == 0 || run.timings.empty() || !run.timings[0].by_kind_ps.empty())
        return false;
      counts.insert(run.intake.samples);
      shapes.insert(run.intake.sample_shape);
    }
  }
  if (shapes.size() != 1 || *counts.rbegin() < kLeastRatio * *counts.begin()) return false;
  for (std::vector<RunRecord>& side : runs) {
    for (RunRecord& run : side) {
      Divide(run.timings[0], run.intake.samples);
      run.settings["samples_per_step"].insert(fmt::format("{:.6g}", run.intake.samples));
    }
  }
  return true;
}

}  // namespace xplainer::diff
