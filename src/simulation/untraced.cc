#include "simulation/untraced.h"

#include <algorithm>
#include <utility>

namespace xplainer::simulation {

Untraced::Untraced(const Simulator& simulator, std::vector<bool> slowed)
    : simulator_(simulator),
      slowed_(std::move(slowed)),
      traced_ps_(simulator.PeriodPs({})),
      period_ps_(traced_ps_) {}

void Untraced::TakeOff(double cost_ps) {
  constexpr int kHalvings = 8;  // To within a hundredth of the factor.
  // Near what the devices need alone, a far quicker host would make up for a small error.
  constexpr double kNearDevices = 1.02;
  const double most_ps = std::max(traced_ps_ - cost_ps, kNearDevices * PeriodPs(kLeastHostFactor));
  double too_slow = 1;
  host_factor_ = kLeastHostFactor;
  for (int i = 0; i < kHalvings; ++i) {
    const double middle = (host_factor_ + too_slow) / 2;
    (PeriodPs(middle) > most_ps ? too_slow : host_factor_) = middle;
  }
  period_ps_ = PeriodPs(host_factor_);
}

void Untraced::AssumeUsualHost() {
  // On a GPU, PyTorch's profiler about doubles the host's time, whichever options it has.
  constexpr double kUsualFactor = 0.5;
  // If that takes more off the step, the host sets the pace, and the step does show its speed.
  constexpr double kMostHiddenShare = 0.1;
  if (host_factor_ <= kUsualFactor) return;
  const double quicker_ps = PeriodPs(kUsualFactor);
  if (period_ps_ - quicker_ps >= kMostHiddenShare * period_ps_) return;
  host_factor_ = kUsualFactor;
  period_ps_ = quicker_ps;
}

Change Untraced::With(Change change, double host_factor) const {
  if (host_factor == 1) return change;
  change.factors.resize(slowed_.size(), 1);
  for (std::size_t i = 0; i < slowed_.size(); ++i)
    change.factors[i] *= slowed_[i] ? host_factor : 1;
  return change;
}

}  // namespace xplainer::simulation
