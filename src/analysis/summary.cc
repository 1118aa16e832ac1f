#include "analysis/summary.h"

#include <algorithm>

#include "analysis/advice.h"
#include "analysis/devices.h"
#include "analysis/ops.h"
#include "analysis/steps.h"
#include "base/parallel.h"
#include "base/strings.h"
#include "table/columns.h"

namespace xplainer::analysis {

namespace {

Report Summarise(Capture& capture) {
  using namespace column;
  DeviceCollector devices(capture);
  OpCollector scopes(Grouping::kScope);
  OpCollector ops(Grouping::kOp);
  Advisor advisor(capture);
  // Steps and gaps are found among whole ops, so a time filter costs a second pass.
  const bool one_pass = capture.selection().time.unbounded();
  const auto add_ops = [&](const activity::Activity& activity) {
    InParallel([&] { scopes.Add(activity); }, [&] { ops.Add(activity); });
  };
  std::int64_t device_count = 0;
  std::int64_t events = 0;
  std::set<std::string> chips;
  TimeRange events_range = kNoTime;
  const auto add_host = [&](const activity::Activity& activity) {
    InParallel([&] { advisor.Add(activity); }, [&] { devices.Add(activity); },
               [&] {
                 if (one_pass) add_ops(activity);
               });
    device_count += std::ranges::count_if(activity.devices, [&](const activity::Device& device) {
      return device.has_ops() && capture.selection().time.Overlaps(device.window);
    });
    for (const activity::Device& device : activity.devices) {
      if (device.has_ops() && !device.chip.name.empty()) chips.insert(device.chip.name);
    }
    events += activity.events;
    events_range.Include(activity.events_range);
  };
  capture.ForEachHost(activity::Detail::kTimeline, add_host, Capture::Clipping::kWhole);
  if (!one_pass) capture.ForEachHost(activity::Detail::kTotals, add_ops);
  auto [job, advice] = advisor.Finish();

  Table summary("summary", {Integer("hosts"), Integer("devices"), Integer("events"), Ps("span_ps"),
                            Integer("steps"), Text("chip")});
  summary.AddRow({capture.job().hosts().size(), device_count, events,
                  events_range == kNoTime ? Cell() : Cell(events_range.duration_ps()),
                  job->steps.size(), TextOrNull(Listed({chips.begin(), chips.end()}))});
  const Pattern& match = capture.selection().match;
  Table budget = BudgetTable(*job, match);
  Table step_time = StepTimeTable(*job);
  Table kinds = KindsTable(*job);
  job.reset();
  Table by_scope = scopes.Finish("scopes", match, capture.findings());
  Table by_op = ops.Finish("ops", match, capture.findings());
  KeepOpsTable(capture, by_op);
  return capture.Finish(std::move(summary), devices.Finish(), std::move(step_time),
                        std::move(budget), std::move(advice), std::move(by_scope), std::move(by_op),
                        std::move(kinds));
}

}  // namespace

Report Summary(Capture& capture) {
  if (const auto kept = capture.Recall<Report>("summary")) return *kept;
  Report report = Summarise(capture);
  if (capture.remembers()) capture.Keep("summary", std::make_shared<const Report>(report));
  return report;
}

}  // namespace xplainer::analysis
