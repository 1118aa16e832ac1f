#include "analysis/job_graph.h"

#include "analysis/counted_steps.h"
#include "steps/transfers.h"

namespace xplainer::analysis {

JobGraph::JobGraph(const Capture& capture, std::size_t most_ops)
    : capture_(capture),
      ids_(capture.job(), !capture.selection().devices.choices.empty()),
      builder_(most_ops / std::max<std::size_t>(capture.job().hosts().size(), 1)) {}

void JobGraph::Add(const activity::Activity& activity, const steps::HostSteps& steps,
                   simulation::Labels labels) {
  const std::vector<DevicePlace> places = ids_.Place(activity);
  std::map<std::pair<const activity::Op*, const activity::Device*>, std::uint32_t> known;
  labels.group_of = [&](const activity::Op& op, const activity::Device& device) {
    const auto [entry, added] = known.try_emplace({&op, &device}, simulation::kNone);
    if (!added) return entry->second;
    const hlo::Collective described = steps::DescribeCollective(op);
    const auto place = static_cast<std::size_t>(&device - activity.devices.data());
    if (const std::optional<std::size_t> group = GroupOf(described, places[place])) {
      entry->second = groups_
                          .try_emplace({described.axis, described.groups, *group},
                                       static_cast<std::uint32_t>(groups_.size()))
                          .first->second;
    }
    return entry->second;
  };
  builder_.Add(activity, steps, CountedOnHost(steps, capture_.selection().time), labels);
}

simulation::Simulator JobGraph::Finish() {
  return simulation::Simulator(capture_.LacksStepData() ? std::vector<simulation::Block>()
                                                        : builder_.Finish());
}

}  // namespace xplainer::analysis
