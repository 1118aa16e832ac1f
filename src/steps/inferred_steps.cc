#include "steps/inferred_steps.h"

#include <algorithm>

namespace xplainer::steps {
namespace {

using namespace activity;
using Markers = BigVector<Marker>;

// A step ends with the last of the loop's optimizers.
Markers BetweenOptimizerSteps(Markers calls, TimeRange events) {
  if (calls.empty()) return {};
  std::erase_if(calls,
                [last = calls.back().name](const Marker& each) { return each.name != last; });
  Markers steps;
  for (const Marker& call : calls) {
    const std::int64_t start_ps = steps.empty() ? events.start_ps : steps.back().range.end_ps;
    if (call.range.start_ps < start_ps) continue;
    steps.push_back({{start_ps, call.range.end_ps},
                     "Optimizer.step",
                     std::nullopt,
                     MarkerSource::kInferred,
                     /*cut=*/steps.empty()});
  }
  return steps;
}

Markers FromStarts(const std::vector<std::int64_t>& starts_ps, std::string_view name,
                   std::int64_t end_ps) {
  Markers steps;
  for (std::size_t i = 0; i < starts_ps.size(); ++i) {
    steps.push_back({{starts_ps[i], i + 1 < starts_ps.size() ? starts_ps[i + 1] : end_ps},
                     name,
                     std::nullopt,
                     MarkerSource::kInferred});
  }
  return steps;
}

// The shortest period of the longest end of `names` that repeats at least three times, and the
// length of that end.
std::pair<std::size_t, std::size_t> PeriodOfEnd(const std::vector<std::uint32_t>& names) {
  constexpr std::size_t kFewestRepeats = 3;
  const auto from_end = [&](std::size_t i) { return names[names.size() - 1 - i]; };
  std::vector<std::uint32_t> borders(names.size());
  std::pair<std::size_t, std::size_t> found;
  for (std::size_t i = 1; i < names.size(); ++i) {
    std::uint32_t border = borders[i - 1];
    while (border > 0 && from_end(i) != from_end(border)) border = borders[border - 1];
    borders[i] = border + (from_end(i) == from_end(border) ? 1 : 0);
    const std::size_t period = i + 1 - borders[i];
    if (period * kFewestRepeats <= i + 1) found = {period, i + 1};
  }
  return found;
}

// Layers repeat too, but something that never comes again, such as an embedding, precedes them.
Markers FromRepetition(const Activity& activity) {
  const auto device = std::ranges::find_if(activity.devices, &Device::has_ops);
  if (device == activity.devices.end()) return {};
  std::vector<const Interval*> launches;
  for (const Interval& op : device->ops) {
    if (op.begins_execution != 0 && op.shares_launch == 0 &&
        activity.sites[op.site].kind == Kind::kCompute)
      launches.push_back(&op);
  }
  SortRuns(launches.data(), launches.data() + launches.size(),
           [](const Interval* a, const Interval* b) { return a->launch_ps() < b->launch_ps(); });
  StringPool pool;
  std::vector<std::uint32_t> name_of_op;
  name_of_op.reserve(activity.ops.size());
  for (const Op& op : activity.ops) name_of_op.push_back(pool.Number(op.name));
  std::vector<std::uint32_t> names;
  names.reserve(launches.size());
  for (const Interval* op : launches) names.push_back(name_of_op[activity.sites[op->site].op]);

  const auto [period, length] = PeriodOfEnd(names);
  if (period == 0) return {};
  std::vector<bool> repeats(pool.size());
  for (const std::uint32_t name : std::span(names).last(period)) repeats[name] = true;
  const bool one_op = period == 1 && length < names.size();
  if (one_op || length < names.size() / 2 ||
      !std::ranges::all_of(names, [&](std::uint32_t name) { return repeats[name]; }))
    return {};
  std::vector<std::int64_t> starts_ps;
  for (std::size_t i = names.size() - length / period * period; i < names.size(); i += period)
    starts_ps.push_back(launches[i]->launch_ps());
  return FromStarts(starts_ps, "the order of ops", device->window.end_ps);
}

}  // namespace

Markers InferHostMarkers(const Activity& activity) {
  const HostTimeline& host = activity.host;
  if (activity.framework != Framework::kPyTorch) return {};
  if (host.optimizer_calls.size() > 1) {
    return BetweenOptimizerSteps({host.optimizer_calls.begin(), host.optimizer_calls.end()},
                                 activity.events_range);
  }
  if (host.loader_calls.size() < 2) return FromRepetition(activity);
  std::vector<std::int64_t> starts_ps;
  starts_ps.reserve(host.loader_calls.size());
  for (const Marker& call : host.loader_calls) starts_ps.push_back(call.range.start_ps);
  return FromStarts(starts_ps, "the DataLoader", activity.events_range.end_ps);
}

}  // namespace xplainer::steps
