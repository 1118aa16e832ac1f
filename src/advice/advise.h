#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "advice/topics.h"
#include "merge/stragglers.h"
#include "simulation/simulator.h"

namespace xplainer::advice {

struct Advice {
  Code code;
  std::string name;
  // What it takes of the mean step, and how much of that the remedy is likely to remove.
  double ps = 0;
  double removable_ps = 0;
  // What the step would gain, by the simulation.
  std::optional<double> predicted_ps;
  std::string evidence;
  std::string_view action;
  bool is_idle_time = false;
};

// Says what a change would gain, if the simulation is able to.
class Predictor {
 public:
  // The simulator's labels are the job's topics, and it may be empty.
  Predictor(const simulation::Simulator& simulator, const simulation::Guesses& guesses,
            double period_ps);

  std::optional<double> SavingPs(const simulation::Change& change) const;
  // Some of its dependencies were not recorded.
  bool guessed() const { return guessed_; }

 private:
  const simulation::Simulator& simulator_;
  bool guessed_;
  std::optional<double> replayed_ps_;  // Only if it is near the measured period.
};

// The largest gain comes first.
std::vector<Advice> Advise(const JobTopics& topics, const JobFacts& facts, bool has_steps,
                           const std::optional<merge::Straggler>& straggler,
                           const Predictor& predictor);

}  // namespace xplainer::advice
