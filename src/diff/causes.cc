#include "diff/causes.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <memory>
#include <tuple>

#include "activity/host_timeline.h"
#include "base/parallel.h"
#include "base/parallel_sort.h"
#include "base/strings.h"
#include "base/units.h"
#include "diff/rows.h"
#include "hlo/shape.h"
#include "stats/welch.h"

namespace xplainer::diff {
namespace {

// Of a row that few of the steps have, without visiting the others.
stats::Estimate OfSparseSteps(const RowSide& row, std::size_t steps) {
  const auto count = static_cast<double>(steps);
  double sum = 0;
  double squares = 0;
  for (const auto& [place, ps] : row.samples) {
    sum += ps;
    squares += ps * ps;
  }
  return {sum / count, (squares - sum * sum / count) / (count - 1) / count, count - 1, 1};
}

// What most of a row's times lie between.
using Bulk = std::pair<double, double>;

// The quartiles, or the extremes of so few values that their quartiles could part by chance.
Bulk BulkOf(std::vector<double> values) {
  constexpr std::size_t kFewestForQuartiles = 8;
  std::ranges::sort(values);
  const double left_out = values.size() < kFewestForQuartiles ? 0 : 0.25;
  return {stats::Quantile(values, left_out), stats::Quantile(values, 1 - left_out)};
}

// A row's time is often zero, so this tests the difference, not the ratio. A few wild steps can
// hide any difference from that test, so a row also stands out if most of its times are far apart.
std::vector<std::optional<bool>> StandOut(const std::vector<Row>& rows,
                                          const BySide<std::vector<Measured>>& sides) {
  constexpr std::size_t kStepsForEachSample = 32;
  constexpr std::size_t kFewestForBulk = 4;
  constexpr double kFarApart = 3;
  std::vector<double> p_values(rows.size());
  std::vector<std::uint8_t> tested(rows.size());
  std::vector<std::uint8_t> far_apart(rows.size());
  ParallelFor(rows.size(), [&](std::size_t i) {
    BySide<stats::Estimate> estimates;
    BySide<Bulk> bulks = {Bulk(0, INFINITY), Bulk(0, INFINITY)};
    for (const std::size_t side : {kBase, kCandidate}) {
      const RowSide& row = rows[i].sides[side];
      const bool several = sides[side].size() > 1;
      const std::size_t count = several ? sides[side].size() : sides[side][0].timing->parts.size();
      if (!several && (row.samples.size() + 1) * kStepsForEachSample < count) {
        estimates[side] = OfSparseSteps(row, count);
        continue;
      }
      std::vector<double> values(count);
      for (const auto& [place, ps] : row.samples) values[place] = ps;
      estimates[side] = several ? stats::OfRuns(values) : stats::OfSteps(values);
      const double other_ps = rows[i].sides[1 - side].mean_ps;
      if (count < kFewestForBulk ||
          std::max(row.mean_ps, other_ps) < kFarApart * std::min(row.mean_ps, other_ps))
        continue;
      bulks[side] = BulkOf(std::move(values));
    }
    const auto difference = stats::Welch(estimates[kBase], estimates[kCandidate]);
    tested[i] = difference ? 1 : 0;
    p_values[i] = difference ? difference->p_two_sided() : 1;
    far_apart[i] = bulks[kBase].first > kFarApart * bulks[kCandidate].second ||
                   bulks[kCandidate].first > kFarApart * bulks[kBase].second;
  });
  const std::vector<bool> significant = stats::Holm(p_values);
  std::vector<std::optional<bool>> marks(rows.size());
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const double delta_ps = rows[i].sides[kCandidate].mean_ps - rows[i].sides[kBase].mean_ps;
    if (tested[i] != 0) marks[i] = (significant[i] || far_apart[i] != 0) && std::abs(delta_ps) >= 1;
  }
  return marks;
}

std::string_view Heaviest(const std::map<std::string_view, double>& ps) {
  if (ps.empty()) return "";
  return std::ranges::max_element(ps, {}, [](const auto& entry) { return entry.second; })->first;
}

std::string NameOn(const Row& row, std::size_t side, const RowTotals& totals,
                   analysis::Grouping by) {
  if (!row.unit->is_op) return std::string(row.unit->name);
  const std::string_view name =
      by == analysis::Grouping::kSource ? row.sides[side].heaviest->source : Heaviest(totals.op_ps);
  if (name.empty()) return std::string(activity::kUnattributed);
  const std::size_t ops = totals.op_ps.size();
  return ops > 1 ? fmt::format("{} and {} more", name, ops - 1) : std::string(name);
}

std::set<std::string> Payloads(const RowTotals& totals) {
  std::set<std::string> payloads;
  for (const std::string_view shape : totals.shapes) {
    std::string_view text = shape;
    const std::optional<hlo::Shape> parsed = hlo::ParseShape(text);
    const std::optional<double> bytes = parsed ? parsed->Bytes() : std::nullopt;
    payloads.insert(bytes ? FormatBytes(*bytes) : std::string(shape));
  }
  return payloads;
}

// Says what is different about a row that both sides have.
class Describer {
 public:
  Describer(const Row& row, const BySide<RowTotals>& totals, const std::vector<std::string>& hosts,
            Cause& cause)
      : base_(row.sides[kBase]),
        candidate_(row.sides[kCandidate]),
        before_(totals[kBase]),
        after_(totals[kCandidate]),
        hosts_(hosts),
        cause_(cause) {}

