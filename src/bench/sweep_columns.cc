#include "bench/sweep_columns.h"

#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>
#include <utility>

#include "base/strings.h"
#include "bench/cases.h"

namespace xplainer::bench {
namespace {

// A fraction, a gap where one would be, or a moment.
bool IsNoSetting(std::string_view text) {
  static const re2::RE2 pattern(
      R"((?i)[-+]?\d*\.\d*[1-9].*|.*\de-\d+|[-+]?(nan|inf|infinity)|n/?a|-)");
  return re2::RE2::FullMatch(text, pattern) || IsMomentOrId(text);
}

}  // namespace

void SweepColumns::AddCell(const std::string& column, std::string_view text, bool leading) {
  const auto [entry, is_new] = columns_.try_emplace(column);
  Column& known = entry->second;
  if (is_new) {
    known.named = IsParameterName(column);
    known.leading = leading;
    known.ruled_out = !known.named && (IsAnnotationName(column) || IsSecretName(column));
  }
  if (known.named && IsMeasuredValue(column, text)) known.named = false;
  if (known.ruled_out) return;
  const std::optional<double> number = ParseNumber<double>(text);
  known.ruled_out =
      !known.named && (IsNoSetting(text) || (number && KindOfKey(column) == KeyKind::kOutcome));
  if (known.ruled_out) return;
  row_.push_back({column, number ? fmt::to_string(*number) : std::string(text)});
}

void SweepColumns::AddRow(const pb::BenchmarkEntry& entry, std::string_view metric,
                          double measure) {
  if (held_.empty() && row_.empty()) return visit_(entry);
  for (const Parameter& cell : row_) {
    Level& level = columns_[cell.name].by_series[{entry.name(), std::string(metric)}][cell.value];
    ++level.rows;
    level.sum += measure;
  }
  held_.push_back({entry, std::exchange(row_, {})});
}

bool SweepColumns::IsParameter(const Column& column) {
  const auto counts_rows = [](const Levels& levels) {
    return std::ranges::all_of(levels, [&](const auto& level) {
      const std::optional<std::size_t> number = ParseNumber<std::size_t>(level.first);
      return level.second.rows == 1 && number && *number <= levels.size();
    });
  };
  const auto is_design = [&](const Levels& levels) {
    const Level& first = levels.begin()->second;
    bool differ = !ParseNumber<double>(levels.begin()->first);
    for (const auto& [value, level] : levels) {
      if (level.rows != first.rows || level.rows < 2) return false;
      differ |= std::max(level.sum, first.sum) > kClearRatio * std::min(level.sum, first.sum);
    }
    return differ;
  };
  return !column.ruled_out && std::ranges::any_of(column.by_series, [&](const auto& series) {
    const Levels& levels = series.second;
    return levels.size() > 1 && (column.leading ? !counts_rows(levels) : is_design(levels));
  });
}

std::set<std::string> SweepColumns::Finish() {
  std::set<std::string> swept;
  for (const auto& [name, column] : columns_) {
    if (column.named || IsParameter(column)) swept.insert(name);
  }
  std::vector<Observation> rows;
  rows.reserve(held_.size());
  for (WaitingEntry& each : held_) {
    std::erase_if(each.parameters, [&](const Parameter& one) { return !swept.contains(one.name); });
    rows.push_back({each.entry.name(), std::move(each.parameters)});
  }
  KeepVarying(rows);
  for (std::size_t i = 0; i < rows.size(); ++i) {
    pb::BenchmarkEntry& entry = held_[i].entry;
    rows[i].Rename(entry);
    visit_(entry);
  }
  held_.clear();
  return swept;
}

}  // namespace xplainer::bench
