#include "table/rows.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/parallel.h"
#include "base/strings.h"
#include "base/unicode.h"
#include "base/units.h"

namespace xplainer {

bool ForEachRow(const Table& table, std::size_t limit,
                const std::function<void(const Table&, std::size_t)>& visit) {
  const auto visit_batch = [&](const Table& batch) {
    const std::size_t rows = std::min(batch.rows(), limit);
    for (std::size_t row = 0; row < rows; ++row) visit(batch, row);
    limit -= rows;
    return rows < batch.rows() + batch.rows_left_out();
  };
  if (!table.streamed()) return visit_batch(table);
  const Table::BatchReader next = table.Read();
  while (const std::optional<Table> batch = next()) {
    if (visit_batch(*batch)) return true;
  }
  return false;
}

void WriteRows(const Table& table, std::size_t limit,
               const std::function<void(const Table&, std::size_t, std::string&)>& append,
               const std::function<void(std::string_view)>& write) {
  constexpr std::size_t kRowsInBlock = 256;
  std::vector<std::string> texts;
  const Table::BatchReader next = table.streamed() ? table.Read() : nullptr;

  for (std::optional<Table> own; limit > 0 && (!next || (own = next()));) {
    const Table& batch = next ? *own : table;
    const std::size_t rows = std::min(batch.rows(), limit);
    const std::size_t blocks = (rows + kRowsInBlock - 1) / kRowsInBlock;
    const std::size_t at_once = std::min(blocks, 4 * ThreadCount());
    texts.resize(std::max(texts.size(), at_once));
    for (std::size_t first = 0; first < blocks; first += at_once) {
      const std::size_t count = std::min(at_once, blocks - first);
      ParallelFor(count, [&](std::size_t i) {
        std::string text = std::move(texts[i]);
        text.clear();
        const std::size_t from = (first + i) * kRowsInBlock;
        for (std::size_t row = from; row < std::min(from + kRowsInBlock, rows); ++row)
          append(batch, row, text);
        texts[i] = std::move(text);
      });
      for (std::size_t i = 0; i < count; ++i) write(texts[i]);
    }
    limit = next ? limit - rows : 0;
  }
}

std::string HumanText(const Cell& cell, const Column& column) {
  if (cell.null()) return "";
  if (cell.type() == Type::kText) return Printable(cell.text());
  if (cell.type() == Type::kBoolean) return cell.boolean() ? "yes" : "no";
  switch (column.unit) {
    case Unit::kPicoseconds:
      return FormatSeconds(cell.real() / 1e12);
    case Unit::kMicroseconds:
      return FormatSeconds(cell.real() / 1e6);
    case Unit::kSeconds:
      return FormatSeconds(cell.real());
    case Unit::kBytes:
      return FormatBytes(cell.real());
    case Unit::kFraction:
      return FormatFraction(cell.real());
    case Unit::kChange:
      return FormatChange(cell.real());
    case Unit::kBytesPerSecond:
      return FormatDecimalPrefixed(cell.real(), "B/s");
    case Unit::kFlops:
      return FormatDecimalPrefixed(cell.real(), "FLOP");
    case Unit::kFlopsPerSecond:
      return FormatDecimalPrefixed(cell.real(), "FLOP/s");
    case Unit::kNone:
      break;
  }
  return cell.type() == Type::kInteger ? FormatCount(cell.integer())
                                       : fmt::format("{:.4g}", cell.real());
}

std::string HumanName(const Column& column) {
  std::string name = column.name;
  for (const std::string_view suffix : {"_ps", "_us", "_bytes", "_bytes_per_second"}) {
    if (column.unit != Unit::kNone && name.ends_with(suffix))
      name.resize(name.size() - suffix.size());
  }
  std::ranges::replace(name, '_', ' ');
  return Printable(name);
}

std::string RowsLeftOut(const Table& table, std::size_t shown) {
  return table.streamed() ? "more rows"
                          : Counted(table.rows() + table.rows_left_out() - shown, "more row");
}

}  // namespace xplainer
