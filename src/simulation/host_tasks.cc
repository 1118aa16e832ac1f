#include "simulation/host_tasks.h"

#include <algorithm>

#include "kernels/names.h"
#include "simulation/wait_evidence.h"

namespace xplainer::simulation {
namespace {

using activity::Cause;
using activity::HostTimeline;

// A driver holds about a thousand launches. Past that, each launch waits for one to finish.
constexpr std::ptrdiff_t kFullQueue = 900;
// What such a launch would take without that wait, with the framework's work up to the next.
constexpr double kFreeLaunchPs = 10 * kPsPerUs;

// Where the host's side of a block begins or ends. A step that starts with its first op leaves the
// time that this took to reach idle devices to the step before.
std::int64_t EdgePs(const HostPart& part, std::int32_t step) {
  const std::size_t k = part.IndexOf(step);
  const std::int64_t launch_ps = part.launch_bounds_ps[k];
  const auto idle = [&](const steps::DeviceSteps& each) {
    return each.first_ops[k] > 0 && each.device->ops[each.first_ops[k] - 1].end_ps <= launch_ps;
  };
  const bool moves = k < part.steps.steps.size() && std::ranges::all_of(part.steps.devices, idle) &&
                     part.steps.bounds_ps[k] < part.launch_bounds_ps[k + 1];
  return moves ? std::max(launch_ps, part.steps.bounds_ps[k]) : launch_ps;
}

}  // namespace

HostTasks::HostTasks(const HostPart& part, std::span<const DeviceStreams> devices)
    : part_(part), block_(part.block), devices_(devices) {
  if (!part.has_launches()) return;
  lane_ = part.AddLane(LaneKind::kHost, "host", part.host);
  window_ = {EdgePs(part, block_.first_step), EdgePs(part, block_.last_step + 1)};
  block_.lanes[lane_].ready_ps = window_.start_ps;
  AddSegments();
  InferWaits();
  UnsettledStreams unsettled(devices);
  for (const Segment& segment : segments_) {
    if (segment.waits) LinkWait(segment, unsettled);
  }
  ShortenBlockedLaunches();
  // The last step lasts until its own work is done, so nothing of it overlaps a next one.
  if (part.steps.asynchronous || part.IndexOf(block_.last_step) + 1 < part.steps.steps.size())
    return;
  for (const DeviceStreams& device : devices_) {
    for (const Stream& stream : device.streams)
      block_.dependencies.push_back(part.After(stream.lane, kNone, segments_.front().task));
  }
}

Label HostTasks::LabelOf(std::uint32_t state) {
  const auto [entry, added] = labels_.try_emplace(state, kUnlabelled);
  if (added) entry.value() = part_.labels.of_state(part_.activity.host.states[state]);
  return entry->second;
}

Label HostTasks::LabelOfLag(double ps) {
  if (ps <= 0) return kUnlabelled;
  return LabelOf(ps <= kUsualLatencyPs ? HostTimeline::kDispatch : HostTimeline::kUnexplained);
}

std::vector<std::int64_t> HostTasks::Cuts(std::span<const activity::Wait> waits) const {
  std::vector<std::int64_t> cuts = {window_.start_ps, window_.end_ps};
  const auto in_wait = [&](std::int64_t ps, std::int64_t margin_ps) {
    const auto next = std::ranges::lower_bound(
        waits, ps - margin_ps, {}, [](const activity::Wait& each) { return each.range.start_ps; });
    return next != waits.begin() && ps < next[-1].range.end_ps;
  };
  for (std::int32_t step = block_.first_step + 1; step <= block_.last_step; ++step)
    cuts.push_back(part_.launch_bounds_ps[part_.IndexOf(step)]);
  for (const activity::Wait& wait : waits)
    cuts.insert(cuts.end(), {wait.range.start_ps, wait.range.end_ps});
  for (const activity::Stretch& stretch : Overlapping(part_.activity.host.stretches, window_)) {
    for (const std::int64_t ps : {stretch.range.start_ps, stretch.range.end_ps}) {
      if (!in_wait(ps, 0)) cuts.push_back(ps);
    }
  }
  for (const DeviceStreams& device : devices_) {
    for (const Stream& stream : device.streams) {
      for (const Slice& slice : stream.slices) {
        // A copy that is launched well inside a wait is another thread's.
        const bool copies = part_.activity.sites[slice.site].kind == activity::Kind::kCopy;
        if (slice.launch_ps != kNoLaunch && slice.launch_ps != cuts.back() &&
            !(copies && in_wait(slice.launch_ps, kUsualLatencyPs)))
          cuts.push_back(slice.launch_ps);
      }
    }
  }
  std::erase_if(cuts,
                [&](std::int64_t ps) { return ps < window_.start_ps || ps > window_.end_ps; });
  std::ranges::sort(cuts);
  cuts.erase(std::ranges::unique(cuts).begin(), cuts.end());
  return cuts;
}

void HostTasks::AddSegments() {
  const HostTimeline& host = part_.activity.host;
  const auto waits = Overlapping(host.waits, window_);
  const auto stretches = Overlapping(host.stretches, window_);
  std::vector<std::int64_t> cuts = Cuts(waits);
  // An empty first task stands for the block's start, at which work may be launched.
  cuts.insert(cuts.begin(), window_.start_ps);
  auto wait = waits.begin();
  auto stretch = stretches.begin();
  std::uint32_t latest = kNone;
  for (std::size_t i = 1; i < cuts.size(); ++i) {
    const TimeRange range{cuts[i - 1], cuts[i]};
    const std::int64_t middle_ps = range.start_ps + range.duration_ps() / 2;
    while (wait != waits.end() && wait->range.end_ps <= range.start_ps) ++wait;
    while (stretch != stretches.end() && stretch->range.end_ps <= middle_ps) ++stretch;
    const bool known = stretch != stretches.end() && stretch->range.start_ps <= middle_ps;
    const std::uint32_t state = known ? stretch->state : HostTimeline::kUnexplained;
    const std::uint32_t task =
        AddGap(range, state, lane_,
               std::min(part_.StepAt(part_.launch_bounds_ps, range.start_ps), block_.last_step));
    segments_.back().waits =
        i > 1 && wait != waits.end() && wait->range.start_ps <= range.start_ps &&
        (wait->range.end_ps == range.end_ps || range.duration_ps() >= kShortestBlockPs);
    block_.dependencies.push_back(part_.After(lane_, std::exchange(latest, task), task));
  }
}

std::uint32_t HostTasks::AddGap(TimeRange range, std::uint32_t state, std::uint32_t lane,
                                std::int32_t step) {
  const std::uint32_t task =
      block_.Add({range, static_cast<double>(range.duration_ps()), LabelOf(state), lane, step});
  segments_.push_back({task, state});
  return task;
}

Dependency HostTasks::LaunchAt(std::int64_t ps, std::uint32_t task) const {
  const auto next = std::ranges::upper_bound(segments_, ps, {}, [&](const Segment& each) {
    return block_.tasks[each.task].recorded.end_ps;
  });
  return {(next == segments_.begin() ? *next : next[-1]).task, task};
}

void HostTasks::InferWaits() {
  std::vector<std::int64_t> ends_ps;
  for (const DeviceStreams& device : devices_) {
    const BigArray<activity::Run>& runs = device.steps->device->runs;
    for (const activity::Run& run : Overlapping(runs, window_)) ends_ps.push_back(run.range.end_ps);
    for (const Stream& stream : device.streams) {
      for (const Slice& slice : stream.slices) {
        const bool last = &slice == &stream.slices.back() || (&slice)[1].step != slice.step;
        // A loop in a program fetches its condition in each turn, and nothing marks the wait.
        const activity::Site& site = part_.activity.sites[slice.site];
        const bool fetches = site.kind == activity::Kind::kCopy &&
                             kernels::WayOfCopy(site.kernel) == kernels::CopyWay::kToHost;
        if ((last || fetches) && stream.main) ends_ps.push_back(slice.range.end_ps);
      }
    }
  }
  std::ranges::sort(ends_ps);
  ends_ps.erase(std::ranges::unique(ends_ps).begin(), ends_ps.end());
  WaitEvidence evidence(part_.activity.host, ends_ps);
  // A loop that is seen to wait in each step has no need of hidden waits in the user's code.
  const bool seen_to_wait =
      std::ranges::count(segments_, true, &Segment::waits) > block_.last_step - block_.first_step;
  std::vector<Segment*> matched;
  for (Segment& segment : segments_) {
    const Cause cause = part_.activity.host.states[segment.state].cause;
    if (segment.waits || cause == Cause::kInput || cause == Cause::kCompile ||
        (cause == Cause::kHost && seen_to_wait))
      continue;
    if (evidence.Note(block_.tasks[segment.task].recorded, segment.state))
      matched.push_back(&segment);
  }
  for (Segment* segment : matched) {
    segment->waits = evidence.Waits(segment->state);
    part_.guesses.inferred_waits = part_.guesses.inferred_waits || segment->waits;
  }
}

// A call that copies from pageable memory returns once the last part is staged, which may be just
// before the copy ends.
const Slice* HostTasks::OwnCopyOf(const Segment& wait, const Stream& stream) const {
  if (part_.activity.host.states[wait.state].cause != Cause::kTransfer) return nullptr;
  const TimeRange call = block_.tasks[wait.task].recorded;
  const Slice* copy = stream.LastBy(call.end_ps + kUsualLatencyPs, call.end_ps);
  const bool own = copy != nullptr && copy->launch_ps >= call.start_ps - kClockSlackPs &&
                   copy->range.start_ps < call.end_ps &&
                   part_.activity.sites[copy->site].kind == activity::Kind::kCopy;
  return own && call.duration_ps() >= kShortestBlockPs ? copy : nullptr;
}

// A wait is for whole steps or programs. Of one that was launched but is not yet done, it needs
// nothing, however much of it happens to have run.
std::int64_t HostTasks::WaitFor(const DeviceStreams& device, const Stream& stream,
                                std::uint32_t task) {
  const TimeRange wait = block_.tasks[task].recorded;
  const std::int64_t launched_by_ps =
      wait.start_ps + std::min(kClockSlackPs, wait.duration_ps() / 2);
  const auto launched = [&](const Slice& each) {
    return each.launch_ps == kNoLaunch ? each.range.start_ps <= launched_by_ps
                                       : each.launch_ps <= wait.start_ps;
  };
  const Slice* begin = stream.slices.data();
  const Slice* last = stream.LastBy(wait.end_ps + kClockSlackPs);
  while (last != nullptr && !launched(*last)) last = last == begin ? nullptr : last - 1;
  const bool blocked = last != nullptr && last->range.end_ps > wait.start_ps &&
                       wait.duration_ps() >= kShortestBlockPs;
  if (last != nullptr && !blocked && last != &stream.slices.back() && launched(last[1])) {
    last = std::ranges::lower_bound(begin, last + 1, last[1].step, {}, &Slice::step);
    last = last == begin ? nullptr : last - 1;
  }
  if (last != nullptr) {
    block_.dependencies.push_back({last->last_task, task});
    return last->range.end_ps;
  }
  if (!stream.main) return -kFarthestPs;
  // It waited for a step before the block: the last that had ended by then.
  const std::span<const std::int64_t> bounds_ps = device.steps->bounds_ps;
  const BigArray<activity::Interval>& ops = device.steps->device->ops;
  for (std::int32_t step = std::min(part_.StepAt(bounds_ps, wait.end_ps), block_.first_step - 1);
       part_.origin + step >= 0; --step) {
    const auto* next = std::ranges::lower_bound(ops, bounds_ps[part_.IndexOf(step + 1)], {},
                                                &activity::Interval::start_ps);
    if (next == ops.begin()) break;
    if (next[-1].end_ps > wait.end_ps + kClockSlackPs) continue;
    block_.dependencies.push_back({.from = kNone, .to = task, .lane = stream.lane, .step = step});
    return next[-1].end_ps;
  }
  // The capture shows no such step, and all before it had ended if the first op started at once.
  if (part_.IndexOf(block_.first_step) == 0 && ops[0].start_ps >= wait.end_ps &&
      ops[0].start_ps - ops[0].launch_ps() <= kUsualLatencyPs)
    block_.dependencies.push_back(
        {.from = kNone, .to = task, .lane = stream.lane, .step = block_.first_step - 1});
  return -kFarthestPs;
}

// The wait's own task is only the time that it took to wake up, and to stage a copy.
void HostTasks::LinkWait(const Segment& segment, UnsettledStreams& unsettled) {
  const Task& task = block_.tasks[segment.task];
  TimeRange awake = task.recorded;
  const std::vector<UnsettledStreams::Entry*> streams =
      unsettled.By(task.recorded.end_ps + kUsualLatencyPs, task.step);
  for (UnsettledStreams::Entry* each : streams) {
    const std::int64_t ended_ps = WaitFor(*each->device, *each->stream, segment.task);
    awake.start_ps = std::max(awake.start_ps, ended_ps);
    if (ended_ps <= task.recorded.start_ps) UnsettledStreams::Settle(*each, ended_ps);
  }
  std::int64_t own_ps = awake.duration_ps();
  for (const UnsettledStreams::Entry* each : streams) {
    const Slice* copy = OwnCopyOf(segment, *each->stream);
    if (copy == nullptr || copy->range.end_ps <= awake.start_ps) continue;
    block_.dependencies.push_back({copy->last_task, segment.task});
    own_ps -= awake.Clip(copy->range).duration_ps();
  }
  block_.tasks[segment.task].ps = static_cast<double>(std::max<std::int64_t>(own_ps, 0));
}

void HostTasks::ShortenBlockedLaunches() {
  for (const DeviceStreams& device : devices_) {
    const BigArray<activity::Interval>& ops = device.steps->device->ops;
    const auto started_by = [&](std::int64_t ps) {
      return std::ranges::upper_bound(ops, ps, {}, &activity::Interval::start_ps);
    };
    for (const Stream& stream : device.streams) {
      for (const Slice& slice : stream.slices) {
        const bool own_launch = &slice != stream.slices.data() && slice.launch_ps != kNoLaunch &&
                                slice.launch_ps != (&slice)[-1].launch_ps;
        if (!own_launch || !part_.activity.sites[slice.site].is_kernel ||
            slice.range.start_ps - slice.launch_ps <= kUsualLatencyPs ||
            started_by(slice.range.start_ps) - started_by(slice.launch_ps) < kFullQueue)
          continue;
        // The call blocks after it has begun, so in the task that follows the launch.
        const std::uint32_t next = LaunchAt(slice.launch_ps, kNone).from + 1;
        if (next > segments_.back().task) continue;
        const Segment& segment = segments_[next - segments_.front().task];
        Task& task = block_.tasks[next];
        if (part_.activity.host.states[segment.state].cause != Cause::kDispatch ||
            task.ps <= kFreeLaunchPs)
          continue;
        task.ps = kFreeLaunchPs;
        part_.guesses.inferred_waits = true;
      }
    }
  }
}

}  // namespace xplainer::simulation
