// The part of HostTasks that finds the loaders.
#include <algorithm>

#include "base/strings.h"
#include "simulation/host_tasks.h"
#include "simulation/wait_evidence.h"

namespace xplainer::simulation {
namespace {

// Taking a batch that is ready costs less than this, or than one part in so many of a step.
constexpr std::int64_t kLongestTakePs = kPsPerMs;
constexpr int kTakesInStep = 20;
// Workers that deliver together keep the loop waiting once in as many steps as there are workers,
// and jobs seldom have more. Rarer waits are hiccups.
constexpr std::int32_t kMostStepsBetweenWaits = 8;

bool NamesLoading(std::string_view name) {
  const std::string lower = Lower(name);
  return std::ranges::any_of(
      std::to_array<std::string_view>({"load", "batch", "data", "input", "fetch", "augment"}),
      [&](std::string_view word) { return Contains(lower, word); });
}

}  // namespace

std::uint32_t HostTasks::AddLoader(std::int64_t ready_ps) {
  const std::uint32_t lane = part_.AddLane(LaneKind::kLoader, "loader", part_.host);
  block_.lanes[lane].ready_ps = ready_ps;
  return lane;
}

void HostTasks::LinkLoaders() {
  const std::span<const std::int64_t> bounds_ps =
      part_.has_launches() ? part_.launch_bounds_ps : std::span(part_.steps.bounds_ps);
  LinkWorkers(bounds_ps);
  LinkQueues(part_.RangeIn(bounds_ps));
}

// A thread's annotations make input if the loop waits for their ends, or if their names say so.
void HostTasks::LinkWorkers(std::span<const std::int64_t> bounds_ps) {
  const activity::HostTimeline& host = part_.activity.host;
  const TimeRange window = part_.RangeIn(bounds_ps);
  std::vector<const activity::WorkerSpan*> spans;
  // By thread, what the block has of a load that ends after it. The first load goes on from there.
  std::map<std::uint32_t, std::int64_t> unfinished_ps;
  for (const activity::WorkerSpan& span : host.worker_spans) {
    if (span.range.end_ps <= window.start_ps || span.range.start_ps >= window.end_ps) continue;
    if (span.range.end_ps <= window.end_ps)
      spans.push_back(&span);
    else
      unfinished_ps[span.thread] = window.end_ps - span.range.start_ps;
  }
  std::ranges::stable_sort(spans, {}, [](const auto* span) { return span->range.end_ps; });
  std::vector<std::int64_t> ends_ps;
  ends_ps.reserve(spans.size());
  for (const auto* span : spans) ends_ps.push_back(span->range.end_ps);

  WaitEvidence evidence(host, ends_ps);
  std::vector<std::pair<Segment*, std::size_t>> takes;
  for (Segment& segment : segments_) {
    if (segment.waits) continue;
    if (const auto span = evidence.Note(block_.tasks[segment.task].recorded, segment.state))
      takes.emplace_back(&segment, *span);
  }
  std::erase_if(takes, [&](const auto& take) { return !evidence.Waits(take.first->state); });
  std::map<std::uint32_t, std::pair<std::uint32_t, std::uint32_t>> lanes;  // With their last tasks.
  for (const auto& [segment, span] : takes) lanes[spans[span]->thread] = {kNone, kNone};
  for (const auto* span : spans) {
    if (NamesLoading(span->name)) lanes[span->thread] = {kNone, kNone};
  }
  std::vector<std::uint32_t> tasks(spans.size(), kNone);
  for (std::size_t i = 0; i < spans.size(); ++i) {
    const auto found = lanes.find(spans[i]->thread);
    if (found == lanes.end()) continue;
    auto& [lane, latest] = found->second;
    TimeRange range = spans[i]->range;
    if (lane == kNone) {
      range.start_ps = std::max(range.start_ps, window.start_ps - unfinished_ps[spans[i]->thread]);
      lane = AddLoader(range.start_ps);
    }
    tasks[i] = block_.Add({range, static_cast<double>(range.duration_ps()),
                           part_.labels.of_state({activity::Cause::kInput, spans[i]->name}), lane,
                           part_.StepAt(bounds_ps, range.end_ps - 1)});
    block_.dependencies.push_back(part_.After(lane, std::exchange(latest, tasks[i]), tasks[i]));
  }
  for (const auto& [segment, span] : takes) {
    Task& take = block_.tasks[segment->task];
    take.ps = static_cast<double>(TimeRange{ends_ps[span], take.recorded.end_ps}.duration_ps());
    block_.dependencies.push_back({tasks[span], segment->task});
    segment->waits = true;
  }
}

// A loader that keeps the loop waiting is busy all the time, so it took from one batch to the next.
void HostTasks::LinkQueues(TimeRange window) {
  const std::int32_t steps = block_.last_step - block_.first_step + 1;
  const std::int64_t shortest_ps =
      std::max(kLongestTakePs, window.duration_ps() / steps / kTakesInStep);
  std::map<std::uint32_t, std::vector<std::uint32_t>> takes_by_lane;
  for (const Segment& segment : segments_) {
    const Task& task = block_.tasks[segment.task];
    const bool from_queue =
        part_.activity.host.states[segment.state].from_queue ||
        (segment.state == activity::HostTimeline::kInput && !part_.activity.host.loads_on_demand);
    if (from_queue && !segment.waits && task.recorded.duration_ps() >= shortest_ps)
      takes_by_lane[task.lane].push_back(segment.task);
  }
  for (const auto& [taker, takes] : takes_by_lane) {
    // A single wait shows no rhythm, where there was room for more.
    if (std::ssize(takes) * kMostStepsBetweenWaits < steps || (takes.size() == 1 && steps > 2))
      continue;
    std::uint32_t latest = kNone;
    std::int64_t since_ps = block_.tasks[takes.back()].recorded.end_ps - window.duration_ps();
    const std::uint32_t lane = AddLoader(since_ps);
    for (const std::uint32_t take : takes) {
      Task load = block_.tasks[take];
      load.recorded.start_ps = std::exchange(since_ps, load.recorded.end_ps);
      load.ps = static_cast<double>(load.recorded.duration_ps());
      load.lane = lane;
      const std::uint32_t task = block_.Add(load);
      block_.dependencies.push_back(part_.After(lane, std::exchange(latest, task), task));
      block_.dependencies.push_back({task, take});
      block_.tasks[take].ps = 0;
    }
  }
}

}  // namespace xplainer::simulation
