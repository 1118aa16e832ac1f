#include "commands/profile/profile_views.h"

#include <fmt/format.h>

#include <algorithm>
#include <string>

#include "base/findings.h"
#include "base/strings.h"
#include "base/units.h"
#include "commands/profile/scope_tree.h"
#include "kernels/signature.h"
#include "table/columns.h"

namespace xplainer {
namespace {

constexpr std::size_t kBarWidth = 20;

// Only a C++ kernel's name ends with its parameters, or is mangled.
std::string ShortName(std::string_view name) {
  const bool signature =
      name.ends_with(')') && (name.starts_with("void ") || name.find('(') < name.find(' '));
  return (signature && !name.starts_with('(')) || name.starts_with("_Z")
             ? kernels::ReadableName(name)
             : std::string(name);
}

// The named columns of a table, then a bar for the share in `bar_of`, in the rows that have one.
Table WithBars(const Table& table, const std::vector<std::string_view>& names,
               std::string_view bar_of, std::size_t rows) {
  std::vector<Column> columns;
  columns.reserve(names.size() + 1);
  for (const std::string_view name : names)
    columns.push_back(*std::ranges::find(table.columns(), name, &Column::name));
  columns.push_back(column::Text(""));
  Table shown(table.name(), columns);
  for (std::size_t row = 0; row < table.rows(); ++row) {
    std::vector<Cell> cells(columns.size());
    const Cell share = table.at(row, bar_of);
    if (share.null()) continue;
    const std::string bar = shown.rows() >= rows ? "" : Bar(share.real(), kBarWidth);
    // Rows past those shown only need to be counted.
    for (std::size_t i = 0; i < names.size() && shown.rows() < rows; ++i)
      cells[i] = table.at(row, names[i]);
    const std::string name = ShortName(cells[0].text());
    if (names[0] == "name") cells[0] = name;
    cells.back() = bar;
    shown.AddRow(cells);
  }
  return shown;
}

void ShowWithBars(const Table& table, const std::vector<std::string_view>& names,
                  std::string_view bar_of, std::size_t screenful, Page& page) {
  page.Rows(WithBars(table, names, bar_of, page.RowLimit(screenful)), screenful);
}

std::string DescribeStepTime(const Table& time) {
  const auto ps = [&](std::string_view column) { return FormatPs(time.at(0, column).integer()); };
  if (time.at(0, "counted").integer() == 1) return fmt::format("Step: {}", ps("mean_ps"));
  return fmt::format("Step: median {}, mean {} ± {}, from {} to {} ({} of {} steps counted)",
                     ps("median_ps"), ps("mean_ps"), ps("stddev_ps"), ps("min_ps"), ps("max_ps"),
                     time.at(0, "counted").integer(), time.at(0, "steps").integer());
}

bool WasSlowedByTracing(const Report& report) {
  return std::ranges::any_of(report.findings, [](const Finding& each) {
    return HasCode(each, FindingCode::kProfilerOverhead);
  });
}

void ShowBudget(const Report& report, std::size_t screenful, Page& page) {
  const Table& time = report.table("step_time");
  if (time.rows() == 0) return;
  page.Heading(DescribeStepTime(time));
  if (report.table("budget").rows() == 0) return;
  ShowWithBars(report.table("budget"), {"name", "module", "kind", "cause", "per_step_ps", "share"},
               "share", screenful, page);
  if (WasSlowedByTracing(report)) {
    page.Paragraph(
        "These steps are slower than those before the capture; see profiler_overhead below.",
        Tone::kNotice);
  }
}

bool IsOftenIdle(const Table& budget) {
  double share = 0;
  for (std::size_t row = 0; row < budget.rows(); ++row)
    share += budget.at(row, "kind").text() == "idle" ? budget.at(row, "share").real() : 0;
  return share > 0.25;
}

void ShowAdvice(const Report& report, Page& page) {
  constexpr std::size_t kMostPieces = 4;
  const Table& advice = report.table("advice");
  if (advice.rows() == 0) {
    const Table& ops = report.table("ops");
    if (ops.rows() == 0 || std::ranges::any_of(report.findings, VoidsResult)) return;
    if (WasSlowedByTracing(report) && IsOftenIdle(report.table("budget"))) {
      page.Paragraph(
          "Without the profiler, no wait or waste that xplainer knows takes much of the time. "
          "Gains must come from the largest rows of work above.");
      return;
    }
    if (IsOftenIdle(report.table("budget"))) {
      page.Paragraph(
          "The devices are often idle, but no one change is sure to help. Read the findings, and "
          "see `xplainer idle`.");
      return;
    }
    page.Paragraph(
        "This looks healthy: no wait or waste that xplainer knows takes much of the time. Gains "
        "must come from the largest rows above.",
        Tone::kGood);
    return;
  }
  page.Heading("Worth acting on");
  std::vector<std::string> items;
  for (std::size_t row = 0; row < std::min(advice.rows(), page.RowLimit(kMostPieces)); ++row) {
    const Cell predicted = advice.at(row, "predicted_saving_ps");
    const double share = advice.at(row, "share").real();
    items.push_back(fmt::format(
        "Up to {}: {}. To try: {}.",
        FormatFraction(predicted.null()
                           ? share
                           : share * predicted.real() / advice.at(row, "saving_ps").real()),
        advice.at(row, "evidence").text(), advice.at(row, "action").text()));
  }
  page.Items(items);
}

void ShowKinds(const Report& report, Page& page) {
  if (report.table("step_kinds").rows() == 0) return;
  page.Heading("The steps are of several kinds");
  page.Rows(report.table("step_kinds"), 5);
}

// The first rows of a table, with kernels' names cut down to what tells them apart.
Table WithShortNames(const Table& table, std::size_t rows) {
  Table shown(table.name(), table.columns());
  std::vector<Cell> cells(table.columns().size());
  for (std::size_t row = 0; row < table.rows(); ++row) {
    const std::string name = row < rows ? ShortName(table.at(row, 0).text()) : "";
    for (std::size_t i = 0; i < cells.size(); ++i)
      cells[i] = row < rows ? table.at(row, i) : Cell();
    cells[0] = name;
    shown.AddRow(cells);
  }
  return shown;
}

std::string NextCommands(const Report& report) {
  const Table& devices = report.table("devices");
  bool communicates = false;
  for (std::size_t row = 0; row < devices.rows(); ++row)
    communicates = communicates || devices.at(row, "exposed_comm_ps").integer() > 0;
  if (report.table("ops").rows() == 0)
    return "Next: `xplainer events` shows what was recorded, and `xplainer check` what is missing.";
  return fmt::format("Next: xplainer {}idle | ops --by scope | {}roofline | view",
                     report.table("step_time").rows() > 0 ? "steps | whatif | " : "",
                     communicates ? "collectives | " : "");
}

}  // namespace

void ShowSummary(const Report& report, Page& page) {
  const Table& summary = report.table("summary");
  const auto counted = [&](std::string_view column, std::string_view noun) {
    return Counted(static_cast<std::size_t>(summary.at(0, column).integer()), noun);
  };
  const Cell chip = summary.at(0, "chip");
  page.Heading(fmt::format("{}, {}{} at work, {} events over {}", counted("hosts", "host"),
                           counted("devices", "device"),
                           chip.null() ? "" : fmt::format(" ({})", chip.text()),
                           FormatCount(summary.at(0, "events").integer()),
                           FormatPs(summary.at(0, "span_ps").integer())));
  if (summary.at(0, "devices").integer() > 0) {
    ShowWithBars(report.table("devices"),
                 {"host", "device", "window_ps", "busy_ps", "idle_ps", "busy_of_window"},
                 "busy_of_window", 8, page);
  }
  ShowKinds(report, page);
  ShowBudget(report, 7, page);
  if (const Table& ops = report.table("ops"); ops.rows() > 0) {
    if (report.table("budget").rows() == 0) {
      page.Heading("Top scopes, as shares of all op time");
      ShowWithBars(report.table("scopes"), {"name", "pass", "self_ps", "share"}, "share", 5, page);
    }
    page.Heading("Top ops, as shares of all op time");
    ShowWithBars(ops, {"name", "module", "scope", "count", "self_ps", "share"}, "share", 5, page);
  }
  ShowAdvice(report, page);
  page.Paragraph(NextCommands(report), Tone::kFaint);
}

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
