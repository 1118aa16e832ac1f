#include "commands/profile/diff_views.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <span>

#include "base/strings.h"
#include "base/units.h"
#include "commands/gate_options.h"
#include "diff/totals_gate.h"
#include "table/columns.h"

namespace xplainer::diff {
namespace {

// Without a change of the step, any causes are ops with their times for a call.
std::string WithoutSteps(const Table& causes) {
  if (causes.rows() == 0) return "Cannot tell: there is nothing to compare.";
  std::string text = "Cannot tell: a side has no steps, so the ops' times for a call are compared.";
  for (std::size_t row = 0; row < causes.rows(); ++row) {
    if (causes.at(row, "base_calls").null() || causes.at(row, "candidate_calls").null()) continue;
    return fmt::format("{} {} went from {} to {} a call.", text, causes.at(row, "name").text(),
                       FormatPs(causes.at(row, "base_ps").integer()),
                       FormatPs(causes.at(row, "candidate_ps").integer()));
  }
  return text;
}

void ShowVerdict(const Table& verdict, const Table& causes, Page& page) {
  if (verdict.rows() > 1) return page.Section(verdict);
  if (verdict.at(0, "change").null()) return page.Paragraph(WithoutSteps(causes), Tone::kNotice);
  const bool calls = causes.rows() > 0 && !causes.at(0, "call").null();
  const std::string_view word = verdict.at(0, "verdict").text();
  std::string title(word);
  std::ranges::replace(title, '_', ' ');
  title[0] = static_cast<char>(std::toupper(title[0]));
  page.Paragraph(
      fmt::format("{}: the mean {} went from {} to {}, {}.", title,
                  calls ? fmt::format("call of {}", verdict.at(0, "name").text())
                  : verdict.at(0, "per").text() == "sample" ? "time for a sample"
                                                            : "step",
                  FormatPs(verdict.at(0, "base_ps").integer()),
                  FormatPs(verdict.at(0, "candidate_ps").integer()), ChangeInWords(verdict)),
      ToneOfVerdict(word));
  if (const Cell needed = verdict.at(0, "runs_needed");
      !needed.null() && verdict.at(0, "gate_reason").null()) {
    page.Paragraph(
        fmt::format("About {} runs a side would settle it.", FormatCount(needed.integer())));
  }
}

// Those that moved, or that are gated.
void ShowTotals(const Table& totals, Page& page) {
  using namespace column;
  Table shown("totals", {Text("name"), Text("base"), Text("candidate"),
                         Real("change", xplainer::Unit::kChange), Fraction("threshold"),
                         Text("gate"), Text("moved by")});
  for (std::size_t row = 0; row < totals.rows(); ++row) {
    if (totals.at(row, "gate").null() && totals.at(row, "moved_by").null()) continue;
    const std::string_view name = totals.at(row, "name").text();
    const auto text = [&](std::string_view side) {
      return totals.at(row, side).null() ? "unknown"
                                         : FormatTotal(name, totals.at(row, side).real());
    };
    shown.AddRow({name, text("base"), text("candidate"), totals.at(row, "change"),
                  totals.at(row, "threshold"), totals.at(row, "gate"), totals.at(row, "moved_by")});
  }
  page.Section(shown);
}

// They are sorted in the direction of the whole change, so those that went against it come last,
// where a screenful would hide them.
void ShowCauses(const Table& causes, Page& page) {
  constexpr std::size_t kShownCauses = 15;
  constexpr std::size_t kShownAgainst = 5;
  page.Section(causes, kShownCauses);
  const auto delta_ps = [&](std::size_t row) { return causes.at(row, "delta_ps").real(); };
  std::vector<std::size_t> rows;
  for (std::size_t row = page.RowLimit(kShownCauses); row < causes.rows(); ++row) {
    if (delta_ps(row) * delta_ps(0) < 0) rows.push_back(row);
  }
  std::ranges::stable_sort(rows, std::greater(),
                           [&](std::size_t row) { return std::abs(delta_ps(row)); });
  if (rows.empty()) return;
  Table against(delta_ps(0) > 0 ? "what_got_faster" : "what_got_slower", causes.columns());
  std::vector<Cell> cells(causes.columns().size());
  for (const std::size_t row : std::span(rows).first(std::min(rows.size(), kShownAgainst))) {
    for (std::size_t i = 0; i < cells.size(); ++i) cells[i] = causes.at(row, i);
    against.AddRow(cells);
  }
  page.Section(against);
}

// Details of the first rows that stand out, which are too wide for the table.
void ShowDetails(const Table& causes, Page& page) {
  constexpr std::size_t kMostDetails = 5;
  Table details("details", {column::Text("name"), column::Text("detail")});
  for (std::size_t row = 0; row < causes.rows() && details.rows() < kMostDetails; ++row) {
    const Cell stands_out = causes.at(row, "stands_out");
    if (causes.at(row, "detail").null() || !(stands_out.null() || stands_out.boolean())) continue;
    details.AddRow({causes.at(row, "name"), causes.at(row, "detail")});
  }
  page.Section(details);
}

}  // namespace

void ViewDiff(const Report& report, Page& page) {
  const Table& verdict = report.table("verdict");
  const Table& causes = report.table("causes");
  ShowVerdict(verdict, causes, page);
  ShowGate(verdict, page);
  ShowTotals(report.table("totals"), page);
  ShowCauses(causes, page);
  ShowDetails(causes, page);
  for (std::size_t i = 2; i < report.tables.size(); ++i) {
    if (report.tables[i].name() != "totals") page.Section(report.tables[i]);
  }
}

}  // namespace xplainer::diff
