#include "diff/totals_gate.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "base/strings.h"
#include "base/units.h"
#include "table/columns.h"
#include "xplainer/error.h"

namespace xplainer::diff {
namespace {

// That of the middle run, or null if a run lacks it.
const Total* MedianOf(const std::vector<RunRecord>& runs, std::size_t kind) {
  std::vector<const Total*> totals;
  for (const RunRecord& run : runs) {
    if (!run.totals.at(kind).value) return nullptr;
    totals.push_back(&run.totals.at(kind));
  }
  std::ranges::stable_sort(totals, {}, &Total::value);
  return totals[totals.size() / 2];
}

// The parts that moved most, with a tenth or more of the largest move.
std::string MovedBy(std::size_t kind, const Total& base, const Total& candidate) {
  std::vector<std::pair<std::string_view, double>> moves;
  const auto add = [&](std::string_view name, double delta) {
    if (delta != 0) moves.emplace_back(name, delta);
  };
  auto after = candidate.parts.begin();
  for (const auto& [name, amount] : base.parts) {
    for (; after != candidate.parts.end() && after->first < name; ++after)
      add(after->first, after->second);
    const bool on_both = after != candidate.parts.end() && after->first == name;
    add(name, (on_both ? (after++)->second : 0) - amount);
  }
  for (; after != candidate.parts.end(); ++after) add(after->first, after->second);
  std::ranges::stable_sort(moves, std::greater(),
                           [](const auto& move) { return std::abs(move.second); });
  std::vector<std::string> named;
  for (const auto& [name, delta] : moves) {
    if (std::abs(delta) <= 1e-9 * *base.value || std::abs(delta) < std::abs(moves[0].second) / 10)
      break;
    named.push_back(fmt::format("{} {}{}", name.empty() ? "(unnamed)" : name, delta > 0 ? "+" : "-",
                                FormatTotal(kTotalNames.at(kind), std::abs(delta))));
  }
  return Listed(named, 3);
}

// The ops of unknown amount that `total` runs and `other` does not, or less often.
std::set<std::string> UnknownOnlyIn(const Total& total, const Total& other, double tolerance) {
  std::set<std::string> names;
  for (const auto& [key, part] : total.unknown_parts) {
    const auto same = other.unknown_parts.find(key);
    if (part.works_itself &&
        (same == other.unknown_parts.end() ||
         stats::Exceeds(part.executions / same->second.executions - 1, tolerance)))
      names.insert(key.first);
  }
  return names;
}

// By side, what a total leaves out that the other side's may not. Empty if nothing.
BySide<std::string> GapsOf(const BySide<std::vector<RunRecord>>& runs, std::size_t kind,
                           const BySide<const Total*>& medians, double tolerance) {
  BySide<std::string> gaps;
  for (const std::size_t side : {kBase, kCandidate}) {
    const std::set<std::string> ops = UnknownOnlyIn(*medians[side], *medians[1 - side], tolerance);
    if (!ops.empty()) {
      gaps[side] = fmt::format("the work of {}, which the other side does not run alike",
                               Listed({ops.begin(), ops.end()}));
    }
    for (const RunRecord& run : runs[side]) {
      if (!run.totals.at(kind).lacks.empty()) gaps[side] = run.totals.at(kind).lacks;
    }
  }
  return gaps;
}

// What the candidate lacks can only add to a rise, so a failure stands where the base is whole.
Outcome OutcomeOf(double change, double allowance, const BySide<std::string>& gaps) {
  if (!gaps[kBase].empty()) return Outcome::kCannotTell;
  if (std::isinf(change) || stats::Exceeds(change, allowance)) return Outcome::kFailed;
  return gaps[kCandidate].empty() ? Outcome::kFine : Outcome::kCannotTell;
}

void ReportGaps(std::string_view name, const BySide<std::string>& gaps, Findings& findings) {
  const auto report = [&](std::string_view whose, const std::string& gap) {
    if (gap.empty()) return;
    findings.Warn(FindingCode::kIncompleteTotal,
                  fmt::format("{}: {} lacks {}, so its true change is unknown", whose, name, gap));
  };
  if (gaps[kBase] == gaps[kCandidate]) return report("both sides", gaps[kBase]);
  report("base", gaps[kBase]);
  report("candidate", gaps[kCandidate]);
}

}  // namespace

std::string FormatTotal(std::string_view name, double value) {
  if (name.ends_with("_bytes")) return FormatBytes(value);
  return name == "flops" ? FormatDecimalPrefixed(value, "FLOP") : fmt::format("{:.6g}", value);
}

Allowances ParseAllowances(const std::vector<std::string>& options) {
  const std::vector<std::string> names(kTotalNames.begin(), kTotalNames.end());
  Allowances allowances;
  for (const std::string& option : options) {
    const auto [name, rise] = stats::ParseThreshold("--fail-on", option);
    if (std::ranges::count(names, name) == 0) {
      throw UsageError(fmt::format("--fail-on takes one of {}, not '{}'{}",
                                   Listed(names, names.size()), name, Suggestion(name, names)));
    }
    allowances[name] = rise;
  }
  return allowances;
}

ComparedTotals CompareTotals(const BySide<std::vector<RunRecord>>& runs,
                             const Allowances& allowances, bool trusted, Findings& findings) {
  using namespace column;
  ComparedTotals compared{
      {"totals",
       {Text("name"), Real("base"), Real("candidate"), Real("change", xplainer::Unit::kChange),
        Text("moved_by"), Fraction("threshold"), Text("gate")}}};
  for (std::size_t kind = 0; kind < kTotalNames.size(); ++kind) {
    const Total* base = MedianOf(runs[kBase], kind);
    const Total* candidate = MedianOf(runs[kCandidate], kind);
    const bool known = base != nullptr && candidate != nullptr && base->source == candidate->source;
    const auto allowance = allowances.find(kTotalNames.at(kind));
    const bool gated = allowance != allowances.end();
    const double change = !known                            ? NAN
                          : base->value == candidate->value ? 0
                                                            : *candidate->value / *base->value - 1;
    const double allowed = gated ? allowance->second : stats::kDefaultThreshold;
    Outcome outcome = Outcome::kCannotTell;
    if (known) {
      const BySide<std::string> gaps = GapsOf(runs, kind, {base, candidate}, allowed);
      if (trusted) outcome = OutcomeOf(change, allowed, gaps);
      if (gated || change != 0) ReportGaps(kTotalNames.at(kind), gaps, findings);
    }
    if (gated) compared.outcome = stats::Worse(compared.outcome, outcome);
    compared.table.AddRow({kTotalNames.at(kind), base == nullptr ? std::nullopt : base->value,
                           candidate == nullptr ? std::nullopt : candidate->value, change,
                           TextOrNull(known ? MovedBy(kind, *base, *candidate) : ""),
                           gated ? Cell(allowance->second) : Cell(),
                           gated ? Cell(stats::GateName(outcome)) : Cell()});
  }
  return compared;
}

}  // namespace xplainer::diff
