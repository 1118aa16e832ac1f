#pragma once

#include <optional>

#include "advice/topics.h"
#include "simulation/untraced.h"

namespace xplainer::advice {

// Says what a change would gain the job when no profiler runs, if the simulation is able to.
class Predictor {
 public:
  // The simulator's labels are the topics, and it may be empty. `tracing_cost_ps` is what the
  // profiler was measured to add to a step, or 0.
  Predictor(const simulation::Simulator& simulator, const simulation::Guesses& guesses,
            const JobTopics& topics, const JobFacts& facts, double tracing_cost_ps);

  std::optional<double> SavingPs(simulation::Change change) const;
  // Some of its dependencies were not recorded.
  bool guessed() const { return guessed_; }
  // The part of the measured cost that a quicker host explains.
  double tracing_cost_ps() const { return tracing_cost_ps_; }

 private:
  const simulation::Simulator& simulator_;
  bool guessed_;
  double tracing_cost_ps_;
  std::optional<simulation::Untraced> job_;  // Only if the replay holds.
};

}  // namespace xplainer::advice
