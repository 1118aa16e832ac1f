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

void AddHost(merge::HostResult result, steps::HostSteps& steps, merge::JobMerge& job) {
  const std::int64_t shift = job.Add(std::move(result));
  if (shift == 0) return;
  for (steps::Step& step : steps.steps) step.number = ClampInstant(Sum{step.number} + shift);
}

steps::HostSteps StepCollector::Add(const activity::Activity& activity, RowOf row_of,
                                    std::span<const Arithmetic> per_execution) {
  steps::HostSteps host = capture_.StepsOf(activity);
  AddHost(MeasureHost(capture_, activity, host,
                      {capture_.selection().time, std::move(row_of), per_execution}),
          host, job_);
  return host;
}

std::shared_ptr<const JobSteps> ReadJobSteps(Capture& capture, Grouping by) {
  if (const auto kept = capture.Recall<KeptSteps>("steps"); kept && by == Grouping::kScope) {
    capture.findings().Add(kept->findings);
    return kept->job;
  }
  merge::JobMerge merge(capture.findings());
  capture.MapHosts(
      activity::Detail::kTimeline, Capture::Clipping::kWhole,
      [&](const activity::Activity& activity, TimeRange time) {
        return MeasureHost(capture, activity, capture.StepsOf(activity),
                           {time, RowsBy(by, activity)});
      },
      [&](const activity::Activity&, merge::HostResult host) { merge.Add(std::move(host)); });
  auto job = std::make_shared<const JobSteps>(merge.Finish());
  if (by == Grouping::kScope) KeepStepsByScope(capture, job);
  return job;
}

void KeepStepsByScope(const Capture& capture, std::shared_ptr<const JobSteps> job) {
  capture.Keep("steps", std::make_shared<const KeptSteps>(
                            KeptSteps{std::move(job), capture.findings().list()}));
}

void ChooseSteps(std::int64_t first, std::int64_t last, Capture& capture) {
  StepCollector collector(capture);
  std::map<std::string, TimeRange, std::less<>> times;
  std::optional<std::pair<std::int64_t, std::int64_t>> numbers;
  const auto add_host = [&](const activity::Activity& activity) {
    const steps::HostSteps host = collector.Add(activity);
    TimeRange time = kNoTime;
    for (std::size_t k = 0; k < host.steps.size(); ++k) {
      const std::int64_t number = host.steps[k].number;
      if (host.steps[k].aside) continue;
      if (number >= first && number <= last) {
        time.Include(host.RangeOf(k));
      } else if (time != kNoTime) {
        break;  // The numbers may start over, with another epoch.
      }
    }
    if (time != kNoTime) times[activity.host_name] = Shifted(time, -activity.device_shift_ps);
    if (!numbers && !host.steps.empty())
      numbers = {host.steps.front().number, host.steps.back().number};
  };
  capture.ForEachHost(activity::Detail::kTimeline, add_host, Capture::Clipping::kWhole);
  if (times.empty()) {
    throw UsageError(!numbers
                         ? "--step needs steps, and this profile has none; use --from and --to"
                         : fmt::format("there is no such step; this profile's run from {} to {}",
                                       numbers->first, numbers->second));
  }
  capture.ChooseSteps(std::move(times));
}

}  // namespace xplainer::analysis