  void Describe() {
    if (cause_.kind == "compute") {
      Contrast(before_.shapes, after_.shapes, "other shapes", false);
    } else {
      Contrast(Payloads(before_), Payloads(after_), "another payload", false);
    }
    Contrast(before_.kernels, after_.kernels, "another kernel", true);
    const double before = before_.calls;
    const double after = after_.calls;
    if (before <= 0 || after <= 0) return;
    const bool same_calls = std::abs(after / before - 1) < kNoticeable;
    if (!same_calls) {
      Say(after > before ? "more calls" : "fewer calls",
          fmt::format("{:.4g} → {:.4g} calls", before, after));
    }
    const double change = candidate_.mean_ps / base_.mean_ps - 1;
    if (!cause_.stands_out.value_or(std::abs(change) > kLarge) || OnOneDevice(change)) return;
    // With other calls the mix of ops is another too, and only a large move means anything.
    const double per_call = (1 + change) * before / after - 1;
    if (per_call * change > 0 && std::abs(per_call) > (same_calls ? kNoticeable : kLarge)) {
      Say(change > 0 ? "slower per call" : "faster per call",
          fmt::format("{} → {} a call", FormatSeconds(base_.mean_ps / before / 1e12),
                      FormatSeconds(candidate_.mean_ps / after / 1e12)));
    }
  }

 private:
  static constexpr double kNoticeable = 0.02;
  static constexpr double kLarge = 0.25;

  void Say(std::string_view what, std::string_view detail) {
    cause_.what_changed.append(cause_.what_changed.empty() ? "" : ", ").append(what);
    cause_.detail.append(cause_.detail.empty() ? "" : "; ").append(detail);
  }

  template <class Text>
  static std::vector<std::string> Without(const std::set<Text>& all, const std::set<Text>& some) {
    std::vector<std::string> rest;
    for (const Text& text : all) {
      if (!some.contains(text)) rest.emplace_back(text);
    }
    return rest;
  }

  template <class Text>
  void Contrast(const std::set<Text>& before, const std::set<Text>& after, std::string_view what,
                bool only_swaps) {
    if (before.empty() || after.empty()) return;
    const std::vector<std::string> gone = Without(before, after);
    const std::vector<std::string> come = Without(after, before);
    if (!gone.empty() && !come.empty()) {
      Say(what, fmt::format("{} → {}", Listed(gone, 2), Listed(come, 2)));
    } else if (!only_swaps && gone.size() + come.size() > 0) {
      Say(what, come.empty() ? "no more " + Listed(gone, 2) : "also " + Listed(come, 2));
    }
  }

  bool OnOneDevice(double change) {
    const auto& before = before_.device_ps;
    const auto& after = after_.device_ps;
    const auto key = [](const auto& entry) { return entry.first; };
    if (before.size() < 2 || !std::ranges::equal(before, after, {}, key, key)) return false;
    std::vector<std::pair<double, const std::pair<std::size_t, std::string_view>*>> moves;
    moves.reserve(after.size());
    for (const auto& [device, ps] : after) moves.emplace_back(ps - before.at(device), &device);
    std::ranges::stable_sort(moves, {}, [](const auto& move) { return -std::abs(move.first); });
    const auto [ps, device] = moves.front();
    if (ps * change <= 0 || std::abs(moves[1].first) > kLarge * std::abs(ps) ||
        std::abs(ps) < kNoticeable * before.at(*device)) {
      return false;
    }
    const std::string host =
        hosts_.size() > 1 && device->first < hosts_.size() ? hosts_[device->first] + " " : "";
    Say(ps > 0 ? "slower on one device only" : "faster on one device only",
        fmt::format("{} → {} on {}{}", FormatSeconds(before.at(*device) / 1e12),
                    FormatSeconds(after.at(*device) / 1e12), host, device->second));
    return true;
  }

  const RowSide& base_;
  const RowSide& candidate_;
  const RowTotals& before_;
  const RowTotals& after_;
  const std::vector<std::string>& hosts_;
  Cause& cause_;
};

// As much of a cause as it takes to put them in order.
struct Ranked {
  static constexpr std::size_t kNoRow = SIZE_MAX;

