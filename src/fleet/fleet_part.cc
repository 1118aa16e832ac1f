#include "fleet/fleet_part.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "analysis/job_steps.h"
#include "analysis/ops.h"
#include "merge/counted_steps.h"
#include "stats/estimate.h"
#include "table/columns.h"

namespace xplainer::analysis {
namespace {

using namespace column;

// The mean device's own work in each counted step.
std::vector<double> OwnTimesPs(const merge::HostResult& host,
                               std::span<const std::size_t> counted) {
  std::vector<double> times_ps(host.work.empty() ? 0 : counted.size());
  for (const merge::RankWork& work : host.work) {
    for (std::size_t i = 0; i < times_ps.size(); ++i)
      times_ps[i] += work.by_step_ps[counted[i]] / static_cast<double>(host.work.size());
  }
  return times_ps;
}

std::pair<Cell, Cell> MeanAndVariance(const std::vector<double>& steps) {
  if (steps.empty()) return {};
  const stats::Estimate estimate = stats::OfSteps(steps);
  return {estimate.mean, estimate.variance};
}

class PartCollector {
 public:
  PartCollector(Capture& capture, Grouping by, const std::vector<std::string>& choices)
      : capture_(capture), by_(by), choices_(choices), ops_(by) {}

  void AddOps(const activity::Activity& activity) {
    if (IsChosen(OwnNameOf(activity))) ops_.Add(activity);
  }

  void AddSteps(const activity::Activity& activity) {
    const profile::HostName& name = OwnNameOf(activity);
    if (!IsChosen(name)) return;
    const steps::HostSteps steps = capture_.StepsOf(activity);
    const TimeRange time = capture_.selection().time;
    const std::vector<std::size_t> counted = merge::CountedOnHost(steps, time);
    merge::HostResult host =
        MeasureHost(capture_, activity, steps,
                    {time, RowsBy(by_, activity), {}, merge::HostQuestion::Work::kAlways, counted});
    const std::vector<double> own_times_ps = OwnTimesPs(host, counted);
    merge::JobMerge alone(capture_.findings());
    alone.Add(std::move(host));
    const JobSteps job = alone.Finish();
    const std::vector<double> budget = job.BudgetPs();
    for (std::size_t i = 0; i < budget.size(); ++i) {
      const BudgetRow& row = job.rows[i];
      if (budget[i] > 0)
        budgets_.AddRow({hosts_.rows(), row.name, row.kind, row.module, IdText(row.program_id),
                         budget[i], static_cast<int>(row.cause)});
    }
    const std::vector<double> periods = job.CountedPeriodsPs();
    const auto [step_ps, step_variance] = MeanAndVariance(periods);
    const auto [own_ps, own_variance] = MeanAndVariance(own_times_ps);
    hosts_.AddRow({name.name, name.file_stem,
                   std::ranges::count_if(activity.devices, &activity::Device::has_ops),
                   periods.size(), step_ps, step_variance, own_ps, own_variance});
  }

  Report Finish() {
    return capture_.Finish(std::move(hosts_), std::move(budgets_),
                           ops_.Finish("ops", Pattern(), capture_.findings()));
  }

 private:
  const profile::HostName& OwnNameOf(const activity::Activity& activity) const {
    return std::ranges::find(capture_.job().hosts(), activity.host_name, &profile::Job::Host::name)
        ->own_name;
  }

  bool IsChosen(const profile::HostName& host) const {
    const std::string longest = host.file_stem ? host.name + "/" + *host.file_stem : host.name;
    return choices_.empty() || std::ranges::any_of(choices_, [&](const std::string& choice) {
             return profile::ChoosesHost(choice, host.name) ||
                    profile::ChoosesHost(choice, longest);
           });
  }

  Capture& capture_;
  Grouping by_;
  const std::vector<std::string>& choices_;
  OpCollector ops_;
  Table hosts_{"hosts",
               {Text("name"), Text("file_stem"), Integer("devices"), Integer("steps"),
                Real("step_ps"), Real("step_variance"), Real("own_ps"), Real("own_variance")}};
  Table budgets_{"budgets",
                 {Integer("host"), Text("name"), Text("kind"), Text("module"), Text("program_id"),
                  Real("per_step_ps"), Integer("cause")}};
};

}  // namespace

Report FleetPart(Capture& capture, Grouping by, const std::vector<std::string>& hosts) {
  PartCollector part(capture, by, hosts);
  // Steps are found among whole ops, so a time filter costs a second pass.
  const bool one_pass = capture.selection().time.unbounded();
  capture.ForEachHost(
      activity::Detail::kTimeline,
      [&](const activity::Activity& activity) {
        part.AddSteps(activity);
        if (one_pass) part.AddOps(activity);
      },
      Clipping::kWhole);
  if (!one_pass) {
    capture.ForEachHost(activity::Detail::kTotals,
                        [&](const activity::Activity& activity) { part.AddOps(activity); });
  }
  return part.Finish();
}

}  // namespace xplainer::analysis
