#pragma once

#include "analysis/capture.h"
#include "simulation/graph_builder.h"
#include "simulation/simulator.h"

namespace xplainer::analysis {

// The dependencies of a job's counted steps.
class JobGraph {
 public:
  // It keeps about `most_ops` ops in all.
  JobGraph(const Capture& capture, std::size_t most_ops);

  // `steps` have the job's numbers.
  void Add(const activity::Activity& activity, const steps::HostSteps& steps,
           const simulation::Labels& labels);

  const simulation::Guesses& guesses() const { return builder_.guesses(); }
  // It is empty if there are no steps, or device data is missing.
  simulation::Simulator Finish();

 private:
  const Capture& capture_;
  simulation::GraphBuilder builder_;
};

}  // namespace xplainer::analysis
