#include "analysis/programs/calls.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <tuple>

#include "base/parallel.h"
#include "diff/questions.h"
#include "diff/record.h"
#include "diff/units.h"
#include "merge/counted_steps.h"
#include "stats/estimate.h"

namespace xplainer::diff {
namespace {

using steps::Parts;

// The shapes of a program's parameters, or without its HLO those of its ops.
std::vector<std::string> ProgramTraits(const std::vector<const activity::Op*>& ops) {
  std::set<std::string> shapes;
  for (const activity::Op* each : ops) {
    const activity::Op& op = *each;
    if (op.program == nullptr) {
      shapes.insert(ShapeOf(op));
      continue;
    }
    const hlo::Computation* entry = op.program->Entry();
    for (const hlo::Instruction& instruction :
         entry == nullptr ? std::span<const hlo::Instruction>() : entry->instructions) {
      if (instruction.opcode == "parameter") shapes.insert(instruction.shape().ToString());
    }
    break;
  }
  shapes.erase("");
  return {shapes.begin(), shapes.end()};
}

class CallRecorder {
 public:
  CallRecorder(const CallsQuestion& question, const activity::Activity& activity, CallsOfHost& host)
      : host_(host), units_(question.by, activity, host.tallied) {
    host.tallied.totals = {activity, {}, {}, question.chosen_time};
    for (const activity::Op& op : activity.ops)
      ops_of_program_[{op.module, op.program_id}].push_back(&op);
    std::vector<std::uint32_t> unit_of_state;
    for (const activity::HostState& state : activity.host.states) {
      const std::string_view name =
          state.annotation.empty() ? CauseName(state.cause) : state.annotation;
      unit_of_state.push_back(host.tallied.Number({"idle", name}));
    }
    const steps::BudgetRows rows{units_.unit_of_site(), unit_of_state,
                                 host.tallied.record.units.size()};
    const analysis::CallFinder finder(activity, question.calls, question.chosen_time);
    for (const activity::Device& device : activity.devices) {
      if (device.has_ops() && !device.auxiliary) AddDevice(activity, device, finder, rows);
    }
  }

 private:
  // Splits a device's time like steps, with the runs as the even ones.
  static std::vector<Parts> SplitRuns(const activity::Activity& activity,
                                      const activity::Device& device,
                                      const steps::BudgetRows& rows) {
    std::vector<std::int64_t> bounds_ps;
    for (const activity::Run& run : device.runs) {
      for (const std::int64_t ps : {run.range.start_ps, run.range.end_ps})
        bounds_ps.push_back(bounds_ps.empty() ? ps : std::max(ps, bounds_ps.back()));
    }
    std::vector<Parts> split(device.runs.size());
    steps::SplitSteps(activity, {std::array{&device}, bounds_ps, rows},
                      [&](std::size_t step, std::span<const steps::Part> parts) {
                        if (step % 2 == 0) split[step / 2].assign(parts.begin(), parts.end());
                      });
    return split;
  }

  // The parts of each call add up to it: a whole run has its gaps, and any other only its own ops.
  static std::vector<Parts> SplitCalls(const activity::Activity& activity,
                                       const activity::Device& device,
                                       const analysis::CallFinder& finder,
                                       const steps::BudgetRows& rows,
                                       std::span<const analysis::DeviceCall> calls) {
    std::vector<Parts> of_runs;
    if (std::ranges::any_of(calls, &analysis::DeviceCall::whole_run))
      of_runs = SplitRuns(activity, device, rows);
    std::vector<Parts> split(calls.size());
    std::vector<std::optional<steps::BusySplitter>> splitters(ThreadCount());
    ParallelFor(calls.size(), [&](std::size_t first) {
      const activity::Run* run = calls[first].run;
      if (first > 0 && calls[first - 1].run == run) return;
      if (calls[first].whole_run) {
        split[first] = std::move(of_runs[static_cast<std::size_t>(run - device.runs.begin())]);
        return;
      }
      std::optional<steps::BusySplitter>& splitter = splitters[ThreadIndex()];
      if (!splitter) splitter.emplace(activity, rows);
      const auto ops = finder.OpsOf(device, *run);
      for (std::size_t i = first; i < calls.size() && calls[i].run == run; ++i)
        split[i] = (*splitter)(ops.at(calls[i].key));
    });
    return split;
  }

  void AddDevice(const activity::Activity& activity, const activity::Device& device,
                 const analysis::CallFinder& finder, const steps::BudgetRows& rows) {
    std::vector<analysis::DeviceCall> cut;
    const std::vector<analysis::DeviceCall> calls =
        finder.On(device, host_.tallied.record.findings, &cut);
    std::vector<Parts> split = SplitCalls(activity, device, finder, rows, calls);
    std::map<analysis::CallKey, std::vector<TimeRange>> ranges;
    for (std::size_t i = 0; i < calls.size(); ++i) {
      const analysis::DeviceCall& call = calls[i];
      if (call.ps <= 0) continue;
      CalleeOf(call.key).Add(call.number, static_cast<double>(call.ps), std::move(split[i]));
      ranges[call.key].push_back(call.run->range);
    }
    for (const analysis::DeviceCall& call : cut) {
      if (!ranges.contains(call.key)) continue;
      double& longest_ps = CalleeOf(call.key).longest_cut_ps;
      longest_ps = std::max(longest_ps, static_cast<double>(call.ps));
    }
    for (const auto& [key, own] : ranges) {
      units_.Tally(device, own, CalleeOf(key).timing,
                   [&](const activity::Site& site) { return finder.IsPartOf(site, key); });
    }
  }

