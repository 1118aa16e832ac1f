#include "stats/gate.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/strings.h"
#include "base/units.h"
#include "xplainer/error.h"

namespace xplainer::stats {
namespace {

std::string RunsToSettle(std::optional<std::int64_t> runs, const Evidence& evidence) {
  if (!runs) return "It lies at the threshold, so only another threshold would settle it.";
  return fmt::format("About {} {}s a side would settle it.", FormatCount(*runs), evidence.run_noun);
}

// The row that is farthest from no change, of those that are chosen.
template <class Chosen>
std::optional<std::size_t> FarthestRow(const std::vector<Judgement>& rows, Chosen chosen) {
  std::optional<std::size_t> farthest;
  const auto distance = [&](std::size_t i) { return std::abs(rows[i].change.value_or(0)); };
  for (std::size_t i = 0; i < rows.size(); ++i) {
    if (chosen(rows[i]) && (!farthest || distance(i) > distance(*farthest))) farthest = i;
  }
  return farthest;
}

// Empty if there is none.
std::string Doubt(const Policy& policy, const Evidence& evidence) {
  if (!evidence.missing.empty() || evidence.rows.empty()) {
    return fmt::format("Data is missing{}. Measuring it on both sides would settle it.",
                       evidence.missing.empty() ? "" : ": see " + Listed(evidence.missing));
  }
  if (const auto worse = FarthestRow(evidence.rows, std::mem_fn(&Judgement::looks_worse))) {
    const Judgement& row = evidence.rows[*worse];
    return fmt::format("The estimate for {} is {}, but that may be noise. {}",
                       evidence.name_of(*worse), FormatChange(*row.change),
                       RunsToSettle(row.runs_to_gate, evidence));
  }
  const Judgement& overall = evidence.overall;
  if (!overall.high) {
    return "A single measurement shows no spread. " + RunsToSettle(overall.runs_to_gate, evidence);
  }
  if (Exceeds(*overall.high, overall.threshold)) {
    return fmt::format("The overall change may be as much as {}. {}", FormatChange(*overall.high),
                       RunsToSettle(overall.runs_to_gate, evidence));
  }
  const auto unsure = FarthestRow(
      evidence.rows, [](const Judgement& row) { return row.verdict == Verdict::kCannotTell; });
  if (!policy.strict || !unsure) return "";
  return fmt::format("--strict needs a verdict on {}. {}", evidence.name_of(*unsure),
                     RunsToSettle(evidence.rows[*unsure].runs_needed, evidence));
}

}  // namespace

double Policy::ThresholdOf(std::string_view name) const {
  const auto own = FindFamily(thresholds, name);
  return own == thresholds.end() ? threshold : own->second;
}

std::vector<std::string> ErrorCodes(const Findings& findings) {
  std::vector<std::string> codes;
  for (const Finding& finding : findings.list()) {
    if (VoidsResult(finding) && std::ranges::count(codes, finding.code) == 0)
      codes.push_back(finding.code);
  }
  return codes;
}

Decision Gate(const Policy& policy, const Evidence& evidence) {
  if (!policy.gate) return {};
  if (evidence.overall.verdict == Verdict::kSlower ||
      std::ranges::count(evidence.rows, Verdict::kSlower, &Judgement::verdict) > 0) {
    return {Outcome::kFailed};
  }
  std::string doubt = Doubt(policy, evidence);
  return {doubt.empty() ? Outcome::kFine : Outcome::kCannotTell, std::move(doubt)};
}

Outcome Worse(Outcome a, Outcome b) { return a == Outcome::kFailed || b == Outcome::kFine ? a : b; }

std::pair<std::string, double> ParseThreshold(std::string_view option, std::string_view text) {
  const std::size_t equals = text.rfind('=');
  const std::string_view value =
      equals == std::string_view::npos ? "" : Trim(text.substr(equals + 1));
  const std::optional<double> share = ParseFraction(value);
  // "3" would be 300%, and a gate that never closes.
  if (!share || *share < 0 || (*share >= 1 && !value.ends_with('%')))
    throw UsageError(
        fmt::format("{} takes a name and a share, as in NAME=5%, not '{}'", option, text));
  return {std::string(Trim(text.substr(0, equals))), *share};
}

std::string_view GateName(Outcome outcome) {
  if (outcome == Outcome::kFine) return "passed";
  return outcome == Outcome::kFailed ? "failed" : "cannot_tell";
}

}  // namespace xplainer::stats
