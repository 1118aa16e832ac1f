#include "simulation/simulator.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <tuple>

namespace xplainer::simulation {
namespace {

// A model that misses by more lacks something that decides the step.
constexpr double kWidestMiss = 0.05;

// By kind of lane, its ranks.
std::map<LaneKind, std::set<std::uint32_t>> RanksOf(const Block& block) {
  std::map<LaneKind, std::set<std::uint32_t>> ranks;
  for (const Lane& lane : block.lanes) ranks[lane.kind].insert(lane.rank);
  return ranks;
}

// Gives each rank's work under each label the time of the median rank's in that step, or of the
// lower of two. Another rank may be late in each step.
void LevelRanks(const Block& block, std::string_view host, std::vector<double>& tasks_ps) {
  struct Totals {
    std::map<std::uint32_t, double> by_rank_ps;
    double median_ps = 0;
  };
  std::map<std::tuple<LaneKind, Label, std::int32_t>, Totals> totals;
  for (const Task& task : block.tasks) {
    if (task.lane == kNone) continue;
    const Lane& lane = block.lanes[task.lane];
    totals[{lane.kind, task.label, task.step}].by_rank_ps[lane.rank] += task.ps;
  }
  const auto ranks = RanksOf(block);
  for (auto& [key, each] : totals) {
    std::vector<double> all_ps;
    for (const std::uint32_t rank : ranks.at(std::get<LaneKind>(key)))
      all_ps.push_back(each.by_rank_ps[rank]);
    std::ranges::sort(all_ps);
    each.median_ps = all_ps[(all_ps.size() - 1) / 2];
  }
  for (std::size_t i = 0; i < tasks_ps.size(); ++i) {
    const Task& task = block.tasks[i];
    if (task.lane == kNone || tasks_ps[i] == 0) continue;
    const Lane& lane = block.lanes[task.lane];
    Totals& each = totals[{lane.kind, task.label, task.step}];
    if (host.empty() || lane.host == host)
      tasks_ps[i] *= each.median_ps / each.by_rank_ps[lane.rank];
  }
}

Timing TimingOf(const Block& block, const Change& change) {
  Timing timing{{}, change.factors, change.overlap, change.no_stragglers};
  timing.tasks_ps.reserve(block.tasks.size());
  for (const Task& task : block.tasks)
    timing.tasks_ps.push_back(task.ps * timing.FactorOf(task.label));
  if (change.no_stragglers) LevelRanks(block, change.host, timing.tasks_ps);
  return timing;
}

}  // namespace

bool ReplayHolds(double replayed_ps, double measured_ps) {
  return std::abs(replayed_ps - measured_ps) <= kWidestMiss * measured_ps;
}

bool KnowsEnoughPeers(const Guesses& guesses, double measured_ps) {
  return !guesses.meet_on_host && guesses.peerless_ps <= kWidestMiss * measured_ps;
}

Simulator::Simulator(std::vector<Block> blocks) {
  for (Block& block : blocks) weight_ += schedules_.emplace_back(std::move(block)).block().weight;
}

std::size_t Simulator::tasks() const {
  std::size_t count = 0;
  for (const Schedule& schedule : schedules_) count += schedule.block().tasks.size();
  return count;
}

double Simulator::PeriodPs(const Change& change) const {
  double total_ps = 0;
  for (const Schedule& schedule : schedules_)
    total_ps += schedule.block().weight * schedule.PeriodPs(TimingOf(schedule.block(), change));
  return total_ps / weight_;
}

std::vector<Link> Simulator::CriticalPath(const Change& change, std::int64_t step) const {
  const Schedule& schedule = *std::ranges::max_element(schedules_, {}, [&](const Schedule& each) {
    return std::pair(std::ranges::count(each.block().numbers, step) > 0, each.block().weight);
  });
  const Timing timing = TimingOf(schedule.block(), change);
  const bool changed = change.no_stragglers || change.overlap ||
                       std::ranges::any_of(change.factors, [](double each) { return each != 1; });
  return changed ? schedule.SettledPath(timing) : schedule.RecordedPath(timing);
}

// A host, its devices and its loaders work side by side, so their times do not add up.
std::vector<double> Simulator::TimesPs(std::size_t labels) const {
  std::map<LaneKind, std::vector<double>> by_kind;
  for (const Schedule& schedule : schedules_) {
    const Block& block = schedule.block();
    const auto ranks = RanksOf(block);
    for (std::size_t i = 0; i < block.tasks.size(); ++i) {
      const Task& task = block.tasks[i];
      if (task.lane == kNone) continue;
      const LaneKind kind = block.lanes[task.lane].kind;
      const double share =
          block.weight / weight_ / schedule.steps() / static_cast<double>(ranks.at(kind).size());
      std::vector<double>& times_ps = by_kind.try_emplace(kind, labels).first->second;
      times_ps[task.label] += task.ps * share;
      // Only one of a task's lags passes in its lane's own time.
      const auto edges = schedule.EdgesTo(i);
      const auto longest = std::ranges::max_element(edges, {}, &Schedule::Edge::lag_ps);
      if (longest != edges.end()) times_ps[longest->label] += longest->lag_ps * share;
    }
  }
  std::vector<double> most_ps(labels);
  for (const auto& [kind, times_ps] : by_kind) {
    for (std::size_t i = 0; i < labels; ++i) most_ps[i] = std::max(most_ps[i], times_ps[i]);
  }
  return most_ps;
}

}  // namespace xplainer::simulation