  Callee& CalleeOf(const analysis::CallKey& key) {
    const auto& [name, module, id] = key;
    const auto [entry, is_new] = places_.try_emplace(key, host_.callees.size());
    if (is_new) {
      Timing timing{std::string(name), ProgramTraits(ops_of_program_[{module, id}]), id};
      if (name != module) timing.traits.insert(timing.traits.begin(), "in " + std::string(module));
      host_.callees.push_back({{std::string(name), std::string(module), id}, std::move(timing)});
    }
    return host_.callees[entry->second];
  }

  CallsOfHost& host_;
  UnitTable units_;
  std::map<analysis::CallKey, std::size_t> places_;
  std::map<std::pair<std::string_view, std::optional<std::uint64_t>>,
           std::vector<const activity::Op*>>
      ops_of_program_;
};

}  // namespace

// A call takes as long as its slowest device, so that device explains it.
void Callee::Add(std::int64_t number, double ps, Parts parts) {
  const auto [entry, is_new] = place_of_call.try_emplace(number, timing.parts.size());
  const std::size_t place = entry->second;
  if (is_new) {
    timing.numbers.push_back(number);
    timing.periods_ps.push_back(0);
    timing.parts.emplace_back();
  }
  if (ps <= timing.periods_ps[place]) return;
  timing.periods_ps[place] = ps;
  timing.parts[place] = std::move(parts);
}

// It keeps only its own units, so that comparing it takes no longer among many programs.
Timing Callee::Finish() {
  std::iota(timing.numbers.begin(), timing.numbers.end(), 0);
  if (longest_cut_ps > 0 && merge::IsSlowOutlier(longest_cut_ps, timing.periods_ps)) {
    timing.uncounted_outliers.push_back({"a call of " + timing.name + " that the capture cut",
                                         longest_cut_ps, stats::Median(timing.periods_ps)});
  }
  std::map<std::uint32_t, std::uint32_t> places;
  for (const Work& work : timing.works) places[work.unit] = 0;
  for (const Parts& parts : timing.parts) {
    for (const steps::Part& part : parts) places[part.row] = 0;
  }
  for (auto& [unit, place] : places) {
    place = static_cast<std::uint32_t>(timing.units.size());
    timing.units.push_back(unit);
  }
  for (Parts& parts : timing.parts) {
    for (steps::Part& part : parts) part.row = places[part.row];
  }
  for (Work& work : timing.works) work.unit = places[work.unit];
  return std::move(timing);
}

CallsOfHost CallsQuestion::operator()(const analysis::Capture& /*capture*/,
                                      const activity::Activity& activity,
                                      TimeRange /*time*/) const {
  CallsOfHost host;
  const CallRecorder recorder(*this, activity, host);
  return host;
}

RunRecord RecordCalls(analysis::Capture& capture, analysis::Grouping by, const Pattern& calls) {
  Tallied run;
  std::vector<Callee> callees;
  std::map<Callee::Key, std::size_t> places;
  capture.Ask(CallsQuestion{by, calls, capture.selection().time}, [&](CallsOfHost host) {
    const Tallied::Renumbering numbers = run.Add(std::move(host.tallied));
    for (Callee& own : host.callees) {
      const auto [entry, is_new] = places.try_emplace(own.key, callees.size());
      if (is_new)
        callees.push_back({own.key, {own.timing.name, own.timing.traits, own.timing.program_id}});
      Callee& callee = callees[entry->second];
      for (std::size_t i = 0; i < own.timing.parts.size(); ++i) {
        Parts& parts = own.timing.parts[i];
        for (steps::Part& part : parts) part.row = numbers.UnitOf(part.row);
        if (!numbers.same()) std::ranges::sort(parts, {}, &steps::Part::row);
        callee.Add(own.timing.numbers[i], own.timing.periods_ps[i], std::move(parts));
      }
      numbers.AddWorks(own.timing, callee.timing);
      callee.longest_cut_ps = std::max(callee.longest_cut_ps, own.longest_cut_ps);
    }
  });
  RunRecord record = run.Finish(capture.findings());
  for (Callee& callee : callees) record.timings.push_back(callee.Finish());
  if (callees.empty()) {
    record.findings.Fail(FindingCode::kMissingCalls,
                         "--calls matches no function or scope; `xplainer ops --by module` and "
                         "`--by scope` list them");
  }
  return record;
}

}  // namespace xplainer::diff
