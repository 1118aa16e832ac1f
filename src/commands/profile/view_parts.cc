#include "commands/profile/view_parts.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/units.h"
#include "kernels/short_name.h"
#include "table/columns.h"

namespace xplainer {
namespace {

constexpr std::size_t kBarWidth = 20;

Table WithBars(const Table& table, const std::vector<std::string_view>& names,
               std::string_view bar_of, std::size_t rows) {
  std::vector<Column> columns;
  columns.reserve(names.size() + 1);
  for (const std::string_view name : names)
    columns.push_back(*std::ranges::find(table.columns(), name, &Column::name));
  columns.push_back(column::Text(""));
  Table shown(table.name(), columns);
  shown.LeaveOut(table.rows_left_out());
  for (std::size_t row = 0; row < table.rows(); ++row) {
    std::vector<Cell> cells(columns.size());
    const Cell share = table.at(row, bar_of);
    if (share.null()) continue;
    const std::string bar = shown.rows() >= rows ? "" : Bar(share.real(), kBarWidth);
    // Rows past those shown only need to be counted.
    for (std::size_t i = 0; i < names.size() && shown.rows() < rows; ++i)
      cells[i] = table.at(row, names[i]);
    std::vector<std::string> shortened(names.size());
    for (std::size_t i = 0; i < names.size(); ++i) {
      if (!cells[i].null() && (names[i] == "name" || (names[i] == "scope" && i > 0)))
        cells[i] = shortened[i] = kernels::ShortName(cells[i].text());
    }
    cells.back() = bar;
    shown.AddRow(cells);
  }
  return shown;
}

}  // namespace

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

void ShowKinds(const Report& report, Page& page) {
  if (report.table("step_kinds").rows() == 0) return;
  page.Heading(report.table("step_kinds").rows() > 1 ? "The steps are of several kinds"
                                                     : "The steps are of one kind");
  page.Rows(report.table("step_kinds"), 5);
}

}  // namespace xplainer
