#include "steps/inferred_steps.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "base/parallel.h"
#include "base/text_map.h"
#include "kernels/names.h"
#include "stats/estimate.h"
#include "steps/loop.h"

namespace xplainer::steps {
namespace {

using namespace activity;
using Times = BigVector<std::int64_t>;

// A GAN steps two optimizers in a turn, and an actor with two critics three. A longer pattern is
// rather that of logging, or of a loader's workers.
constexpr std::size_t kMostCallsInTurn = 3;
// Pieces of a turn differ by this share, and so many times more than turns do. Noise does neither.
constexpr double kLeastContrast = 0.1;
constexpr double kContrastOverNoise = 4;
// So many pieces must be like those a turn before. Half are also where every fourth step pauses.
constexpr double kRepeatingShare = 0.75;

Launch LaunchOf(const Op& op, StringPool& names) {
  const Phase phase = PhaseOf(op);
  unsigned signs = 0;
  if (phase != Phase::kOther)
    signs = phase == Phase::kForward ? Launch::kForward : Launch::kBackward;
  if (kernels::IsEmbeddingLookup(op.framework)) signs |= Launch::kEmbedding;
  if (op.category == "matrix product") signs |= Launch::kProduct;
  if (op.category == "convolution") signs |= Launch::kConvolution;
  if (op.category == "attention") signs |= Launch::kAttention;
  if (!op.module.empty()) signs |= Launch::kProgram;
  if (phase == Phase::kOptimizer) signs = Launch::kOptimizer;
  return {names.Number(op.name), signs};
}

// What the host launched on one device. Copies and collectives are left out, since other threads
// make them at times of their own.
struct LaunchOrder {
  LaunchOrder(const Activity& activity, const Device& device) {
    StringPool names;
    std::vector<Launch> of_op;
    of_op.reserve(activity.ops.size());
    for (const Op& op : activity.ops) of_op.push_back(LaunchOf(op, names));
    BigVector<const Interval*> ops;
    for (const Interval& op : device.ops) {
      if (op.begins_execution != 0 && op.shares_launch == 0 && op.kind() == Kind::kCompute)
        ops.push_back(&op);
    }
    SortRuns(ops.data(), ops.data() + ops.size(),
             [](const Interval* a, const Interval* b) { return a->launch_ps() < b->launch_ps(); });
    times_ps.reserve(ops.size());
    order.reserve(ops.size());
    for (const Interval* op : ops) {
      times_ps.push_back(op->launch_ps());
      order.push_back(of_op[activity.sites[op->site].op]);
    }
  }

  std::span<const Launch> Between(std::int64_t start_ps, std::int64_t end_ps) const {
    const auto first = std::ranges::lower_bound(times_ps, start_ps);
    const auto end = std::lower_bound(first, times_ps.end(), end_ps);
    return {order.begin() + (first - times_ps.begin()), static_cast<std::size_t>(end - first)};
  }

  // For each stretch between two of `bounds_ps`, how many launches have signs that pass `test`.
  template <class Test>
  std::vector<double> Count(const Times& bounds_ps, Test test) const {
    std::vector<double> counts;
    for (std::size_t i = 1; i < bounds_ps.size(); ++i) {
      counts.push_back(static_cast<double>(
          std::ranges::count_if(Between(bounds_ps[i - 1], bounds_ps[i]),
                                [&](const Launch& each) { return test(each.signs); })));
    }
    return counts;
  }

