#include "fleet/fleet.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>
#include <utility>

#include "analysis/steps.h"
#include "base/strings.h"
#include "merge/counted_steps.h"
#include "table/columns.h"
#include "xplainer/error.h"

namespace xplainer::analysis {
namespace {

using namespace column;

// A host stands out by this share of the usual step, if that is more than noise.
constexpr double kStandingOutShare = 0.05;

struct Standing {
  bool slow = false;
  bool stands_out = false;
  double excess_ps = NAN;
};

std::optional<stats::Estimate> EstimateIn(const Table& hosts, std::size_t row,
                                          const std::string& name) {
  const Cell mean = hosts.at(row, name + "_ps");
  const Cell variance = hosts.at(row, name + "_variance");
  if (mean.null()) return std::nullopt;
  return stats::Estimate{mean.real(),
                         variance.null() ? std::nullopt : std::optional(variance.real())};
}

std::optional<std::int64_t> PsOfKind(const JobSteps& job, const JobStep& step,
                                     std::string_view kind) {
  if (step.parts.count == 0) return std::nullopt;
  double ps = 0;
  for (const Part& part : job.parts[step.parts])
    ps += job.rows[part.row].kind == kind ? part.ps : 0;
  return RoundedPs(ps);
}

}  // namespace

void Fleet::Add(const std::string& file, const Report& part) {
  const Table& hosts = part.table("hosts");
  if (hosts.rows() == 0) return;
  const auto error = std::ranges::find(part.findings, Severity::kError, &Finding::severity);
  const std::size_t first_host = hosts_.size();
  for (std::size_t row = 0; row < hosts.rows(); ++row) {
    const Cell stem = hosts.at(row, "file_stem");
    names_.push_back({std::string(hosts.at(row, "name").text()),
                      stem.null() ? std::nullopt : std::optional<std::string>(stem.text())});
    hosts_.push_back({file, hosts.at(row, "devices").integer(), hosts.at(row, "steps").integer(),
                      EstimateIn(hosts, row, "step"), EstimateIn(hosts, row, "own"),
                      error == part.findings.end() ? "" : error->code});
    const bool has_budget = hosts_.back().own_ps.has_value();
    budgets_.steps.push_back({.counted = has_budget, .devices = hosts_.back().devices});
  }
  AddBudgets(part.table("budgets"), first_host);
  ops_.Add(part.table("ops"));
  AddFindings(file, part.findings);
}

void Fleet::AddBudgets(const Table& budgets, std::size_t first_host) {
  std::vector<Parts> by_host(hosts_.size() - first_host);
  for (std::size_t i = 0; i < budgets.rows(); ++i) {
    const auto text = [&](std::string_view column) { return budgets.at(i, column).text(); };
    const std::uint32_t row = budgets_.rows.Number(
        {text("name"), text("kind"), text("module"), ParseNumber<std::uint64_t>(text("program_id")),
         static_cast<activity::Cause>(budgets.at(i, "cause").integer())});
    by_host.at(static_cast<std::size_t>(budgets.at(i, "host").integer()))
        .push_back({row, budgets.at(i, "per_step_ps").real()});
  }
  for (std::size_t i = 0; i < by_host.size(); ++i) {
    std::ranges::sort(by_host[i], {}, &Part::row);
    budgets_.parts.Add(by_host[i], budgets_.steps[first_host + i].parts);
  }
}

void Fleet::AddFindings(const std::string& file, const std::vector<Finding>& findings) {
  std::set<std::string_view> codes;
  for (const Finding& finding : findings) {
    file_findings_.AddRow({file, finding.code, SeverityName(finding.severity), finding.message});
    Raised& raised = raised_.try_emplace(finding.code, Raised{finding, file}).first->second;
    if (finding.severity > raised.first.severity) raised = {finding, file, raised.files};
    raised.files += codes.insert(finding.code).second ? 1 : 0;
  }
}

void Fleet::AddUnreadable(std::string message) { unreadable_.push_back(std::move(message)); }

Table Fleet::HostsTable() {
  const auto norm_of = [&](auto figure) {
    std::vector<std::optional<stats::Estimate>> figures(hosts_.size());
    std::ranges::transform(hosts_, figures.begin(), figure);
    return merge::Norm(figures);
  };
  const merge::Norm step = norm_of(&Host::step_ps);
  const merge::Norm own = norm_of(&Host::own_ps);
  std::vector<std::int64_t> devices(hosts_.size());
  std::ranges::transform(hosts_, devices.begin(), &Host::devices);
  std::ranges::sort(devices);
  const std::int64_t usual_devices = devices[devices.size() / 2];

  std::vector<Standing> standings;
  for (const Host& host : hosts_) {
    const double least_ps = kStandingOutShare * step.usual_ps();
    const bool slow =
        step.IsPassedBy(host.step_ps, least_ps) || own.IsPassedBy(host.own_ps, least_ps);
    budgets_.steps[standings.size()].outlier = slow;
    standings.push_back({slow, slow || host.devices < usual_devices || !host.missing_data.empty(),
                         std::fmax(step.ExcessPs(host.step_ps), own.ExcessPs(host.own_ps))});
  }
  std::vector<std::size_t> order(hosts_.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](std::size_t i) {
    return std::pair(standings[i].stands_out, std::fmax(standings[i].excess_ps, -HUGE_VAL));
  });

