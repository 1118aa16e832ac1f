#include "diff/uncounted.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "base/units.h"
#include "stats/verdict.h"

namespace xplainer::diff {
namespace {

struct Uncounted {
  // Of the counted time, in the mean run.
  double excess_share = 0;
  const UncountedOutlier* longest = nullptr;
};

bool HasWarmUp(const std::vector<Measured>& side) {
  return std::ranges::any_of(side, [](const Measured& run) {
    return std::ranges::any_of(run.timing->uncounted_outliers, &UncountedOutlier::warm_up);
  });
}

Uncounted UncountedOf(const std::vector<Measured>& side, bool with_warm_up) {
  Uncounted all;
  for (const Measured& run : side) {
    const std::vector<double>& periods_ps = run.timing->periods_ps;
    const double counted_ps = std::accumulate(periods_ps.begin(), periods_ps.end(), 0.0);
    for (const UncountedOutlier& each : run.timing->uncounted_outliers) {
      if (each.explained || (each.warm_up && !with_warm_up)) continue;
      all.excess_share += (each.ps - each.usual_ps) / counted_ps / static_cast<double>(side.size());
      if (all.longest == nullptr || each.ps > all.longest->ps) all.longest = &each;
    }
  }
  return all;
}

}  // namespace

std::optional<HiddenSlowdown> FindHiddenSlowdown(const Pairing& pairing, double threshold) {
  // Where the base starts slowly too, that is how these captures start, and its length is noise.
  const bool with_warm_up = !HasWarmUp(pairing.sides[kBase]);
  const Uncounted base = UncountedOf(pairing.sides[kBase], with_warm_up);
  const Uncounted candidate = UncountedOf(pairing.sides[kCandidate], with_warm_up);
  if (candidate.longest == nullptr) return std::nullopt;
  const double base_ps = MeanPeriodPs(pairing.sides[kBase]);
  // In a job that got much faster, even an outlier may beat the base's usual step.
  if (!stats::Exceeds(candidate.longest->ps / base_ps - 1, threshold)) return std::nullopt;
  const double change = MeanPeriodPs(pairing.sides[kCandidate]) * (1 + candidate.excess_share) /
                            (base_ps * (1 + base.excess_share)) -
                        1;
  if (base.longest != nullptr && !stats::Exceeds(change, threshold)) return std::nullopt;
  return HiddenSlowdown{
      fmt::format("{} is not counted, but took at least {} where {} is usual",
                  candidate.longest->name, FormatSeconds(candidate.longest->ps / 1e12),
                  FormatSeconds(candidate.longest->usual_ps / 1e12)),
      change};
}

}  // namespace xplainer::diff