  Times times_ps;
  BigVector<Launch> order;
};

// After how many values a series repeats, if it clearly does.
std::size_t PeriodOf(const std::vector<double>& values) {
  const auto distance = [&](std::size_t lag, double share) {
    std::vector<double> distances;
    for (std::size_t i = lag; i < values.size(); ++i)
      distances.push_back(std::abs(values[i] - values[i - lag]));
    std::ranges::sort(distances);
    return stats::Quantile(distances, share);
  };
  for (std::size_t lag = 2; lag <= kMostCallsInTurn && 3 * lag <= values.size() + 1; ++lag) {
    if (distance(1, 0.5) > std::max(kContrastOverNoise * distance(lag, kRepeatingShare),
                                    kLeastContrast * stats::Median(values)))
      return lag;
  }
  return 1;
}

// Calls of one name may take turns, as those of two optimizers of one class do. That shows in the
// number of ops between them, or else in the time.
std::size_t CallsInTurn(const Times& calls_ps, const LaunchOrder& launches) {
  std::vector<double> ps;
  for (std::size_t i = 1; i < calls_ps.size(); ++i)
    ps.push_back(static_cast<double>(calls_ps[i] - calls_ps[i - 1]));
  const std::size_t by_ops = PeriodOf(launches.Count(calls_ps, [](unsigned) { return true; }));
  return by_ops > 1 ? by_ops : PeriodOf(ps);
}

Times EveryNth(const Times& all_ps, std::size_t first, std::size_t stride) {
  Times some_ps;
  for (std::size_t i = first; i < all_ps.size(); i += stride) some_ps.push_back(all_ps[i]);
  return some_ps;
}

// The updates that end turns. A long turn ends with the one whose backward pass differs, as a
// generator's does after many of its critic. Logging and saving leave that pass as it is.
Times TurnEnds(const Times& ends_ps, const LaunchOrder& launches) {
  if (const std::size_t calls = CallsInTurn(ends_ps, launches); calls > 1)
    return EveryNth(ends_ps, calls - 1, calls);
  const std::vector<double> backward =
      launches.Count(ends_ps, [](unsigned signs) { return (signs & Launch::kBackward) != 0; });
  const double usual = stats::Median(backward);
  Times odd_ps;
  for (std::size_t i = 0; i < backward.size(); ++i) {
    if (backward[i] != usual) odd_ps.push_back(ends_ps[i + 1]);
  }
  if (odd_ps.size() < kFewestTurns) return ends_ps;
  const auto place = [&](std::size_t i) {
    return static_cast<std::size_t>(std::ranges::find(ends_ps, odd_ps[i]) - ends_ps.begin());
  };
  const std::size_t calls = place(1) - place(0);
  const bool regular = calls > kMostCallsInTurn && place(0) <= calls &&
                       std::ranges::equal(odd_ps, EveryNth(ends_ps, place(0), calls));
  return regular ? odd_ps : ends_ps;
}

// When the model was updated. Calls with none of its work between them but the backward pass, as
// for each group of parameters or in their hooks, are one update. Of several optimizers, the one
// that steps most often counts.
Times UpdateEnds(std::span<const Marker> calls, const LaunchOrder& launches) {
  std::map<std::string_view, Times> by_name;
  const Times* most = nullptr;
  for (const Marker& call : calls) {
    Times& own_ps = by_name[call.name];
    if (own_ps.empty() || own_ps.back() <= call.range.start_ps) own_ps.push_back(call.range.end_ps);
    if (most == nullptr || own_ps.size() >= most->size()) most = &own_ps;
  }
  if (most == nullptr) return {};
  const auto is_models = [](const Launch& each) {
    return each.signs != 0 && (each.signs & (Launch::kOptimizer | Launch::kBackward)) == 0;
  };
  Times ends_ps;
  for (const std::int64_t end_ps : *most) {
    if (ends_ps.empty() || std::ranges::any_of(launches.Between(ends_ps.back(), end_ps), is_models))
      ends_ps.emplace_back();
    ends_ps.back() = end_ps;
  }
  // The ops of some models say nothing of what they are.
  return ends_ps.size() > 1 ? ends_ps : *most;
}

Markers FromStarts(const Times& starts_ps, std::int64_t end_ps, std::string_view name) {
  Markers steps;
  steps.reserve(starts_ps.size());
  for (std::size_t i = 0; i < starts_ps.size(); ++i) {
    const TimeRange range{starts_ps[i], i + 1 < starts_ps.size() ? starts_ps[i + 1] : end_ps};
    steps.push_back({range, name, std::nullopt, MarkerSource::kInferred});
  }
  return steps;
}

// Other ranks wait out a pause between two steps in the later one. So it goes to that one here too,
// if it is a whole step longer than the usual gap.
void StartBeforePauses(const Times& ends_ps, Times& starts_ps) {
  std::vector<double> gaps_ps;
  std::vector<double> periods_ps;
  for (std::size_t k = 1; k < ends_ps.size(); ++k) {
    gaps_ps.push_back(static_cast<double>(starts_ps[k] - ends_ps[k - 1]));
    periods_ps.push_back(static_cast<double>(ends_ps[k] - ends_ps[k - 1]));
  }
  const double longest_ps = stats::Median(gaps_ps) + stats::Median(periods_ps);
  for (std::size_t k = 1; k < ends_ps.size(); ++k) {
    if (gaps_ps[k - 1] > longest_ps) starts_ps[k] = ends_ps[k - 1];
  }
}

// An evaluation is a forward pass or more of arithmetic outside autograd, beyond the usual.
void MarkEvaluations(Times bounds_ps, const LaunchOrder& launches, Markers& steps) {
  bounds_ps.push_back(steps.back().range.end_ps);
  const auto arithmetic = [&](unsigned pass) {
    return launches.Count(bounds_ps, [&](unsigned signs) {
      return (signs & Launch::kArithmetic) != 0 &&
             (signs & (Launch::kForward | Launch::kBackward)) == pass;
    });
  };
  const double forward = stats::Median(arithmetic(Launch::kForward));
  const std::vector<double> outside = arithmetic(0);
  const double usual = stats::Median(outside);
  for (std::size_t k = 0; k < steps.size(); ++k)
    steps[k].evaluates = forward > 0 && outside[k] >= usual + forward;
}

// A step ends with an update. It begins by asking for a batch, if each does, or with its first op.
Markers FromUpdates(Times ends_ps, const Times& loads_ps, const LaunchOrder& launches,
                    bool has_peers) {
  const auto next = [](const Times& times_ps, std::int64_t ps) {
    return static_cast<std::size_t>(std::ranges::lower_bound(times_ps, ps) - times_ps.begin());
  };
  const auto each_loads = [&] {
    return std::ranges::adjacent_find(ends_ps, [&](std::int64_t a, std::int64_t b) {
             return next(loads_ps, a) == next(loads_ps, b);
           }) == ends_ps.end();
  };
  if (!each_loads()) ends_ps = TurnEnds(ends_ps, launches);
  const bool loads = each_loads();
  const Times& events_ps = loads ? loads_ps : launches.times_ps;

  // The first step is whole if all that the second has comes before its end too.
  const std::size_t second = next(events_ps, ends_ps[0]);
  const std::size_t length = next(events_ps, ends_ps[1]) - second;
  const std::size_t first = second - std::min(length, second);
  const auto launch = [&](std::size_t i) { return launches.order.data() + i; };
  const auto same = [](const Launch& a, const Launch& b) { return a.name == b.name; };
  const bool whole = length > 0 && length <= second &&
                     (loads || std::equal(launch(first), launch(second), launch(second), same));
  Times starts_ps = {first < second ? events_ps[first] : ends_ps[0]};
  for (std::size_t k = 1; k < ends_ps.size(); ++k) {
    const std::size_t event = next(events_ps, ends_ps[k - 1]);
    const bool in_step = event < events_ps.size() && events_ps[event] < ends_ps[k];
    starts_ps.push_back(in_step && (whole || loads) ? events_ps[event] : ends_ps[k - 1]);
  }
  if (has_peers) StartBeforePauses(ends_ps, starts_ps);
  Markers steps = FromStarts(starts_ps, ends_ps.back(), "Optimizer.step");
  MarkEvaluations(std::move(starts_ps), launches, steps);
  steps.front().cut = !whole;
  return steps;
}

// A last step ends with its own launches, so that what follows the loop is no part of it.
std::int64_t EndBefore(std::size_t place, const LaunchOrder& launches, const Device& device) {
  if (place >= launches.order.size()) return device.window.end_ps;
  const std::int64_t launched_ps = launches.times_ps[place - 1] + 1;
  if (!device.runs_inline) return launched_ps;
  // The operators around the last one go on after it.
  const Interval* next =
      std::ranges::lower_bound(device.ops, launches.times_ps[place], {}, &Interval::start_ps);
  return next == device.ops.begin() ? launched_ps : std::max(launched_ps, next[-1].end_ps);
}

// Calls with no op between them are one: those of zipped loaders, or an epoch's last and the next.
Markers FromLoads(const Times& loads_ps, const LaunchOrder& launches, const Device& device) {
  Times starts_ps;
  for (const std::int64_t ps : loads_ps) {
    if (starts_ps.empty() || !launches.Between(starts_ps.back(), ps).empty())
      starts_ps.push_back(ps);
  }
  if (!starts_ps.empty() && launches.Between(starts_ps.back(), kMaxPs).empty())
    starts_ps.pop_back();
  if (starts_ps.size() < 2) return {};
  const std::span<const Launch> before = launches.Between(starts_ps.end()[-2], starts_ps.back());
  const auto first = static_cast<std::size_t>(before.data() - launches.order.data());
  return FromStarts(starts_ps, EndBefore(first + 2 * before.size(), launches, device),
                    "the DataLoader");
}

Markers FromOrderOfOps(const LaunchOrder& launches, const Device& device) {
  const std::vector<std::size_t> bounds = FindLoop(launches.order);
  if (bounds.empty()) return {};
  Times starts_ps;
  for (const std::size_t place : std::span(bounds).first(bounds.size() - 1))
    starts_ps.push_back(launches.times_ps[place]);
  return FromStarts(starts_ps, EndBefore(bounds.back(), launches, device), "the order of ops");
}

// Layers may be compiled one by one. An embedding then feeds straight into the first of many runs.
bool RunsAreLayers(const LaunchOrder& launches, const Device& device) {
  bool embedded = false;
  std::int64_t fed_ps = kMaxPs;
  for (std::size_t i = 0; i < launches.order.size(); ++i) {
    const unsigned signs = launches.order[i].signs;
    if ((signs & Launch::kProgram) != 0 && embedded) fed_ps = launches.times_ps[i];
    if ((signs & (Launch::kArithmetic | Launch::kEmbedding)) != 0)
      embedded = (signs & Launch::kArithmetic) == 0;
  }
  const auto is_fed = [&](const Run& run) {
    return run.launch_ps.value_or(run.range.start_ps) > fed_ps;
  };
  return std::cmp_greater_equal(std::ranges::count_if(device.runs, is_fed), kFewestTurns);
}

// The module that takes the most time among those that repeat sets the rhythm. A step starts
// with the earliest module that runs just as often.
std::string_view ModuleThatStartsSteps(std::span<const DeviceSteps> devices) {
  struct Use {
    Sum total_ps = 0;
    std::size_t runs = 0;
    std::int64_t first_ps = kMaxPs;
    std::int64_t second_ps = kMaxPs;
  };
  std::vector<TextMap<Use>> by_device(devices.size());
  ParallelFor(by_device.size(), [&](std::size_t i) {
    for (const Run& run : devices[i].device->runs) {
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

}  // namespace

std::optional<Markers> InferOnHost(const Activity& activity, std::span<const DeviceSteps> devices) {
  if (devices.empty()) return std::nullopt;
  const Device& device = *devices.front().device;
  // Where every op is part of a program, the programs' runs tell more. Ops without launches may be
  // those of one graph, in any order.
  if (activity.framework != Framework::kPyTorch &&
      (!device.runs.empty() || std::ranges::none_of(device.ops, &Interval::has_launch)))
    return std::nullopt;
  const LaunchOrder launches(activity, device);
  Times loads_ps;
  for (const Marker& call : activity.host.loader_calls) loads_ps.push_back(call.range.start_ps);
  const bool has_peers = std::ranges::count(activity.sites, Kind::kCommunication, &Site::kind) > 0;
  if (Times ends_ps = UpdateEnds(activity.host.optimizer_calls, launches); ends_ps.size() > 1)
    return FromUpdates(std::move(ends_ps), loads_ps, launches, has_peers);
  Markers steps = FromLoads(loads_ps, launches, device);
  if (steps.empty()) steps = FromOrderOfOps(launches, device);
  if (steps.empty() && !RunsAreLayers(launches, device)) return std::nullopt;
  return steps;
}

std::vector<Markers> InferFromRuns(std::span<const DeviceSteps> devices) {
  const std::string_view starter = ModuleThatStartsSteps(devices);
  std::vector<Markers> by_device(devices.size());
  ParallelFor(by_device.size(), [&](std::size_t i) {
    const BigArray<Run>& runs = devices[i].device->runs;
    Markers& markers = by_device[i];
    markers.reserve(runs.size());
    for (const Run& run : runs) {
      if (run.program.module == starter) {
        markers.push_back({run.range, starter, std::nullopt, MarkerSource::kInferred});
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

void JoinPrograms(std::span<const DeviceSteps> devices, std::vector<Markers>& by_device) {
  const std::string_view starter = ModuleThatStartsSteps(devices);
  for (std::size_t i = 0; i < by_device.size(); ++i) {
    const BigArray<Run>& runs = devices[i].device->runs;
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

}  // namespace xplainer::steps