  Table table("hosts",
              {Integer("rank"), Text("host"), Boolean("stands_out"), Real("excess", Unit::kChange),
               Ps("step_ps"), Ps("compute_ps"), Ps("communication_ps"), Detail(Ps("copy_ps")),
               Ps("idle_ps"), Text("reason"), Detail(Integer("devices")), Detail(Integer("steps")),
               Detail(Text("file"))});
  const merge::StepContrast contrast(budgets_);
  const std::vector<std::string> names = profile::TellHostsApart(names_);
  for (const std::size_t i : order) {
    const Host& host = hosts_[i];
    const JobStep& budget = budgets_.steps[i];
    std::vector<std::string> reasons;
    if (standings[i].slow) reasons.push_back(contrast.DescribeGrowth(budget));
    if (host.devices < usual_devices)
      reasons.push_back(
          fmt::format("{} of the usual {} devices at work", host.devices, usual_devices));
    if (!host.missing_data.empty()) reasons.push_back(host.missing_data);
    table.AddRow({table.rows() + 1, names[i], standings[i].stands_out,
                  standings[i].excess_ps / step.usual_ps(),
                  host.step_ps ? RoundedPs(host.step_ps->mean) : std::nullopt,
                  PsOfKind(budgets_, budget, "compute"),
                  PsOfKind(budgets_, budget, "communication"), PsOfKind(budgets_, budget, "copy"),
                  PsOfKind(budgets_, budget, "idle"), TextOrNull(Listed(reasons)), host.devices,
                  host.steps, host.file});
  }
  return table;
}

Report Fleet::Finish() {
  if (hosts_.empty() && unreadable_.empty())
    throw UsageError("--host chooses no host of these files; leave it out to see their names");
  if (hosts_.empty()) throw InputError(unreadable_.front());
  for (std::string& message : unreadable_)
    findings_.Fail(FindingCode::kUnreadableFile, std::move(message));
  // Thousands of files would raise thousands of findings, so each code is told once.
  for (const auto& [code, raised] : raised_) {
    const std::string others = fmt::format(" (and {}; table file_findings has all)",
                                           Counted(raised.files - 1, "other file"));
    findings_.Add({code, raised.first.severity,
                   fmt::format("in {}{}: {}", raised.file, raised.files > 1 ? others : "",
                               raised.first.message)});
  }
  Report report;
  report.tables.push_back(HostsTable());
  report.tables.push_back(BudgetTable(budgets_, match_));
  report.tables.push_back(ops_.Finish("ops", match_, findings_));
  report.tables.push_back(std::move(file_findings_));
  report.findings = findings_.list();
  if (!unreadable_.empty()) report.outcome = Outcome::kCannotTell;
  return report;
}

}  // namespace xplainer::analysis