  std::string name;
  BySide<std::int64_t> ps = {};
  std::size_t row = kNoRow;
};

std::size_t LatestSide(const Row& row) {
  return row.sides[kCandidate].heaviest != nullptr ? kCandidate : kBase;
}

Ranked RankedOf(const Rows& rows, std::size_t i, analysis::Grouping by) {
  const Row& row = rows.all()[i];
  const std::size_t latest = LatestSide(row);
  return {NameOn(row, latest, row.unit->is_op ? rows.TotalsOf(i, latest) : RowTotals(), by),
          {std::llround(row.sides[kBase].mean_ps), std::llround(row.sides[kCandidate].mean_ps)},
          i};
}

void Complete(const Rows& rows, std::size_t i, analysis::Grouping by,
              const std::vector<std::string>& hosts, Cause& cause) {
  const Row& row = rows.all()[i];
  const BySide<RowTotals> totals = {rows.TotalsOf(i, kBase), rows.TotalsOf(i, kCandidate)};
  const std::size_t latest = LatestSide(row);
  cause.kind = row.unit->kind;
  cause.scope = row.sides[latest].heaviest->scope;
  if (by != analysis::Grouping::kSource) cause.source = row.sides[latest].heaviest->source;
  if (cause.kind != "idle") cause.calls = {totals[kBase].calls, totals[kCandidate].calls};
  if (row.sides[kBase].heaviest == nullptr || latest == kBase) {
    cause.what_changed = latest == kBase ? "gone" : "new";
    return;
  }
  if (std::string name = NameOn(row, kBase, totals[kBase], by); name != cause.name)
    cause.base_name = std::move(name);
  Describer(row, totals, hosts, cause).Describe();
}

// Rounding goes to the largest row, and time that no row holds to `unexplained`.
void Balance(const Rows& rows, std::size_t side, std::int64_t period_ps,
             std::vector<Ranked>& causes) {
  Sum left_ps = period_ps;
  for (const Ranked& cause : causes) left_ps -= cause.ps[side];
  if (left_ps == 0) return;
  auto row =
      std::ranges::max_element(causes, {}, [&](const Ranked& cause) { return cause.ps[side]; });
  if (left_ps > std::ssize(causes)) {
    const std::string_view name = CauseName(activity::Cause::kUnexplained);
    row = std::ranges::find_if(causes, [&](const Ranked& cause) {
      return cause.name == name &&
             (cause.row == Ranked::kNoRow || rows.all()[cause.row].unit->kind == "idle");
    });
    if (row == causes.end()) row = causes.insert(row, {std::string(name)});
  }
  row->ps[side] += ClampInstant(left_ps);
}

}  // namespace

double MeanPeriodPs(const std::vector<Measured>& side) {
  std::vector<double> means(side.size());
  std::ranges::transform(side, means.begin(),
                         [](const Measured& run) { return stats::Mean(run.timing->periods_ps); });
  return std::min(stats::Mean(means), static_cast<double>(kFarthestPs));
}

void ForEachCause(const BySide<std::vector<Measured>>& sides, analysis::Grouping by,
                  Findings& findings, const std::function<void(const Cause&)>& visit) {
  const Rows rows(sides, by, findings);
  const std::vector<std::optional<bool>> marks = StandOut(rows.all(), sides);
  std::vector<Ranked> ranked(marks.size());
  ParallelForEach(ranked.size(), [&](std::size_t i) { ranked[i] = RankedOf(rows, i, by); });
  const BySide<double> periods_ps = {MeanPeriodPs(sides[kBase]), MeanPeriodPs(sides[kCandidate])};
  for (const std::size_t side : {kBase, kCandidate})
    Balance(rows, side, std::llround(periods_ps[side]), ranked);
  std::erase_if(ranked, [](const Ranked& cause) { return cause.ps == BySide<std::int64_t>{}; });
  const std::int64_t sign = periods_ps[kCandidate] < periods_ps[kBase] ? 1 : -1;
  const auto key = [&](const Ranked& cause) {
    return std::tuple(sign * (cause.ps[kCandidate] - cause.ps[kBase]), -cause.ps[kCandidate],
                      std::string_view(cause.name), cause.row);
  };
  ParallelSort(ranked, [&](const Ranked& a, const Ranked& b) { return key(a) < key(b); });

  constexpr std::size_t kRowsInBlock = 256;
  std::vector<std::vector<Cause>> blocks(FoldSlots());
  ParallelFold(
      (ranked.size() + kRowsInBlock - 1) / kRowsInBlock,
      [&](std::size_t block, std::size_t slot) {
        const std::size_t first = block * kRowsInBlock;
        blocks[slot].clear();
        for (std::size_t i = first; i < std::min(first + kRowsInBlock, ranked.size()); ++i) {
          auto& [name, ps, row] = ranked[i];
          Cause& cause =
              blocks[slot].emplace_back(Cause{.name = std::move(name), .kind = "idle", .ps = ps});
          if (row == Ranked::kNoRow) continue;
          cause.stands_out = marks[row];
          Complete(rows, row, by, sides[kCandidate].front().run->hosts, cause);
        }
      },
      [&](std::size_t, std::size_t slot) { std::ranges::for_each(blocks[slot], visit); });
}

}  // namespace xplainer::diff
