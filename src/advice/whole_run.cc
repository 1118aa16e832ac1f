#include "advice/whole_run.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/units.h"

namespace xplainer::advice {

namespace {

constexpr std::int64_t kFewestUntracedSteps = 10;

}  // namespace

std::optional<double> UntracedPacePs(const activity::StatedRun& run) {
  const activity::Spent untraced = run.whole.untraced;
  if (run.put_off || run.threads > 1 || untraced.count < kFewestUntracedSteps || untraced.ps == 0)
    return std::nullopt;
  return Ratio(untraced.ps, untraced.count);
}

Typicality TypicalityOf(const activity::WholeRun& run, double counted_ps) {
  // Two stretches of one quiet job differ by less.
  constexpr double kMostRatio = 1.25;
  if (run.untraced.count < kFewestUntracedSteps || run.captured.median_ps == 0 ||
      run.nearby.mean_ps == 0)
    return {.reason =
                "too few steps ran outside the capture to tell whether those in it are typical"};
  const double mean_ps = Ratio(run.untraced.ps, run.untraced.count);
  // The first leaves out any evaluation in them, and the second a warm-up.
  const double captured_ps =
      std::min(static_cast<double>(run.captured.mean_ps), counted_ps > 0 ? counted_ps : HUGE_VAL);
  // The captured steps without a profiler: as uneven as they were, at their neighbours' pace.
  const double untraced_ps = static_cast<double>(run.nearby.median_ps) * captured_ps /
                             static_cast<double>(run.captured.median_ps);
  const std::string others =
      fmt::format("the other {} take {} on average", FormatCount(run.untraced.count),
                  FormatSeconds(mean_ps / 1e12));
  // A profiler only ever slows them.
  const double most_ps = std::min(captured_ps, static_cast<double>(run.nearby.mean_ps));
  if (mean_ps > kMostRatio * most_ps) {
    return {
        false,
        fmt::format("the captured steps are not typical: they take {} at most, but {}, and step "
                    "{} took {}",
                    FormatSeconds(most_ps / 1e12), others, run.slowest_step,
                    FormatPs(run.slowest_step_ps)),
        static_cast<std::int64_t>((1 - most_ps / mean_ps) * static_cast<double>(run.untraced.ps))};
  }
  if (kMostRatio * mean_ps < std::min(captured_ps, untraced_ps))
    return {false, "the captured steps are not typical: they are slower than most, and " + others};
  if (mean_ps <= kMostRatio * untraced_ps || captured_ps <= kMostRatio * mean_ps)
    return {true, "the captured steps are typical, and " + others};
  return {.reason = "tracing hides whether the captured steps are typical; " + others};
}

std::int64_t LoopPs(const activity::WholeRun& run) {
  return run.steps.ps + run.evaluation.ps + run.checkpoints.ps + run.recompiling.ps;
}

}  // namespace xplainer::advice
