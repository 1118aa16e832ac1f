#pragma once

#include <optional>
#include <span>
#include <vector>

#include "merge/meetings.h"
#include "simulation/graph.h"
#include "steps/host_steps.h"

namespace xplainer::simulation {

// All that choosing a sample needs of one host's steps.
struct StepList {
  StepList() = default;
  StepList(const steps::HostSteps& steps, std::span<const std::size_t> counted_places);

  std::vector<std::int64_t> numbers;
  std::vector<bool> partial;
  std::vector<std::int64_t> bounds_ps;
  std::vector<std::size_t> counted;
  std::size_t devices = 0;
  std::size_t ops = 0;

  template <class Archive>
  void serialize(Archive& archive) {
    archive(numbers, partial, bounds_ps, counted, devices, ops);
  }
};

// Which of one host's steps are simulated, and where it stands among the hosts.
struct Plan {
  struct Part {
    // The host's own index of the block's step 0. Nothing if some host lacks the block.
    std::optional<std::int64_t> origin;
    std::int32_t first_step = 0;
    std::int32_t last_step = 0;
  };
  std::uint32_t host = 0;
  std::uint32_t first_device = 0;
  std::vector<Part> blocks;
};

// One host's tasks, with no view of its model.
struct HostBlocks {
  std::vector<Block> blocks;
  // An arrival's tag is its member's place among those of all the blocks.
  merge::HostArrivals arrivals;
  Guesses guesses;
};

HostBlocks BuildHost(const activity::Activity& activity, const steps::HostSteps& steps,
                     std::span<const std::size_t> counted, const merge::HostPlace& place,
                     const Plan& plan, const Labels& labels);

// Chooses a sample of a job's steps, and joins the tasks that each host has in them.
class GraphBuilder {
 public:
  // It keeps about `most_ops` ops of each host, however many steps there are, but a whole step.
  explicit GraphBuilder(std::size_t most_ops) : most_ops_(most_ops) {}

  // `steps` have the job's numbers. The first host's counted ones are sampled. Gives nothing for a
  // host that takes no part.
  std::optional<Plan> PlanFor(const StepList& steps);
  // Takes the hosts in the order of their plans. A host's label i is the job's labels[i].
  void Add(HostBlocks host, std::span<const Label> labels);
  const Guesses& guesses() const { return guesses_; }
  std::vector<Block> Finish();

 private:
  // Where a block's steps are on every host: its middle one's number, and that number's repeats.
  struct Anchor {
    std::int32_t step;
    std::int64_t number;
    std::ptrdiff_t repeats;
  };

  void ChooseBlocks(const StepList& steps);

  std::size_t most_ops_;
  std::vector<Block> blocks_;
  std::vector<Anchor> anchors_;
  merge::Meetings meetings_;
  std::map<std::string, std::uint32_t> hosts_;
  std::uint32_t planned_hosts_ = 0;
  std::uint32_t planned_devices_ = 0;
  Guesses guesses_;
};

}  // namespace xplainer::simulation
