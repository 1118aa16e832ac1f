#include "producers/tensorflow/input_pipeline.h"

#include <algorithm>
#include <map>

#include "producers/reading/collect.h"

namespace xplainer::producers::tensorflow {
namespace {

using Ranges = std::vector<TimeRange>;

constexpr std::string_view kIteratorPrefix = "Iterator::";

struct StageCalls {
  Ranges running;
  Ranges blocking;
  Ranges inputs_running;
  StageCalls* consumer = nullptr;
  Stage stage;
};

// Both are in order and apart. It takes time for the length of `a`, and little for that of `b`.
Ranges Intersection(const Ranges& a, const Ranges& b) {
  Ranges both;
  auto first = b.begin();
  for (const TimeRange& range : a) {
    first = std::ranges::upper_bound(first, b.end(), range.start_ps, {}, &TimeRange::end_ps);
    for (auto other = first; other != b.end() && other->start_ps < range.end_ps; ++other) {
      if (range.Clip(*other).duration_ps() > 0) both.push_back(range.Clip(*other));
    }
  }
  return both;
}

std::int64_t TimeOutside(const Ranges& ranges, const Ranges& others) {
  std::int64_t ps = 0;
  for (const TimeRange& range : ranges) ps += range.duration_ps();
  for (const TimeRange& range : Intersection(ranges, others)) ps -= range.duration_ps();
  return ps;
}

// In this order a stage is followed by its inputs.
using StagesByPath = std::map<std::vector<std::string_view>, StageCalls>;

std::vector<std::string_view> StagePath(std::string_view name) {
  std::vector<std::string_view> path;
  // "Zip[1]::Map" is the second input of "Zip": the number goes with the input.
  for (std::size_t end = 0; end != std::string_view::npos;
       name.remove_prefix(std::min(end, name.size()))) {
    const std::size_t begin = path.empty() ? 0 : name.find("::") + 2;
    end = std::min(name.find("::", begin), name.find('[', begin));
    if (name.find("::", begin) == std::string_view::npos) end = std::string_view::npos;
    path.push_back(name.substr(0, end));
  }
  return path;
}

void CollectCalls(const profile::Space& space, const profile::Plane& plane, TimeRange time,
                  const std::stop_token& stop, StagesByPath& stages) {
  std::vector<StageCalls*> of_type(plane.event_types.size());
  for (std::size_t i = 0; i < of_type.size(); ++i) {
    const std::string_view name = plane.event_types[i].name;
    if (!name.starts_with(kIteratorPrefix)) continue;
    of_type[i] = &stages[StagePath(name.substr(kIteratorPrefix.size()))];
    of_type[i]->stage = {std::string(name.substr(kIteratorPrefix.size())),
                         std::string(name.substr(name.rfind("::") + 2))};
  }
  if (std::ranges::count(of_type, nullptr) == std::ssize(of_type)) return;
  Collect<std::pair<StageCalls*, TimeRange>>(
      space, profile::ChunksOf(plane), {}, stop,
      [&](const profile::Event& event, const auto& /*stats*/, auto& calls) {
        if (of_type[event.type] != nullptr && event.In(time))
          calls.emplace_back(of_type[event.type], time.Clip(event.range()));
      },
      [](const auto& call) { call.first->running.push_back(call.second); });
}

}  // namespace

std::vector<Stage> ReadInputPipeline(const profile::Space& space, TimeRange time,
                                     const std::stop_token& stop) {
  StagesByPath stages;
  for (const profile::Plane& plane : space.planes) CollectCalls(space, plane, time, stop, stages);
  std::erase_if(stages, [](const auto& entry) { return entry.second.running.empty(); });

  for (auto& [path, calls] : stages) {
    calls.stage.calls = std::ssize(calls.running);
    for (const TimeRange& range : calls.running) calls.stage.total_ps += range.duration_ps();
    calls.blocking = calls.running = Union(std::move(calls.running));
    for (auto above = path; calls.consumer == nullptr && above.size() > 1;) {
      above.pop_back();
      if (const auto found = stages.find(above); found != stages.end())
        calls.consumer = &found->second;
    }
    if (calls.consumer == nullptr) continue;
    calls.stage.depth = calls.consumer->stage.depth + 1;
    calls.blocking = Intersection(calls.running, calls.consumer->blocking);
    std::ranges::copy(calls.running, std::back_inserter(calls.consumer->inputs_running));
  }
  std::vector<Stage> tree;
  for (auto& [path, calls] : stages) {
    const Ranges inputs = Union(std::move(calls.inputs_running));
    calls.stage.self_ps = TimeOutside(calls.running, inputs);
    calls.stage.blocking_ps = TimeOutside(calls.blocking, inputs);
    tree.push_back(calls.stage);
  }
  return tree;
}

}  // namespace xplainer::producers::tensorflow
