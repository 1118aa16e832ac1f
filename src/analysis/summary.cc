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

Report Summarise(Capture& capture, const GivenWork& given, std::optional<std::size_t> rows_shown) {
  using namespace column;
  DeviceCollector devices;
  OpTotals totals{.ops = OpCollector(OpsQuestion{.most_rows = rows_shown})};
  Advisor advisor(capture, given);
  std::int64_t device_count = 0;
  std::int64_t events = 0;
  std::set<std::string> chips;
  TimeRange events_range = kNoTime;
  capture.Ask(SummaryQuestion{given, {rows_shown}}, [&](HostSummary host) {
    devices.Add(host.advice.result.place.name, host.devices);
    InParallel([&] { advisor.Add(std::move(host.advice)); },
               [&] { totals.Add(std::move(host.totals)); });
    device_count += host.devices_at_work;
    chips.merge(host.chips);
    events += host.events;
    events_range.Include(host.events_range);
  });
  if (!capture.selection().time.unbounded())
    capture.Ask(OpTotalsQuestion{rows_shown}, [&](OpTotals host) { totals.Add(std::move(host)); });
  auto [job, advice, facts, outline, headroom, efficiency, whole_run, settings] = advisor.Finish();

  Table summary("summary", {Integer("hosts"), Integer("devices"), Integer("events"), Ps("span_ps"),
                            Integer("steps"), Text("chip")});
  summary.AddRow({capture.job().hosts().size(), device_count, events,
                  events_range == kNoTime ? Cell() : Cell(events_range.duration_ps()),
                  job->steps.size(), TextOrNull(Listed({chips.begin(), chips.end()}))});
  const Pattern& match = capture.selection().match;
  std::optional<Table> budget;
  std::optional<Table> step_time;
  std::optional<Table> kinds;
  const JobSteps& steps = *job;
  const JobSteps none;
  InParallel([&] { budget = BudgetTable(rows_shown ? none : steps, match); },
             [&] { step_time = StepTimeTable(steps); }, [&] { kinds = KindsTable(steps); });
  job.reset();
  Table by_scope = totals.scopes.Finish("scopes", match, capture.findings());
  Table by_op = totals.ops.Finish("ops", match, capture.findings());
  KeepOpsTable(capture, by_op);
  return capture.Finish(std::move(summary), devices.Finish(), *std::move(step_time),
                        *std::move(budget), std::move(advice), std::move(by_scope),
                        std::move(by_op), *std::move(kinds), std::move(facts), std::move(outline),
                        std::move(headroom), std::move(efficiency), std::move(whole_run),
                        std::move(settings));
}

}  // namespace

void OpTotals::Add(OpTotals host) {
  scopes.Add(std::move(host.scopes));
  ops.Add(std::move(host.ops));
}

OpTotals OpTotalsQuestion::operator()(const Capture& capture, const activity::Activity& activity,
                                      TimeRange /*time*/) const {
  OpTotals totals{.ops = OpCollector(OpsQuestion{.most_rows = rows_shown})};
  InParallel(
      [&] {
        if (!rows_shown) totals.scopes.Add(activity);
      },
      [&] { totals.ops.AddHost(capture, activity); });
  return totals;
}

HostSummary SummaryQuestion::operator()(const Capture& capture, const activity::Activity& activity,
                                        TimeRange time) const {
  HostSummary host{.events = activity.events, .events_range = activity.events_range};
  InParallel([&] { host.advice = AdviceQuestion{given}(capture, activity, time); },
             [&] { host.devices = MeasureDevices(activity, capture.selection(), time); },
             [&] {
               if (time.unbounded()) host.totals = totals(capture, activity, time);
             });
  for (const activity::Device& device : activity.devices) {
    if (!device.has_ops()) continue;
    host.devices_at_work += time.Overlaps(device.window) ? 1 : 0;
    if (!device.chip.name.empty()) host.chips.insert(device.chip.name);
  }
  return host;
}

Report Summary(Capture& capture, const GivenWork& given, std::optional<std::size_t> rows_shown) {
  if (given.any() || rows_shown) return Summarise(capture, given, rows_shown);
  if (const auto kept = capture.Recall<Report>("summary")) return *kept;
  Report report = Summarise(capture, given, std::nullopt);
  if (capture.remembers()) capture.Keep("summary", std::make_shared<const Report>(report));
  return report;
}

}  // namespace xplainer::analysis
