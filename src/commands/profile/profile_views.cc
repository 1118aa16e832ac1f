#include "commands/profile/profile_views.h"

#include <fmt/format.h>

#include <algorithm>
#include <string>

#include "base/findings.h"
#include "base/strings.h"
#include "base/units.h"
#include "commands/profile/scope_tree.h"
#include "commands/profile/view_parts.h"
#include "kernels/short_name.h"
#include "table/columns.h"

namespace xplainer {
namespace {

void ShowBudget(const Report& report, std::size_t screenful, Page& page) {
  const Table& time = report.table("step_time");
  if (time.rows() == 0) return;
  page.Heading(DescribeStepTime(time));
  if (report.table("budget").rows() == 0) return;
  ShowWithBars(report.table("budget"), {"name", "module", "kind", "cause", "per_step_ps", "share"},
               "share", screenful, page);
  if (std::ranges::any_of(report.findings, [](const Finding& each) {
        return HasCode(each, FindingCode::kProfilerOverhead);
      })) {
    page.Paragraph(
        "These steps are slower than those before the capture; see profiler_overhead below.",
        Tone::kNotice);
  }
}

// The first rows of a table, with kernels' names cut down to what tells them apart.
Table WithShortNames(const Table& table, std::size_t rows) {
  Table shown(table.name(), table.columns());
  shown.LeaveOut(table.rows_left_out());
  std::vector<Cell> cells(table.columns().size());
  for (std::size_t row = 0; row < table.rows(); ++row) {
    const std::string name = row < rows ? kernels::ShortName(table.at(row, 0).text()) : "";
    for (std::size_t i = 0; i < cells.size(); ++i)
      cells[i] = row < rows ? table.at(row, i) : Cell();
    cells[0] = name;
    shown.AddRow(cells);
  }
  return shown;
}

}  // namespace

void ShowSteps(const Report& report, Page& page) {
  if (report.table("steps").rows() == 0) page.Paragraph("No steps.");
  page.Section(report.table("steps"));
  ShowKinds(report, page);
  ShowBudget(report, Page::kScreenful, page);
  page.Section(report.table("kind_budgets"));
}

void ShowOps(const Report& report, Page& page) {
  const Table& ops = report.table("ops");
  if (!IsByScope(ops)) {
    if (ops.rows() == 0) page.Paragraph("No ops.");
    page.Section(WithShortNames(ops, page.RowLimit(Page::kScreenful)));
    page.Section(report.table("regions"));
    return;
  }
  page.Heading("Scopes, each with those inside it");
  ShowWithBars(ScopeTree(ops),
               {"scope", "total_ps", "forward_ps", "backward_ps", "self_ps", "share"}, "share",
               2 * Page::kScreenful, page);
  page.Section(report.table("regions"));
}

void ShowWhatIf(const Report& report, Page& page) {
  const Table& prediction = report.table("prediction");
  if (prediction.rows() == 0) return page.Paragraph("There are no steps to simulate.");
  const auto ps = [&](std::string_view column) {
    return FormatPs(prediction.at(0, column).integer());
  };
  std::string measured = fmt::format("The mean step takes {}, and {} when it is simulated.",
                                     ps("base_ps"), ps("replayed_ps"));
  if (prediction.at(0, "bound_by").null())
    return page.Paragraph(
        measured + " Nothing can be predicted from that, and the findings say why.", Tone::kStrong);
  if (!prediction.at(0, "untraced_ps").null())
    measured +=
        fmt::format(" All that follows is for its {} without the profiler.", ps("untraced_ps"));
  const std::string limit =
      fmt::format("the {} sets its pace, most of all {}", prediction.at(0, "bound_by").text(),
                  prediction.at(0, "limit").text());
  page.Paragraph(
      prediction.at(0, "predicted_ps").null()
          ? fmt::format("{} Today {}.", measured, limit)
          : fmt::format("{} With the change it takes {} ({}), and {}.", measured,
                        ps("predicted_ps"), FormatChange(prediction.at(0, "change").real()), limit),
      Tone::kStrong);
  page.Heading("What a step would save if one thing took no time");
  ShowWithBars(report.table("levers"),
               {"name", "kind", "cause", "per_step_ps", "saving_ps", "share"}, "share", 12, page);
  page.Section(report.table("critical_path"), 12);
}

void ShowCompiles(const Report& report, Page& page) {
  const Table& compiles = report.table("compiles");
  if (compiles.rows() == 0) return page.Paragraph("No compiles in the capture.");
  ShowTables(report, page);
  // Reasons are too wide for the table.
  std::vector<std::string> reasons;
  for (std::size_t row = 0; row < compiles.rows() && reasons.size() < page.RowLimit(8); ++row) {
    if (compiles.at(row, "reason").null()) continue;
    reasons.push_back(fmt::format("{} at {}: {}", compiles.at(row, "name").text(),
                                  FormatPs(compiles.at(row, "start_ps").integer()),
                                  compiles.at(row, "reason").text()));
  }
  if (reasons.empty()) return;
  page.Heading("Why they were compiled again");
  page.Items(reasons);
}

void ShowIdle(const Report& report, Page& page) {
  const Table& idle = report.table("idle");
  idle.rows() == 0 ? page.Paragraph("No idle time between ops.") : page.Section(idle);
  page.Section(report.table("longest_gaps"));
  const Table& stages = report.table("input_pipeline");
  Table tree(stages.name(), stages.columns());
  for (std::size_t row = 0; row < stages.rows(); ++row) {
    const auto depth = static_cast<std::size_t>(stages.at(row, "depth").integer());
    const std::string indented = std::string(2 * depth, ' ').append(stages.at(row, "name").text());
    std::vector<Cell> cells;
    for (const Column& column : stages.columns())
      cells.push_back(column.name == "name" ? Cell(indented) : stages.at(row, column.name));
    tree.AddRow(cells);
  }
  page.Section(tree);
}

void ShowFleet(const Report& report, Page& page) {
  const Table& hosts = report.table("hosts");
  std::size_t standing_out = 0;
  for (std::size_t row = 0; row < hosts.rows(); ++row)
    standing_out += hosts.at(row, "stands_out").boolean() ? 1 : 0;
  page.Heading(fmt::format(
      "{}, of which {} out", Counted(hosts.rows(), "host"),
      standing_out == 0 ? "none stands"
                        : fmt::format("{} stand{}", standing_out, standing_out == 1 ? "s" : "")));
  page.Rows(hosts, std::clamp<std::size_t>(standing_out + 3, 8, Page::kScreenful));
  if (const Table& budget = report.table("budget"); budget.rows() > 0) {
    page.Heading("The mean host's step");
    ShowWithBars(budget, {"name", "module", "kind", "cause", "per_step_ps", "share"}, "share", 7,
                 page);
  }
  if (const Table& ops = report.table("ops"); ops.rows() > 0) {
    page.Heading("Op time on all hosts");
    ShowWithBars(ops, {"name", "module", "pass", "count", "self_ps", "share"}, "share", 5, page);
  }
}

void ShowCheck(const Report& report, Page& page) {
  if (report.outcome != Outcome::kFine) {
    page.Paragraph("Data is missing from this capture.", Tone::kBad);
  } else if (std::ranges::count(report.findings, Severity::kWarning, &Finding::severity) > 0) {
    page.Paragraph("This capture can be used, but read the warnings.");
  } else {
    page.Paragraph("Nothing is missing from this capture.", Tone::kGood);
  }
  page.Rows(report.table("hosts"));
}

}  // namespace xplainer
