#pragma once

#include <span>
#include <vector>

#include "simulation/graph.h"

namespace xplainer::simulation {

// How long the work of a block takes in one simulation.
struct Timing {
  std::vector<double> tasks_ps;
  // Those of the lags, by label. Labels past its end keep their times.
  std::span<const double> factors;
  // No device waits for its communication.
  bool overlap = false;
  // The hosts of a lone step start together.
  bool together = false;

  double FactorOf(Label label) const { return label < factors.size() ? factors[label] : 1; }
};

// A part of the critical path.
struct Link {
  const Lane* lane;
  Label label;
  std::int64_t step;
  // When it began in the capture, and how long it takes in the simulation.
  std::int64_t recorded_ps;
  double ps;
};

// A block whose tasks each come after those that they depend on, so that one pass plays it.
class Schedule {
 public:
  struct Edge {
    // A task's place. Past their number, a place in the repetition before.
    std::uint32_t from;
    Label label : 31;
    std::uint32_t exposes : 1;
    double lag_ps;
  };

  explicit Schedule(Block block);

  const Block& block() const { return block_; }
  double steps() const { return block_.last_step - block_.first_step + 1; }
  std::span<const Edge> EdgesTo(std::size_t task) const {
    return {edges_.data() + first_edges_[task], edges_.data() + first_edges_[task + 1]};
  }

  // Of a mean step, if the block were repeated for ever.
  double PeriodPs(const Timing& timing) const;
  // One repetition of the chain of work that sets that period.
  std::vector<Link> SettledPath(const Timing& timing) const;
  // The chain of work through the block if each lane starts when it did in the capture.
  std::vector<Link> RecordedPath(const Timing& timing) const;

 private:
  class Player;

  Block block_;
  std::vector<Edge> edges_;
  std::vector<std::uint32_t> first_edges_;  // By task, and one more.
  // The tasks that the next repetition depends on.
  std::vector<std::uint32_t> seam_;
};

}  // namespace xplainer::simulation
