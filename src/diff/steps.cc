#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "analysis/job_steps.h"
#include "base/parallel.h"
#include "base/strings.h"
#include "diff/questions.h"
#include "diff/record.h"
#include "diff/units.h"
#include "merge/counted_steps.h"

namespace xplainer::diff {
namespace {

// Partial steps at either end are usual. One in the middle, or a jump in the numbers, is a loss.
void ReportMissingSteps(BigVector<analysis::JobStep> steps, Findings& findings) {
  std::erase_if(steps, [](const analysis::JobStep& step) { return step.aside; });
  const auto whole = [](const analysis::JobStep& step) { return !step.partial; };
  const auto first = std::ranges::find_if(steps, whole);
  const auto end = std::find_if(steps.rbegin(), steps.rend(), whole).base();
  if (first >= end) return;
  Sum stride = kMaxPs;
  for (auto step = first + 1; step != end; ++step) {
    if (step->number > step[-1].number)
      stride = std::min(stride, Sum{step->number} - step[-1].number);
  }
  std::vector<std::string> places;
  for (auto step = first + 1; step != end; ++step) {
    if (step->partial) places.push_back(fmt::format("in step {}", step->number));
    if (Sum{step->number} - step[-1].number >= 2 * stride) {
      places.push_back(fmt::format("before step {}", step->number));
    }
  }
  if (!places.empty())
    findings.Fail(FindingCode::kMissingSteps, "the capture has a hole " + Listed(places));
}

std::vector<UncountedOutlier> UncountedOutliersOf(const analysis::JobSteps& job) {
  // A profiler that has just started slows its first steps too, but seldom to twice their time.
  constexpr double kMostProfilerSlowdown = 2;
  const auto first_counted = std::ranges::find_if(job.steps, &analysis::JobStep::counted);
  std::vector<UncountedOutlier> outliers;
  for (const auto& [step, usual_ps] : merge::SlowUncountedSteps(job)) {
    const auto ps = static_cast<double>(step->duration_ps);
    const bool leads = step < &*first_counted;
    const bool explained =
        step->warm_up ? merge::IsAtJobsStart(*step) || ps < kMostProfilerSlowdown * usual_ps
                      : leads && step->first_compile;
    outliers.push_back({fmt::format("step {}", step->number), ps, usual_ps, leads, explained});
  }
  return outliers;
}

}  // namespace

StepsOfHost StepWorkQuestion::operator()(const analysis::Capture& capture,
                                         const activity::Activity& activity, TimeRange time) const {
  StepsOfHost host;
  std::optional<UnitTable> units;
  steps::HostSteps steps;
  InParallel([&] { units.emplace(by, activity, host.tallied); },
             [&] { steps = capture.StepsOf(activity); });
  const std::vector<std::size_t> counted = merge::CountedOnHost(steps, time);
  std::vector<std::string_view> names(host.tallied.record.units.size());
  const auto row_of = [&](std::uint32_t number) {
    const activity::Site& site = activity.sites[number];
    const std::uint32_t unit = units->unit_of_site()[number];
    if (names[unit].empty()) names[unit] = GroupOf(by, activity.ops[site.op], site).name;
    return analysis::BudgetRow{.name = names[unit], .program_id = unit};
  };
  const auto tally = [&] {
    for (const steps::DeviceSteps& device : steps.devices) {
      std::vector<TimeRange> ranges;
      ranges.reserve(counted.size());
      for (const std::size_t k : counted)
        ranges.push_back({device.bounds_ps[k], device.bounds_ps[k + 1]});
      units->Tally(*device.device, ranges, host.timing);
    }
  };
  InParallel([&] { host.result = MeasureHost(capture, activity, steps, {time, row_of}); },
             [&] { host.tallied.totals = {activity, steps, counted, time}; }, tally);
  host.timing.name = steps.name;
  if (!steps.steps.empty()) host.tallied.record.settings["step_marker"].emplace(steps.name);
  return host;
}

RunRecord RecordSteps(analysis::Capture& capture, analysis::Grouping by) {
  Tallied run;
  Timing timing;
  merge::JobMerge merge(capture.findings());
  // By unit, the name of its row on the first host that has one.
  std::vector<std::string> names;
  capture.Ask(StepWorkQuestion{by}, [&](StepsOfHost host) {
    const Tallied::Renumbering numbers = run.Add(std::move(host.tallied));
    if (timing.name.empty()) timing.name = host.timing.name;
    numbers.AddWorks(host.timing, timing);
    if (host.result.place.hosts > 1) {
      names.resize(run.record.units.size());
      host.result.rows.Rename([&](analysis::BudgetRow& row) {
        if (!row.program_id) return;
        row.program_id = numbers.UnitOf(static_cast<std::uint32_t>(*row.program_id));
        if (names[*row.program_id].empty()) names[*row.program_id] = row.name;
        row.name = names[*row.program_id];
      });
    }
    merge.Add(std::move(host.result));
  });
  analysis::JobSteps job = merge.Finish();

  std::vector<std::uint32_t> unit_of_row;
  unit_of_row.reserve(job.rows.size());
  for (const analysis::BudgetRow& row : job.rows) {
    unit_of_row.push_back(row.program_id ? static_cast<std::uint32_t>(*row.program_id)
                                         : run.Number({row.kind, row.name}));
  }
  for (analysis::JobStep& step : job.steps) {
    if (!step.counted || *step.period_ps <= 0) continue;
    timing.periods_ps.push_back(static_cast<double>(*step.period_ps));
    timing.numbers.push_back(step.number);
    if (step.generates) timing.by_kind_ps[step.kind].push_back(timing.periods_ps.back());
    const std::span<steps::Part> parts = job.parts[step.parts];
    for (steps::Part& part : parts) part.row = unit_of_row[part.row];
    timing.parts.emplace_back(parts.begin(), parts.end());
  }
  timing.tracing_cost_ps = job.tracing_cost_ps;
  timing.uncounted_outliers = UncountedOutliersOf(job);
  RunRecord record = run.Finish(capture.findings());
  timing.units.resize(record.units.size());
  std::iota(timing.units.begin(), timing.units.end(), 0);
  record.settings["counted_steps"].insert(std::to_string(timing.periods_ps.size()));

  ReportMissingSteps(std::move(job.steps), record.findings);
  if (timing.periods_ps.empty() || record.findings.Has(FindingCode::kNoSteps)) {
    record.findings.Fail(FindingCode::kMissingSteps,
                         "a host has no whole step; --calls compares calls instead");
  }
  if (!timing.periods_ps.empty()) record.timings.push_back(std::move(timing));
  return record;
}

}  // namespace xplainer::diff
