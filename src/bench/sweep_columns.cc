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
  if (known.ruled_out) return;
  const auto [value, is_new_value] = known.values.try_emplace(std::string(text), text);
  if (is_new_value) {
    if (known.named && IsMeasuredValue(column, text)) known.named = false;
    const std::optional<double> number = ParseNumber<double>(text);
    known.ruled_out =
        !known.named && (IsNoSetting(text) || (number && KindOfKey(column) == KeyKind::kOutcome));
    if (known.ruled_out) return;
    if (number) value->second = fmt::to_string(*number);
  }
  row_.push_back({column, value->second});
}

void SweepColumns::AddRow(const pb::BenchmarkEntry& entry, std::string_view metric,
                          double measure) {
  if (held_.empty() && row_.empty()) return visit_(entry);
  mark_ = metric;
  for (const Parameter& cell : row_)
    mark_.append(1, '\0').append(cell.name).append(1, '\0').append(cell.value);
  const std::size_t place = held_.Add(entry, mark_);
  if (place == totals_.size()) {
    held_.groups().back().parameters = row_;
    totals_.push_back({std::string(metric)});
  }
  totals_[place].sum += measure;
  row_.clear();
}

void SweepColumns::CountLevels() {
  for (std::size_t i = 0; i < totals_.size(); ++i) {
    const AlikeEntries& group = held_.groups()[i];
    for (const Parameter& cell : group.parameters) {
      Column& column = columns_[cell.name];
      if (column.named || column.ruled_out || column.values.size() < 2) continue;
      Level& level = column.by_series[{group.entry.name(), totals_[i].metric}][cell.value];
      level.rows += group.count;
      level.sum += totals_[i].sum;
    }
  }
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
  CountLevels();
  std::set<std::string> swept;
  for (const auto& [name, column] : columns_) {
    if (column.named || IsParameter(column)) swept.insert(name);
  }
  if (!swept.empty()) {
    std::vector<Observation> cases;
    cases.reserve(totals_.size());
    for (AlikeEntries& each : held_.groups()) {
      std::erase_if(each.parameters, [&](const auto& one) { return !swept.contains(one.name); });
      cases.push_back({each.entry.name(), std::move(each.parameters)});
    }
    KeepVarying(cases);
    for (std::size_t i = 0; i < cases.size(); ++i) cases[i].Rename(held_.groups()[i].entry);
  }
  held_.ForEach([&](std::size_t /*group*/, const pb::BenchmarkEntry& entry) { visit_(entry); });
  held_ = {};
  totals_.clear();
  return swept;
}

}  // namespace xplainer::bench
