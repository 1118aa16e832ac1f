#include "simulation/simulator.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <algorithm>
#include <cmath>
#include <utility>

namespace xplainer::simulation {
namespace {

using testing::ElementsAre;

constexpr double kUs = 1e6;

// A block of one step, in microseconds. Each task has a lane and a label of its own.
class Graph {
 public:
  Graph() {
    block_.weight = 1;
    block_.numbers = {7};
  }

  // It could start at `ready_us` in the capture.
  std::uint32_t Add(double us, const std::string& host = "a", double ready_us = 0,
                    LaneKind kind = LaneKind::kDevice) {
    const auto lane = static_cast<std::uint32_t>(block_.lanes.size());
    Lane& added = block_.lanes.emplace_back(Lane{kind, host, "lane", lane});
    added.ready_ps = static_cast<std::int64_t>(ready_us * kUs);
    const TimeRange recorded{added.ready_ps, static_cast<std::int64_t>((ready_us + us) * kUs)};
    const std::uint32_t task = block_.Add({recorded, us * kUs, LabelOf(lane), lane, 0});
    AfterEarlier(task, task);
    return task;
  }
  std::uint32_t AddBarrier() { return block_.Add({{0, 0}, 0, kUnlabelled, kNone, 0}); }
  void After(std::uint32_t from, std::uint32_t to, double lag_us = 0, bool exposes = false) {
    block_.dependencies.push_back({from, to, lag_us * kUs, kUnlabelled, exposes});
  }
  // On the task of the step before.
  void AfterEarlier(std::uint32_t from, std::uint32_t to) {
    block_.dependencies.push_back(
        {.from = kNone, .to = to, .lane = block_.tasks[from].lane, .step = -1});
  }

  static Label LabelOf(std::uint32_t task) { return task + 1; }
  Change Scaling(std::uint32_t task, double factor) const {
    Change change{std::vector<double>(block_.tasks.size() + 1, 1)};
    change.factors[LabelOf(task)] = factor;
    return change;
  }

  Block& block() { return block_; }
  double PeriodUs(const Change& change = {}) const {
    return Simulator({block_}).PeriodPs(change) / kUs;
  }
  // The tasks on it, without lags.
  std::vector<std::uint32_t> Path(const Change& change = {}) const {
    const Simulator simulator({block_});
    std::vector<std::uint32_t> tasks;
    for (const Link& link : simulator.CriticalPath(change, 7)) {
      if (link.label != kUnlabelled) tasks.push_back(link.label - 1);
    }
    return tasks;
  }

