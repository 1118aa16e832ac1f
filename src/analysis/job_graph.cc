#include "analysis/job_graph.h"

#include "merge/counted_steps.h"

namespace xplainer::analysis {

JobGraph::JobGraph(const Capture& capture, std::size_t most_ops)
    : capture_(capture),
      builder_(most_ops / std::max<std::size_t>(capture.job().hosts().size(), 1)) {}

void JobGraph::Add(const activity::Activity& activity, const steps::HostSteps& steps,
                   const simulation::Labels& labels) {
  builder_.Add(activity, steps, merge::CountedOnHost(steps, capture_.selection().time),
               capture_.PlaceOf(activity), labels);
}

simulation::Simulator JobGraph::Finish() {
  return simulation::Simulator(capture_.LacksStepData() ? std::vector<simulation::Block>()
                                                        : builder_.Finish());
}

}  // namespace xplainer::analysis
