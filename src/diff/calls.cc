#include "analysis/programs/calls.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "base/parallel.h"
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

// The calls of one program, or of one scope in it, on every device so far.
struct Callee {
  Timing timing;
  HashMap<std::int64_t, std::size_t> place_of_call;
  double longest_cut_ps = 0;

  // A call takes as long as its slowest device, so that device explains it.
  void Add(const analysis::DeviceCall& call, Parts parts) {
    const auto [entry, is_new] = place_of_call.try_emplace(call.number, timing.parts.size());
    const std::size_t place = entry->second;
    if (is_new) {
      timing.numbers.push_back(static_cast<std::int64_t>(place));
      timing.periods_ps.push_back(0);
      timing.parts.emplace_back();
    }
    if (static_cast<double>(call.ps) <= timing.periods_ps[place]) return;
    timing.periods_ps[place] = static_cast<double>(call.ps);
    timing.parts[place] = std::move(parts);
  }

  // It keeps only its own units, so that comparing it takes no longer among many programs.
  Timing Finish() {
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
};

class CallRecorder {
 public:
  CallRecorder(analysis::Grouping by, const Pattern& pattern, TimeRange time)
      : units_(by, record_), pattern_(pattern), time_(time) {}

  void AddHost(const activity::Activity& activity) {
    NoteSettings(activity, record_);
    totals_.Add(activity, {}, {}, time_);
    ops_of_program_.clear();
    for (const activity::Op& op : activity.ops)
      ops_of_program_[{op.module, op.program_id}].push_back(&op);
    const std::vector<std::uint32_t>& unit_of_site = units_.StartHost(activity);
    std::vector<std::uint32_t> unit_of_state;
    for (const activity::HostState& state : activity.host.states) {
      const std::string_view name =
          state.annotation.empty() ? CauseName(state.cause) : state.annotation;
      unit_of_state.push_back(units_.Number({"idle", name}));
    }
    const steps::BudgetRows rows{unit_of_site, unit_of_state, record_.units.size()};
    const analysis::CallFinder finder(activity, pattern_, time_);
    for (const activity::Device& device : activity.devices) {
      if (!device.has_ops() || device.auxiliary) continue;
      ++devices_;
      AddDevice(activity, device, finder, rows);
    }
  }

  RunRecord Finish(const Findings& findings) {
    for (Callee& callee : callees_) record_.timings.push_back(callee.Finish());
    record_.totals = totals_.Finish();
    record_.devices = devices_;
    record_.settings["devices"].insert(std::to_string(devices_));
    NoteFindings(findings, record_);
    if (callees_.empty()) {
      record_.findings.Fail(FindingCode::kMissingCalls,
                            "--calls matches no function or scope; `xplainer ops --by module` and "
                            "`--by scope` list them");
    }
    return std::move(record_);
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
    const std::vector<analysis::DeviceCall> calls = finder.On(device, record_.findings, &cut);
    std::vector<Parts> split = SplitCalls(activity, device, finder, rows, calls);
    std::map<analysis::CallKey, std::vector<TimeRange>> ranges;
    for (std::size_t i = 0; i < calls.size(); ++i) {
      const analysis::DeviceCall& call = calls[i];
      if (call.ps <= 0) continue;
      CalleeOf(call.key).Add(call, std::move(split[i]));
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
    const auto [entry, is_new] =
        places_.try_emplace({std::string(name), std::string(module), id}, callees_.size());
    if (is_new) {
      Timing timing{std::string(name), ProgramTraits(ops_of_program_[{module, id}]), id};
      if (name != module) timing.traits.insert(timing.traits.begin(), "in " + std::string(module));
      callees_.push_back({std::move(timing)});
    }
    return callees_[entry->second];
  }

  RunRecord record_;
  UnitTable units_;
  const Pattern& pattern_;
  TimeRange time_;
  TotalsCollector totals_;
  std::vector<Callee> callees_;  // In the order of their first calls.
  std::map<std::tuple<std::string, std::string, std::optional<std::uint64_t>>, std::size_t> places_;
  std::size_t devices_ = 0;
  // For the current host.
  std::map<std::pair<std::string_view, std::optional<std::uint64_t>>,
           std::vector<const activity::Op*>>
      ops_of_program_;
};

}  // namespace

RunRecord RecordCalls(analysis::Capture& capture, analysis::Grouping by, const Pattern& calls) {
  CallRecorder recorder(by, calls, capture.selection().time);
  capture.ForEachHost(
      activity::Detail::kTimeline,
      [&](const activity::Activity& activity) { recorder.AddHost(activity); },
      analysis::Capture::Clipping::kWhole);
  return recorder.Finish(capture.findings());
}

}  // namespace xplainer::diff
