#include "analysis/job_steps.h"

#include <fmt/format.h>

#include <utility>

#include "xplainer/error.h"

namespace xplainer::analysis {
namespace {

struct KeptSteps {
  std::shared_ptr<const JobSteps> job;
  std::vector<Finding> findings;
};

}  // namespace

RowOf RowsBy(Grouping by, const activity::Activity& activity) {
  return [by, &activity](std::uint32_t number) {
    const activity::Site& site = activity.sites[number];
    const Group group = GroupOf(by, activity.ops[site.op], site);
    return BudgetRow{group.name, {}, group.module, group.program_id};
  };
}

merge::HostResult MeasureHost(const Capture& capture, const activity::Activity& activity,
                              const steps::HostSteps& steps, const merge::HostQuestion& question) {
  if (capture.selection().step_marker.given() && steps.source != activity::MarkerSource::kChosen) {
    throw UsageError(
        fmt::format("--step-marker matches no host event of {}; `xplainer events` lists them",
                    activity.host_name));
  }
  return merge::MeasureHost(activity, steps, capture.PlaceOf(activity), question);
}

merge::HostResult StepsQuestion::operator()(const Capture& capture,
                                            const activity::Activity& activity,
                                            TimeRange time) const {
  return MeasureHost(capture, activity, capture.StepsOf(activity),
                     {time, by ? RowsBy(*by, activity) : nullptr});
}

steps::HostSteps StepCollector::Add(const activity::Activity& activity, RowOf row_of,
                                    std::span<const Arithmetic> per_execution) {
  steps::HostSteps host = capture_.StepsOf(activity);
  const std::int64_t shift = job_.Add(MeasureHost(
      capture_, activity, host, {capture_.selection().time, std::move(row_of), per_execution}));
  for (steps::Step& step : host.steps) step.number = ClampInstant(Sum{step.number} + shift);
  return host;
}

std::shared_ptr<const JobSteps> ReadJobSteps(Capture& capture, Grouping by) {
  if (const auto kept = capture.Recall<KeptSteps>("steps"); kept && by == Grouping::kScope) {
    capture.findings().Add(kept->findings);
    return kept->job;
  }
  merge::JobMerge merge(capture.findings());
  capture.Ask(StepsQuestion{by}, [&](merge::HostResult host) { merge.Add(std::move(host)); });
  auto job = std::make_shared<const JobSteps>(merge.Finish());
  if (by == Grouping::kScope) KeepStepsByScope(capture, job);
  return job;
}

void KeepStepsByScope(const Capture& capture, std::shared_ptr<const JobSteps> job) {
  capture.Keep("steps", std::make_shared<const KeptSteps>(
                            KeptSteps{std::move(job), capture.findings().list()}));
}

void ChooseSteps(std::int64_t first, std::int64_t last, Capture& capture) {
  merge::JobMerge merge(capture.findings());
  std::map<std::string, TimeRange, std::less<>> times;
  std::optional<std::pair<std::int64_t, std::int64_t>> numbers;
  capture.Ask(StepsQuestion(), [&](merge::HostResult host) {
    const std::string name = host.place.name;
    const std::int64_t device_shift_ps = host.device_shift_ps;
    BigVector<merge::HostStep> steps = host.steps;
    const std::int64_t shift = merge.Add(std::move(host));
    for (merge::HostStep& step : steps) step.number = ClampInstant(Sum{step.number} + shift);
    TimeRange time = kNoTime;
    for (const merge::HostStep& step : steps) {
      if (step.aside) continue;
      if (step.number >= first && step.number <= last) {
        time.Include(step.range);
      } else if (time != kNoTime) {
        break;  // The numbers may start over, with another epoch.
      }
    }
    if (time != kNoTime) times[name] = Shifted(time, -device_shift_ps);
    if (!numbers && !steps.empty()) numbers = {steps.front().number, steps.back().number};
  });
  if (times.empty()) {
    throw UsageError(!numbers
                         ? "--step needs steps, and this profile has none; use --from and --to"
                         : fmt::format("there is no such step; this profile's run from {} to {}",
                                       numbers->first, numbers->second));
  }
  capture.ChooseSteps(std::move(times));
}

}  // namespace xplainer::analysis
