#include "simulation/graph_builder.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/parallel.h"
#include "simulation/device_tasks.h"
#include "simulation/sample.h"
#include "stats/estimate.h"

namespace xplainer::simulation {
namespace {

using activity::Interval;

// When the host first launched work of each step, or kMaxPs if that is unknown.
std::vector<std::int64_t> FirstLaunchesPs(const steps::HostSteps& steps) {
  constexpr std::ptrdiff_t kOpsLookedAt = 16;
  std::vector<std::int64_t> firsts_ps(steps.steps.size(), kMaxPs);
  ParallelForEach(firsts_ps.size(), [&](std::size_t k) {
    for (const steps::DeviceSteps& device : steps.devices) {
      const Interval* next = device.device->ops.begin() + device.first_ops[k + 1];
      const Interval* first = device.device->ops.begin() + device.first_ops[k];
      for (const Interval& op : std::span(first, first + std::min(kOpsLookedAt, next - first))) {
        if (op.has_launch() && op.kind() != activity::Kind::kCopy)
          firsts_ps[k] = std::min(firsts_ps[k], op.launch_ps());
      }
    }
  });
  return firsts_ps;
}

// Empty unless the launches of nearly all counted steps are known.
std::vector<std::int64_t> LaunchBoundsPs(const activity::Activity& activity,
                                         const steps::HostSteps& steps,
                                         std::span<const std::size_t> counted) {
  const bool has_host = !activity.host.stretches.empty() || !activity.host.markers.empty();
  if (!has_host || std::ranges::any_of(steps.devices, [](const steps::DeviceSteps& each) {
        return each.device->runs_inline;
      }))
    return {};
  std::vector<std::int64_t> bounds_ps;
  bounds_ps.reserve(steps.steps.size() + 1);
  std::size_t known = 0;
  auto next_counted = counted.begin();
  const std::vector<std::int64_t> firsts_ps = FirstLaunchesPs(steps);
  for (std::size_t k = 0; k < steps.steps.size(); ++k) {
    const bool has_launch = firsts_ps[k] != kMaxPs;
    const std::int64_t launch_ps = has_launch ? firsts_ps[k] : steps.bounds_ps[k];
    // An op without a launch of its own is given its run's start.
    const bool launched = has_launch && (steps.marked_on_host || launch_ps < steps.bounds_ps[k]);
    if (next_counted != counted.end() && *next_counted == k) {
      ++next_counted;
      known += launched ? 1 : 0;
    }
    // A step that starts with its first op is cut there on the host too, or the two would differ in
    // length by whatever the host did before that op.
    const steps::Step& step = steps.steps[k];
    const bool at_launch = steps.asynchronous && step.launched_ps != kMaxPs;
    bounds_ps.push_back(!steps.marked_on_host ? launch_ps
                        : at_launch           ? step.launched_ps
                                              : step.marked_ps);
  }
  // The first step may start after its marker, once work from before the capture is done.
  if (steps.marked_on_host && !steps.asynchronous)
    bounds_ps[0] = std::max(bounds_ps[0], steps.bounds_ps[0]);
  // A host that is ahead of its devices does not wait for the last step's end.
  std::int64_t end_ps = steps.bounds_ps.back();
  if (steps.asynchronous && !activity.host.stretches.empty())
    end_ps = std::min(end_ps, activity.host.stretches.back().range.end_ps);
  bounds_ps.push_back(std::max(bounds_ps.back(), end_ps));
  for (std::size_t k = bounds_ps.size() - 1; k-- > 0;)
    bounds_ps[k] = std::min(bounds_ps[k], bounds_ps[k + 1]);
  const bool any_run_launched =
      std::ranges::any_of(steps.devices, [&](const steps::DeviceSteps& each) {
        const activity::Device& device = *each.device;
        return activity.sites[device.ops[0].site].is_kernel ||
               std::ranges::any_of(device.runs,
                                   [](const auto& run) { return run.launch_ps.has_value(); });
      });
  if (!any_run_launched || 10 * known < 9 * counted.size()) bounds_ps.clear();
  return bounds_ps;
}

// How far each host's clock is ahead of the first's, since a collective ends everywhere at once.
std::vector<double> SkewsPs(const Block& block, std::uint32_t hosts) {
  std::vector<std::vector<double>> offsets_ps(hosts);
  for (const auto& [key, members] : block.collectives) {
    const std::int64_t end_ps = block.tasks[members.front().transfer].recorded.end_ps;
    for (const Member& member : members) {
      if (members.front().host != 0) break;
      offsets_ps[member.host].push_back(
          static_cast<double>(block.tasks[member.transfer].recorded.end_ps - end_ps));
    }
  }
  std::vector<double> skews_ps(hosts);
  for (std::uint32_t host = 1; host < hosts; ++host)
    skews_ps[host] = offsets_ps[host].empty() ? 0 : stats::Median(offsets_ps[host]);
  return skews_ps;
}

void NoteStarts(Block& block, const std::vector<double>& skews_ps) {
  std::map<std::string_view, double> skew_of_host;
  for (const auto& [key, members] : block.collectives) {
    for (const Member& member : members)
      skew_of_host[block.lanes[block.tasks[member.arrival].lane].host] = skews_ps[member.host];
  }
  double first_ps = std::numeric_limits<double>::infinity();
  for (const Task& task : block.tasks) {
    const std::string& host = block.lanes[task.lane].host;
    const double ps = static_cast<double>(task.recorded.start_ps) - skew_of_host[host];
    double& start_ps = block.starts_ps.try_emplace(host, ps).first->second;
    start_ps = std::min(start_ps, ps);
    first_ps = std::min(first_ps, ps);
  }
  for (auto& [host, ps] : block.starts_ps) ps -= first_ps;
}

// A transfer begins when the last member has arrived, and what came before was a wait.
void JoinCollectives(Block& block, std::uint32_t hosts) {
  const std::vector<double> skews_ps = SkewsPs(block, hosts);
  if (block.lone && hosts > 1) NoteStarts(block, skews_ps);
  for (const auto& [key, members] : block.collectives) {
    if (members.size() < 2) continue;
    const auto on_job_clock = [&](const Member& member, std::int64_t ps) {
      return static_cast<double>(ps) - skews_ps[member.host];
    };
    double last_ps = -std::numeric_limits<double>::infinity();
    for (const Member& member : members)
      last_ps =
          std::max(last_ps, on_job_clock(member, block.tasks[member.transfer].recorded.start_ps));
    Task all_there = block.tasks[members.front().arrival];
    all_there.ps = 0;
    all_there.lane = kNone;
    all_there.step = std::get<0>(key);
    const std::uint32_t barrier = block.Add(all_there);
    for (const Member& member : members) {
      block.dependencies.push_back({member.arrival, barrier});
      Task& transfer = block.tasks[member.transfer];
      const double own_ps = on_job_clock(member, transfer.recorded.end_ps) - last_ps;
      // One that ended before the last arrived did not wait for it.
      if (own_ps < 0) continue;
      transfer.ps = std::min(transfer.ps, own_ps);
      block.dependencies.push_back({barrier, member.transfer});
    }
  }
  block.collectives.clear();
}

}  // namespace

void GraphBuilder::ChooseBlocks(const steps::HostSteps& steps,
                                std::span<const std::size_t> counted) {
  std::size_t ops = 0;
  for (const steps::DeviceSteps& device : steps.devices) ops += device.device->ops.size();
  const std::size_t most_steps = most_ops_ / (ops / steps.steps.size() + 1);
  for (const SampledSteps& sampled :
       SampleSteps(steps, counted, std::max<std::size_t>(most_steps, 1))) {
    Block& block = blocks_.emplace_back();
    block.last_step = static_cast<std::int32_t>(sampled.count - 1);
    block.weight = sampled.weight;
    block.lone = steps.steps.size() == 1;
    for (const steps::Step& step : std::span(steps.steps).subspan(sampled.first, sampled.count))
      block.numbers.push_back(step.number);
    const auto middle =
        steps.steps.begin() + static_cast<std::ptrdiff_t>(sampled.first) + block.last_step / 2;
    anchors_.push_back(
        {block.last_step / 2, middle->number,
         std::ranges::count(steps.steps.begin(), middle, middle->number, &steps::Step::number)});
  }
}

void GraphBuilder::Add(const activity::Activity& activity, const steps::HostSteps& steps,
                       std::span<const std::size_t> counted, const Labels& labels) {
  if (steps.devices.empty() || counted.empty()) return;
  if (hosts_ == 0) ChooseBlocks(steps, counted);
  const std::vector<std::int64_t> launch_bounds_ps = LaunchBoundsPs(activity, steps, counted);
  guesses_.unknown_launches = guesses_.unknown_launches ||
                              (launch_bounds_ps.empty() && !steps.devices[0].device->runs_inline);
  for (std::size_t i = 0; i < blocks_.size(); ++i) {
    Block& block = blocks_[i];
    std::ptrdiff_t repeats = anchors_[i].repeats;
    const auto anchor = std::ranges::find_if(steps.steps, [&](const steps::Step& step) {
      return step.number == anchors_[i].number && repeats-- == 0;
    });
    if (anchor == steps.steps.end()) block.weight = 0;
    if (block.weight == 0) continue;
    const std::int64_t origin = anchor - steps.steps.begin() - anchors_[i].step;
    const auto whole = [&](std::int32_t step) {
      return origin + step >= 0 && origin + step < std::ssize(steps.steps) &&
             !steps.steps[static_cast<std::size_t>(origin + step)].partial;
    };
    while (block.first_step < anchors_[i].step && !whole(block.first_step)) ++block.first_step;
    while (block.last_step > anchors_[i].step && !whole(block.last_step)) --block.last_step;

    const HostPart part{activity, steps, labels, launch_bounds_ps, hosts_, origin, block, guesses_};
    std::vector<DeviceStreams> devices;
    for (const steps::DeviceSteps& device : steps.devices) {
      devices.push_back(
          StreamsOf(part, device, devices_ + static_cast<std::uint32_t>(devices.size())));
      AddDeviceTasks(part, devices.back());
    }
    HostTasks host(part, devices);
    for (const DeviceStreams& device : devices) LinkDeviceTasks(part, device, host);
    host.LinkLoaders();
  }
  ++hosts_;
  devices_ += static_cast<std::uint32_t>(steps.devices.size());
}

std::vector<Block> GraphBuilder::Finish() {
  std::erase_if(blocks_,
                [](const Block& block) { return block.weight == 0 || block.tasks.empty(); });
  for (Block& block : blocks_) JoinCollectives(block, hosts_);
  return std::move(blocks_);
}

}  // namespace xplainer::simulation