 private:
  Block block_;
};

TEST(Simulator, TheSlowerOfAHostAndItsDeviceSetsThePace) {
  Graph graph;
  const std::uint32_t host = graph.Add(6);
  const std::uint32_t kernel = graph.Add(10, "a", 8);
  graph.After(host, kernel);
  EXPECT_EQ(graph.PeriodUs(), 10);
  EXPECT_THAT(graph.Path(), ElementsAre(kernel));
  EXPECT_EQ(graph.PeriodUs(graph.Scaling(host, 0)), 10);
  EXPECT_EQ(graph.PeriodUs(graph.Scaling(kernel, 0.1)), 6);
  EXPECT_THAT(graph.Path(graph.Scaling(kernel, 0.1)), ElementsAre(host));
}

TEST(Simulator, AWaitPutsThemInSeries) {
  Graph graph;
  const std::uint32_t host = graph.Add(6);
  const std::uint32_t kernel = graph.Add(10);
  graph.After(host, kernel, 1);
  graph.AfterEarlier(kernel, host);
  EXPECT_EQ(graph.PeriodUs(), 17);
  EXPECT_THAT(graph.Path(), ElementsAre(host, kernel));
}

TEST(Simulator, ACycleMaySpanSeveralSteps) {
  Graph graph;
  const std::uint32_t load = graph.Add(1);
  const std::uint32_t first = graph.Add(5);
  const std::uint32_t second = graph.Add(5);
  const std::uint32_t third = graph.Add(5);
  graph.AfterEarlier(load, first);
  graph.After(first, second);
  graph.After(second, third);
  graph.AfterEarlier(third, load);
  EXPECT_EQ(graph.PeriodUs(), 8);
}

TEST(Simulator, ALongChainThatDoesNotComeRoundIsNoLimit) {
  Graph graph;
  std::uint32_t stage = graph.Add(1);
  for (int i = 0; i < 20; ++i) {
    const std::uint32_t next = graph.Add(1);
    graph.After(std::exchange(stage, next), next, 100);
  }
  EXPECT_EQ(graph.PeriodUs(), 1);
}

TEST(Simulator, OverlapDropsOnlyTheWaitsForCommunication) {
  Graph graph;
  const std::uint32_t backward = graph.Add(4);
  const std::uint32_t reduce = graph.Add(3);
  const std::uint32_t update = graph.Add(1);
  graph.After(backward, reduce);
  graph.After(backward, update);
  graph.After(reduce, update, 0, /*exposes=*/true);
  graph.AfterEarlier(update, backward);
  EXPECT_EQ(graph.PeriodUs(), 8);
  EXPECT_EQ(graph.PeriodUs({.overlap = true}), 5);
  EXPECT_THAT(graph.Path({.overlap = true}), ElementsAre(backward, update));
}

TEST(Simulator, GuessesThatContradictEachOtherLoseOneDependency) {
  Graph graph;
  const std::uint32_t first = graph.Add(2);
  const std::uint32_t second = graph.Add(3, "a", 2);
  graph.After(first, second);
  graph.After(second, first);
  EXPECT_EQ(graph.PeriodUs(), 3);
}

TEST(Simulator, ThePathOfACaptureBeginsOnTheRankThatBeganLate) {
  Graph graph;
  const std::uint32_t slower = graph.Add(5, "a");
  const std::uint32_t late = graph.Add(4, "b", 3);
  const std::uint32_t reduce = graph.Add(1, "a");
  const std::uint32_t barrier = graph.AddBarrier();
  graph.After(barrier, reduce);
  for (const std::uint32_t task : {slower, late}) {
    graph.After(task, barrier);
    graph.AfterEarlier(reduce, task);
  }
  EXPECT_THAT(graph.Path(), ElementsAre(late, reduce));
  EXPECT_THAT(graph.Path(graph.Scaling(reduce, 2)), ElementsAre(slower, reduce));
}

TEST(Simulator, BlocksCountByTheirWeights) {
  Graph usual;
  usual.Add(1);
  usual.block().weight = 99;
  Graph stall;
  stall.Add(101);
  EXPECT_EQ(Simulator({usual.block(), stall.block()}).PeriodPs({}), 2 * kUs);
}

TEST(Simulator, AgreesWithPlayingEveryRepetition) {
  EXPECT_TRUE(rc::check([] {
    // A multiple of the length of every cycle that so few tasks can form.
    constexpr int kRepetitions = 60 * 20;
    const auto count = *rc::gen::inRange<std::uint32_t>(1, 7);
    Graph graph;
    std::vector<double> tasks_us;
    std::vector<std::vector<std::uint32_t>> needs(count);  // From `count` on, in the step before.
    for (std::uint32_t i = 0; i < count; ++i) {
      graph.Add(tasks_us.emplace_back(*rc::gen::inRange(1, 50)));
      needs[i].push_back(count + i);
    }
    for (int edges = *rc::gen::inRange(0, 12); edges > 0; --edges) {
      const auto from = *rc::gen::inRange<std::uint32_t>(0, count);
      const auto to = *rc::gen::inRange<std::uint32_t>(0, count);
      const bool same_step = from < to && *rc::gen::arbitrary<bool>();
      same_step ? graph.After(from, to) : graph.AfterEarlier(from, to);
      needs[to].push_back(same_step ? from : count + from);
    }
    std::vector<double> ends_us(std::size_t{2} * count);
    const auto play = [&] {
      for (int repetition = 0; repetition < kRepetitions; ++repetition) {
        std::copy_n(ends_us.begin(), count, ends_us.begin() + count);
        for (std::uint32_t i = 0; i < count; ++i) {
          for (const std::uint32_t need : needs[i])
            ends_us[i] = std::max(ends_us[i], ends_us[need] + tasks_us[i]);
        }
      }
      return std::ranges::max(ends_us);
    };
    const double settled_us = play();
    RC_ASSERT(std::abs(graph.PeriodUs() - (play() - settled_us) / kRepetitions) < 1e-6);
  }));
}

TEST(ReplayHolds, WithinATwentieth) {
  EXPECT_TRUE(ReplayHolds(104, 100));
  EXPECT_TRUE(ReplayHolds(96, 100));
  EXPECT_FALSE(ReplayHolds(106, 100));
  EXPECT_FALSE(ReplayHolds(94, 100));
}

}  // namespace
}  // namespace xplainer::simulation
