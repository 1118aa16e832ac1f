#include "advice/predictor.h"

#include <algorithm>
#include <utility>

#include "advice/rule.h"

namespace xplainer::advice {
namespace {

// Tracing has been seen to make the host's part of a step take up to four times as long.
constexpr double kLeastHostFactor = 0.25;
// On a GPU, PyTorch's profiler about doubles it, whichever options it has.
constexpr double kUsualPyTorchFactor = 0.5;

}  // namespace

Predictor::Predictor(const simulation::Simulator& simulator, const simulation::Guesses& guesses,
                     const JobTopics& topics, const JobFacts& facts, double tracing_cost_ps)
    : simulator_(simulator),
      topics_(topics),
      guessed_(guesses.inferred_waits || guesses.unknown_launches),
      tracing_cost_ps_(
          std::min(tracing_cost_ps, (1 - kLeastHostFactor) * topics.SlowedByTracingPs())) {
  if (simulator.empty() || !simulation::KnowsEnoughPeers(guesses, topics.period_ps())) return;
  const double traced_ps = simulator.PeriodPs({});
  if (!simulation::ReplayHolds(traced_ps, topics.period_ps())) return;
  replayed_ps_ = traced_ps;
  if (tracing_cost_ps > 0) {
    MatchUntracedStep(traced_ps - tracing_cost_ps);
    tracing_cost_ps_ = std::min(traced_ps - replayed_ps_, topics.SlowedByTracingPs());
  }
  if (facts.Has(kPyTorch | kCuda)) UncapGains();
}

// Where the devices set the pace, the step does not show how much the host was slowed, yet that
// would cap every gain.
void Predictor::UncapGains() {
  const double factor = kUsualPyTorchFactor * host_factor_;
  const double quicker_ps = PeriodPs({}, factor);
  if (replayed_ps_ - quicker_ps >= kLeastCommonShare * replayed_ps_) return;
  host_factor_ = factor;
  replayed_ps_ = quicker_ps;
}

void Predictor::MatchUntracedStep(double untraced_ps) {
  constexpr int kHalvings = 8;  // To within a hundredth of the factor.
  double too_slow = 1;
  host_factor_ = kLeastHostFactor;
  for (int i = 0; i < kHalvings; ++i) {
    const double middle = (host_factor_ + too_slow) / 2;
    (PeriodPs({}, middle) > untraced_ps ? too_slow : host_factor_) = middle;
  }
  replayed_ps_ = PeriodPs({}, host_factor_);
}

double Predictor::PeriodPs(simulation::Change change, double host_factor) const {
  change.factors.resize(topics_.all().size(), 1);
  for (std::size_t i = 0; i < change.factors.size(); ++i)
    change.factors[i] *= topics_.all()[i].IsSlowedByTracing() ? host_factor : 1;
  return simulator_.PeriodPs(change);
}

std::optional<double> Predictor::SavingPs(simulation::Change change) const {
  if (replayed_ps_ == 0) return std::nullopt;
  return std::max(replayed_ps_ - PeriodPs(std::move(change), host_factor_), 0.0);
}

}  // namespace xplainer::advice
