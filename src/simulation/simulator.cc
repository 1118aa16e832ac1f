#include "simulation/simulator.h"

#include <algorithm>
#include <cmath>
#include <set>

namespace xplainer::simulation {
namespace {

// Each rank's time under each label, beside that of the median rank, or of the lower of two.
struct RankTimes {
  using Key = std::pair<LaneKind, Label>;

  explicit RankTimes(const Block& block) {
    std::map<LaneKind, std::set<std::uint32_t>> ranks;
    for (const Lane& lane : block.lanes) ranks[lane.kind].insert(lane.rank);
    for (const Task& task : block.tasks) {
      if (task.lane == kNone) continue;
      const Lane& lane = block.lanes[task.lane];
      totals_ps[{lane.kind, task.label}][lane.rank] += task.ps;
    }
    for (auto& [key, by_rank] : totals_ps) {
      std::vector<double> all_ps;
      for (const std::uint32_t rank : ranks[key.first]) all_ps.push_back(by_rank[rank]);
      std::ranges::sort(all_ps);
      medians_ps[key] = all_ps[(all_ps.size() - 1) / 2];
    }
  }

  std::map<Key, std::map<std::uint32_t, double>> totals_ps;
  std::map<Key, double> medians_ps;
};

void LevelRanks(const Block& block, std::string_view host, std::vector<double>& durations_ps) {
  RankTimes times(block);
  for (std::size_t i = 0; i < durations_ps.size(); ++i) {
    const Task& task = block.tasks[i];
    if (task.lane == kNone || durations_ps[i] == 0) continue;
    if (!host.empty() && block.lanes[task.lane].host != host) continue;
    const RankTimes::Key key{block.lanes[task.lane].kind, task.label};
    durations_ps[i] *= times.medians_ps[key] / times.totals_ps[key][block.lanes[task.lane].rank];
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
  // One that misses by more lacks something that decides the step.
  constexpr double kWidestMiss = 0.05;
  return std::abs(replayed_ps - measured_ps) <= kWidestMiss * measured_ps;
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

const Schedule& Simulator::ScheduleWith(std::optional<std::int64_t> step) const {
  return *std::ranges::max_element(schedules_, {}, [&](const Schedule& each) {
    const Block& block = each.block();
    return std::pair(step && std::ranges::count(block.numbers, *step) > 0, block.weight);
  });
}

std::vector<Link> Simulator::CriticalPath(const Change& change,
                                          std::optional<std::int64_t> step) const {
  const Schedule& schedule = ScheduleWith(step);
  const Timing timing = TimingOf(schedule.block(), change);
  const bool changed = change.no_stragglers || change.overlap ||
                       std::ranges::any_of(change.factors, [](double each) { return each != 1; });
  return changed ? schedule.SettledPath(timing) : schedule.RecordedPath(timing);
}

Link Simulator::LargestExcess() const {
  const Schedule& schedule = ScheduleWith(std::nullopt);
  RankTimes times(schedule.block());
  std::map<std::tuple<LaneKind, Label, std::uint32_t>, double> on_path_ps;
  Link largest{};
  for (const Link& link : CriticalPath({}, std::nullopt)) {
    const RankTimes::Key key{link.lane->kind, link.label};
    const double ps =
        std::min(on_path_ps[{link.lane->kind, link.label, link.lane->rank}] += link.ps,
                 times.totals_ps[key][link.lane->rank] - times.medians_ps[key]) /
        schedule.steps();
    if (ps > largest.ps) largest = {link.lane, link.label, link.step, 0, ps};
  }
  return largest;
}

// A host, its devices and its loaders work side by side, so their times do not add up.
std::vector<double> Simulator::TimesPs(std::size_t labels) const {
  std::map<LaneKind, std::vector<double>> by_kind;
  for (const Schedule& schedule : schedules_) {
    const Block& block = schedule.block();
    std::map<LaneKind, std::set<std::uint32_t>> ranks;
    for (const Lane& lane : block.lanes) ranks[lane.kind].insert(lane.rank);
    for (std::size_t i = 0; i < block.tasks.size(); ++i) {
      const Task& task = block.tasks[i];
      if (task.lane == kNone) continue;
      const LaneKind kind = block.lanes[task.lane].kind;
      const double share =
          block.weight / weight_ / schedule.steps() / static_cast<double>(ranks[kind].size());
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
