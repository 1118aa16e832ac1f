#include "advice/predictor.h"

#include <algorithm>
#include <utility>
#include <vector>

namespace xplainer::advice {

using simulation::Untraced;

Predictor::Predictor(const simulation::Simulator& simulator, const simulation::Guesses& guesses,
                     const JobTopics& topics, const JobFacts& facts, double tracing_cost_ps)
    : simulator_(simulator),
      guessed_(guesses.inferred_waits || guesses.unknown_launches),
      tracing_cost_ps_(std::min(tracing_cost_ps,
                                (1 - Untraced::kLeastHostFactor) * topics.SlowedByTracingPs())) {
  if (simulator.empty() || !simulation::KnowsEnoughPeers(guesses, topics.period_ps())) return;
  std::vector<bool> slowed;
  slowed.reserve(topics.all().size());
  for (const Topic& topic : topics.all()) slowed.push_back(topic.IsSlowedByTracing());
  Untraced job(simulator, std::move(slowed));
  if (!simulation::ReplayHolds(job.traced_ps(), topics.period_ps())) return;
  if (tracing_cost_ps > 0) {
    job.TakeOff(tracing_cost_ps);
    tracing_cost_ps_ = std::min(job.traced_ps() - job.period_ps(), topics.SlowedByTracingPs());
  }
  if (tracing_cost_ps > 0 || facts.Has(kPyTorch | kCuda)) job.AssumeUsualHost();
  job_.emplace(std::move(job));
}

std::optional<double> Predictor::SavingPs(simulation::Change change) const {
  if (!job_) return std::nullopt;
  return std::max(job_->period_ps() - simulator_.PeriodPs(job_->With(std::move(change))), 0.0);
}

}  // namespace xplainer::advice
