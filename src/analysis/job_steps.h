#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>

#include "analysis/capture.h"
#include "analysis/grouping.h"
#include "merge/job_merge.h"

namespace xplainer::analysis {

using merge::Arithmetic;
using merge::BudgetRow;
using merge::JobStep;
using merge::JobSteps;
using merge::Part;
using merge::Parts;

using RowOf = decltype(merge::HostQuestion::row_of);

RowOf RowsBy(Grouping by, const activity::Activity& activity);

// For a host that is being mapped. Throws UsageError if it lacks the marker that the user chose.
merge::HostResult MeasureHost(const Capture& capture, const activity::Activity& activity,
                              const steps::HostSteps& steps, const merge::HostQuestion& question);

struct StepsQuestion {
  static constexpr activity::Detail kDetail = activity::Detail::kTimeline;
  static constexpr Clipping kClipping = Clipping::kWhole;
  // Without it, steps have no budget.
  std::optional<Grouping> by;

  merge::HostResult operator()(const Capture& capture, const activity::Activity& activity,
                               TimeRange time) const;
};

// For a question that measures each host as it folds it.
class StepCollector {
 public:
  explicit StepCollector(Capture& capture) : capture_(capture), job_(capture.findings()) {}

  // Gives the host's own steps, with the job's numbers. The rest is as in merge::HostQuestion.
  steps::HostSteps Add(const activity::Activity& activity, RowOf row_of = nullptr,
                       std::span<const Arithmetic> per_execution = {});
  JobSteps Finish() { return job_.Finish(); }

 private:
  Capture& capture_;
  merge::JobMerge job_;
};

// Reads the capture for its steps alone, unless it has kept them.
std::shared_ptr<const JobSteps> ReadJobSteps(Capture& capture, Grouping by);
// For steps whose budget is by scope, before anything else has raised findings.
void KeepStepsByScope(const Capture& capture, std::shared_ptr<const JobSteps> job);

// Narrows the capture to the steps from `first` to `last`. Throws UsageError if it has none of
// them.
void ChooseSteps(std::int64_t first, std::int64_t last, Capture& capture);

}  // namespace xplainer::analysis
