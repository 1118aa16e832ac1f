#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "advice/predictor.h"
#include "advice/rule.h"
#include "advice/topics.h"
#include "merge/stragglers.h"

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
  std::string action;
  bool is_idle_time = false;
  Facts facts = kAlways;  // Its topic's.
  double left = 0;        // The share of its time that the remedy leaves.
  // For what lies between the steps, its share of the whole loop.
  std::optional<double> share;
};

// The largest gain comes first.
std::vector<Advice> Advise(const JobTopics& topics, const Job& job,
                           const std::optional<merge::Straggler>& straggler,
                           const Predictor& predictor);

}  // namespace xplainer::advice
