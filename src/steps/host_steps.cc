#include "steps/host_steps.h"

#include <algorithm>
#include <map>
#include <optional>

#include "base/parallel.h"
#include "base/strings.h"
#include "base/text_map.h"
#include "base/units.h"
#include "steps/inferred_steps.h"
#include "steps/step_kinds.h"

namespace xplainer::steps {
namespace {

using namespace activity;
using Markers = BigVector<Marker>;
using Counts = BigVector<std::int64_t>;

// Names like "train 7" carry their number.
std::string_view StemOf(std::string_view name) {
  return Trim(name.substr(0, name.find_last_not_of("0123456789") + 1));
}

// The user's other steps, such as those of an evaluation, are steps too if they stand apart.
template <class IsOther>
Markers WithOtherSteps(const Markers& main, std::span<const Marker> all, IsOther is_other) {
  Markers both;
  auto next = main.begin();
  for (const Marker& marker : all) {
    if (!is_other(marker)) continue;
    while (next != main.end() && next->range.start_ps <= marker.range.start_ps)
      both.push_back(*next++);
    if ((both.empty() || both.back().range.end_ps <= marker.range.start_ps) &&
        (next == main.end() || marker.range.end_ps <= next->range.start_ps))
      both.push_back(marker);
  }
  both.insert(both.end(), next, main.end());
  return both;
}

// Of several names, such as "train" and "eval", the one that took longest. A marker inside
// another, or one that repeats its number beside it on another thread, is part of it.
Markers MainMarkers(std::span<const Marker> all, MarkerSource source, HostSteps& found) {
  TextMap<Sum> by_name;
  for (const Marker& marker : all) {
    if (marker.source == source) by_name[marker.name] += marker.range.duration_ps();
  }
  const std::map<std::string_view, Sum>& total_ps = by_name.sorted();
  if (total_ps.empty()) return {};
  found.source = source;
  found.name =
      std::ranges::max_element(total_ps, {}, [](const auto& entry) { return entry.second; })->first;
  // The user's own choice is taken whole.
  const auto is_main = [&](std::string_view name) {
    return source == MarkerSource::kChosen || name == found.name ||
           (source == MarkerSource::kAnnotation && StemOf(name) == StemOf(found.name));
  };
  for (const auto& [name, ps] : total_ps) {
    if (!is_main(name)) found.other_names.emplace_back(name);
  }
  Markers main;
  for (const Marker& marker : all) {
    if (marker.source != source || !is_main(marker.name)) continue;
    const bool part_of_last = !main.empty() && marker.range.start_ps < main.back().range.end_ps &&
                              (marker.number ? marker.number == main.back().number
                                             : main.back().range.Contains(marker.range));
    if (!part_of_last) main.push_back(marker);
    main.back().range.Include(marker.range);
  }
  if (source != MarkerSource::kAnnotation || found.other_names.empty()) return main;
  return WithOtherSteps(main, all, [&](const Marker& marker) {
    return marker.source == source && !is_main(marker.name);
  });
}

// The work that each step launched on one device.
struct Launched {
  BigVector<TimeRange> compute;
  BigVector<TimeRange> all;
  Sum busy_ps = 0;
  Sum late_ps = 0;  // What ran after the next step's marker began.
};

// What runs before the first op or call with a known launch was launched before the capture.
std::span<const Interval> LaunchedInCapture(const Device& device) {
  const Run* run =
      std::ranges::find_if(device.runs, [](const Run& each) { return each.launch_ps.has_value(); });
  const std::int64_t from_ps = run == device.runs.begin() || run == device.runs.end()
                                   ? -kFarthestPs
                                   : std::min(run[-1].range.end_ps, run->range.start_ps);
  const Interval* first = std::ranges::find_if(
      device.ops, [&](const Interval& op) { return op.has_launch() && op.start_ps >= from_ps; });
  // Launches whose work is missing show that the tracer records launches.
  const bool records_launches = first != device.ops.end() || !device.dropped.empty();
  return {records_launches ? first : device.ops.begin(), device.ops.end()};
}

Launched TieToMarkers(const Device& device, const Markers& markers) {
  const BigVector<TimeRange> none(markers.size(), kNoTime);
  Launched launched{none, none};
  std::size_t step = 0;
  TimeRange period = kNoTime;
  for (const Interval& op : LaunchedInCapture(device)) {
    const std::int64_t launch_ps = op.launch_ps();
    if (launch_ps < period.start_ps || launch_ps >= period.end_ps) {
      const auto next = std::ranges::upper_bound(markers, launch_ps, {},
                                                 [](const Marker& m) { return m.range.start_ps; });
      if (next == markers.begin() ||
          (next == markers.end() && launch_ps >= markers.back().range.end_ps))
        continue;
      step = static_cast<std::size_t>(next - markers.begin()) - 1;
      period = {markers[step].range.start_ps,
                next == markers.end() ? markers[step].range.end_ps : next->range.start_ps};
    }

    launched.all[step].Include(op.range());
    if (op.kind() != Kind::kCopy) launched.compute[step].Include(op.range());
    launched.busy_ps += op.range().duration_ps();
    if (op.has_launch() && step + 1 < markers.size())
      launched.late_ps += TimeRange{period.end_ps, kFarthestPs}.Clip(op.range()).duration_ps();
  }
  return launched;
}

// Whether the first op of each device waited for longer than the whole marker lasted. The devices
// then had earlier work, which the capture lacks.
bool WasQueued(const Marker& marker, const HostSteps& found) {
  return !found.devices.empty() && std::ranges::all_of(found.devices, [&](const DeviceSteps& each) {
    const BigArray<Interval>& ops = each.device->ops;
    return !ops.empty() && marker.range.Contains({ops[0].launch_ps(), ops[0].launch_ps()}) &&
           ops[0].start_ps - ops[0].launch_ps() > std::max(marker.range.duration_ps(), kPsPerMs);
  });
}

// Fails if the host was so far ahead that none of the markers' work ran inside the capture.
bool BoundByHostMarkers(const Markers& markers, HostSteps& found) {
  constexpr int kLateShareOfSynchronous = 50;  // One part in this.
  std::vector<Launched> launched(found.devices.size());
  ParallelFor(launched.size(), [&](std::size_t i) {
    launched[i] = TieToMarkers(*found.devices[i].device, markers);
  });
  Sum busy_ps = 0;
  Sum late_ps = 0;
  BigVector<TimeRange> anywhere(markers.size(), kNoTime);
  for (const Launched& device : launched) {
    busy_ps += device.busy_ps;
    late_ps += device.late_ps;
    for (std::size_t k = 0; k < markers.size(); ++k) anywhere[k].Include(device.compute[k]);
  }
  const bool outran = busy_ps == 0 && std::ranges::any_of(found.devices, [&](const auto& each) {
                        return !each.device->dropped.empty() &&
                               each.device->window.end_ps > markers[0].range.start_ps;
                      });
  if (outran && found.source == MarkerSource::kAnnotation) return false;
  found.asynchronous = late_ps * kLateShareOfSynchronous > busy_ps ||
                       (markers.size() == 1 && WasQueued(markers.front(), found));
  for (std::size_t i = 0; i < launched.size(); ++i) {
    BigVector<std::int64_t>& bounds = found.devices[i].bounds_ps;
    std::int64_t done_ps = -kFarthestPs;
    for (std::size_t k = 0; k < markers.size(); ++k) {
      // Copies for a step may run long before it, beside earlier ones.
      const TimeRange work =
          launched[i].compute[k] != kNoTime ? launched[i].compute[k] : anywhere[k];
      const std::int64_t marked_ps = markers[k].range.start_ps;
      bounds.push_back(!found.asynchronous ? marked_ps
                       : work != kNoTime   ? work.start_ps
                                           : std::max(marked_ps, done_ps));
      done_ps = std::max(done_ps, launched[i].all[k].end_ps);
    }
    bounds.push_back(std::max(markers.back().range.end_ps, done_ps));
  }
  return true;
}

// The device with the most markers sets the steps. The others may have lost one at either end.
Markers BoundByDeviceMarkers(std::vector<Markers> by_device, HostSteps& found) {
  if (by_device.empty()) return {};
  Markers& reference = *std::ranges::max_element(by_device, {}, &Markers::size);
  ParallelFor(reference.empty() ? 0 : by_device.size(), [&](std::size_t i) {
    const Markers& own = by_device[i];
    found.devices[i].bounds_ps.reserve(reference.size() + 1);
    TimeRange range;
    for (std::size_t k = 0; k < reference.size(); ++k) {
      range = reference[k].range;
      const std::int64_t middle_ps = range.start_ps + range.duration_ps() / 2;
      if (own.size() == reference.size()) {
        range = own[k].range;
      } else {
        const auto around = std::ranges::lower_bound(
            own, middle_ps, {}, [](const Marker& m) { return m.range.end_ps; });
        if (around != own.end() && around->range.start_ps <= middle_ps) range = around->range;
      }
      found.devices[i].bounds_ps.push_back(range.start_ps);
    }
    found.devices[i].bounds_ps.push_back(range.end_ps);
  });
  return std::move(reference);
}

// The module that takes the most time among those that repeat sets the rhythm. A step starts
// with the earliest module that runs just as often.
std::string_view ModuleThatStartsSteps(const HostSteps& found) {
  struct Use {
    Sum total_ps = 0;
    std::size_t runs = 0;
    std::int64_t first_ps = kMaxPs;
    std::int64_t second_ps = kMaxPs;
  };
  std::vector<TextMap<Use>> by_device(found.devices.size());
  ParallelFor(by_device.size(), [&](std::size_t i) {
    for (const Run& run : found.devices[i].device->runs) {
      Use& use = by_device[i][run.program.module];
      use.total_ps += run.range.duration_ps();
      if (++use.runs <= 2) (use.runs == 1 ? use.first_ps : use.second_ps) = run.range.start_ps;
    }
  });
  std::map<std::string_view, Use> uses;
  for (const TextMap<Use>& device : by_device) {
    for (const auto& [module, own] : device.sorted()) {
      Use& use = uses[module];
      use = {use.total_ps + own.total_ps, std::max(use.runs, own.runs),
             std::min(use.first_ps, own.first_ps), std::min(use.second_ps, own.second_ps)};
    }
  }
  if (uses.empty()) return {};
  const auto main = std::ranges::max_element(uses, {}, [](const auto& entry) {
    return std::pair(entry.second.runs > 1, entry.second.total_ps);
  });
  auto first = main;
  for (auto other = uses.begin(); other != uses.end() && main->second.runs > 1; ++other) {
    const bool in_step =
        other->second.runs == main->second.runs && other->second.second_ps > main->second.first_ps;
    if (in_step && other->second.first_ps < first->second.first_ps) first = other;
  }
  return first->first;
}

std::vector<Markers> InferMarkers(HostSteps& found) {
  found.source = MarkerSource::kInferred;
  found.name = ModuleThatStartsSteps(found);
  std::vector<Markers> by_device(found.devices.size());
  ParallelFor(by_device.size(), [&](std::size_t i) {
    const BigArray<Run>& runs = found.devices[i].device->runs;
    Markers& markers = by_device[i];
    markers.reserve(runs.size());
    for (const Run& run : runs) {
      if (run.program.module == found.name) {
        markers.push_back({run.range, found.name, std::nullopt, MarkerSource::kInferred});
      } else if (markers.size() > 1) {
        // Other modules belong to the step too, unless they come after the last one's time.
        const std::int64_t period_ps =
            markers.back().range.start_ps - markers[markers.size() - 2].range.start_ps;
        if (run.range.start_ps - markers.back().range.start_ps < period_ps)
          markers.back().range.Include(run.range);
      }
    }
  });
  return by_device;
}

// The tracer may write a step for each program that runs. Then the next step only starts when the
// loop comes round to its first program again.
void JoinPrograms(const HostSteps& found, std::vector<Markers>& by_device) {
  const std::string_view starter = ModuleThatStartsSteps(found);
  for (std::size_t i = 0; i < by_device.size(); ++i) {
    const BigArray<Run>& runs = found.devices[i].device->runs;
    Markers joined;
    const Run* run = runs.begin();
    std::size_t starts = 0;
    for (const Marker& marker : by_device[i]) {
      bool has_runs = false;
      bool has_starter = false;
      for (; run != runs.end() && run->range.start_ps < marker.range.end_ps; ++run) {
        if (run->range.end_ps <= marker.range.start_ps) continue;
        has_runs = true;
        has_starter = has_starter || run->program.module == starter;
      }
      starts += has_starter ? 1 : 0;
      const bool same_number =
          !joined.empty() && marker.number && marker.number == joined.back().number;
      if (joined.empty() || (!same_number && (has_starter || !has_runs))) joined.push_back(marker);
      joined.back().range.Include(marker.range);
    }
    if (starts < 2 || joined.size() == by_device[i].size()) continue;
    for (Marker& marker : joined) marker.number.reset();
    by_device[i] = std::move(joined);
  }
}

// Takes the surest kind of marker that there is, and sets the devices' bounds by it.
Markers BoundSteps(const Activity& activity, HostSteps& found) {
  bool device_lines = false;
  bool launches_known = false;
  for (const DeviceSteps& device : found.devices) {
    device_lines = device_lines || !device.device->step_markers.empty();
    launches_known = launches_known || std::ranges::any_of(device.device->runs, [](const Run& run) {
                       return run.launch_ps.has_value();
                     });
  }
  for (const MarkerSource source : {MarkerSource::kChosen, MarkerSource::kAnnotation,
                                    MarkerSource::kFramework, MarkerSource::kInferred}) {
    const bool yields = source == MarkerSource::kFramework ||
                        (source == MarkerSource::kAnnotation && !launches_known);
    if (device_lines && yields) continue;
    Markers markers = source == MarkerSource::kInferred
                          ? MainMarkers(InferHostMarkers(activity), source, found)
                          : MainMarkers(activity.host.markers, source, found);
    found.marked_on_host = !markers.empty() && BoundByHostMarkers(markers, found);
    if (found.marked_on_host) return markers;
    found.other_names.clear();
  }
  if (!device_lines) return BoundByDeviceMarkers(InferMarkers(found), found);
  found.source = MarkerSource::kDeviceLine;
  found.name = "Steps";
  std::vector<Markers> on_devices;
  on_devices.reserve(found.devices.size());
  for (const DeviceSteps& each : found.devices)
    on_devices.emplace_back(each.device->step_markers.begin(), each.device->step_markers.end());
  JoinPrograms(found, on_devices);
  return BoundByDeviceMarkers(std::move(on_devices), found);
}

// Also notes each step's first op. Copies are not counted: they often serve the next step, which
// the last one lacks.
Counts CountOps(DeviceSteps& device) {
  const BigArray<Interval>& ops = device.device->ops;
  Counts counts;
  counts.reserve(device.bounds_ps.size());
  device.first_ops.reserve(device.bounds_ps.size());
  std::size_t place = 0;
  for (const std::int64_t bound_ps : device.bounds_ps) {
    std::int64_t count = 0;
    for (; place < ops.size() && ops[place].start_ps < bound_ps; ++place)
      count += ops[place].kind() != Kind::kCopy ? 1 : 0;
    if (!device.first_ops.empty()) counts.push_back(count);
    device.first_ops.push_back(place);
  }
  return counts;
}

// The devices' tracer may cover less than the host's. Steps outside it have no ops, and the one at
// either of its ends has lost some if it has clearly fewer than any between them.
void MarkCutEnds(const Counts& ops, HostSteps& found) {
  BigVector<Step>& steps = found.steps;
  constexpr double kWholeShare = 0.95;
  const auto has_ops = [](std::int64_t count) { return count > 0; };
  const auto first = std::ranges::find_if(ops, has_ops);
  if (first == ops.end()) return;
  const auto last = std::find_if(ops.rbegin(), ops.rend(), has_ops).base() - 1;
  const std::int64_t fewest_inside =
      last - first > 1 ? *std::min_element(first + 1, last) : std::max(*first, *last);
  for (auto each = ops.begin(); each != ops.end(); ++each) {
    const bool cut = (each == first || each == last) &&
                     !steps[static_cast<std::size_t>(each - ops.begin())].aside &&
                     static_cast<double>(*each) < kWholeShare * static_cast<double>(fewest_inside);
    // A step that is bounded by work ends where the next one's begins, which was not captured.
    const bool endless = found.asynchronous && each == last && last + 1 != ops.end();
    if (cut || endless || each < first || each > last)
      steps[static_cast<std::size_t>(each - ops.begin())].partial = true;
  }
}

void MarkPartialSteps(const Activity& activity, const Markers& markers, HostSteps& found) {
  const std::size_t count = found.steps.size();
  std::vector<Counts> by_device(found.devices.size());
  ParallelFor(by_device.size(), [&](std::size_t i) { by_device[i] = CountOps(found.devices[i]); });
  Counts ops(count);
  for (std::size_t i = 0; i < by_device.size(); ++i) {
    const std::vector<TimeRange>& dropped = found.devices[i].device->dropped;
    auto lost = dropped.begin();
    for (std::size_t k = 0; k < count; ++k) {
      ops[k] += by_device[i][k];
      const TimeRange range = found.RangeOf(k);
      while (lost != dropped.end() && lost->end_ps <= range.start_ps && !range.Overlaps(*lost))
        ++lost;
      if (lost != dropped.end() && range.Overlaps(*lost)) found.steps[k].partial = true;
    }
  }
  MarkCutEnds(ops, found);
  for (std::size_t k = 0; k < count; ++k) {
    if (markers[k].cut || !activity.capture_range.Contains(markers[k].range))
      found.steps[k].partial = true;
  }
}

void AssignCompiles(const Activity& activity, HostSteps& found) {
  for (const Compile& compile : activity.host.compiles) {
    const auto after = std::ranges::lower_bound(found.bounds_ps, compile.range.end_ps);
    if (after == found.bounds_ps.begin() || after == found.bounds_ps.end()) continue;
    found.steps[static_cast<std::size_t>(after - found.bounds_ps.begin()) - 1].compiles.push_back(
        compile);
  }
}

}  // namespace

HostSteps FindSteps(const Activity& activity) {
  HostSteps found;
  for (const Device& device : activity.devices) {
    if (device.has_ops() && !device.auxiliary) found.devices.push_back({&device});
  }
  const Markers markers = BoundSteps(activity, found);
  if (markers.empty()) return {};
  const bool have_numbers =
      std::ranges::all_of(markers, [](const Marker& marker) { return marker.number.has_value(); });
  // A device counts its steps from wherever its own capture began.
  found.numbered = have_numbers && found.source != MarkerSource::kDeviceLine;
  const std::string_view main_stem = StemOf(found.name);
  found.steps.reserve(markers.size());
  found.bounds_ps.reserve(markers.size() + 1);
  for (const Marker& marker : markers) {
    found.steps.push_back({have_numbers ? *marker.number : std::ssize(found.steps)});
    Step& step = found.steps.back();
    step.marked_ps = marker.range.start_ps;
    step.aside = found.source == MarkerSource::kAnnotation && StemOf(marker.name) != main_stem;
    step.kind = step.aside ? StemOf(marker.name) : main_stem;
    found.bounds_ps.push_back(found.devices.empty() ? marker.range.start_ps : kMaxPs);
  }
  found.bounds_ps.push_back(found.devices.empty() ? markers.back().range.end_ps : -kMaxPs);
  for (DeviceSteps& device : found.devices) {
    BigVector<std::int64_t>& bounds = device.bounds_ps;
    for (std::size_t k = 0; k < markers.size(); ++k) {
      bounds[k + 1] = std::max(bounds[k + 1], bounds[k]);
      found.bounds_ps[k] = std::min(found.bounds_ps[k], bounds[k]);
    }
    found.bounds_ps.back() = std::max(found.bounds_ps.back(), bounds.back());
  }
  MarkPartialSteps(activity, markers, found);
  AssignCompiles(activity, found);
  TellKindsApart(activity, found);
  return found;
}

}  // namespace xplainer::steps
