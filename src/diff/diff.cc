#include "diff/diff.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/strings.h"
#include "base/units.h"
#include "diff/causes.h"
#include "diff/op_times.h"
#include "diff/pairs.h"
#include "diff/uncounted.h"
#include "job/folders.h"
#include "table/columns.h"

namespace xplainer::diff {
namespace {

constexpr BySide<std::string_view> kSideNames = {"base", "candidate"};

std::string RunLabel(const BySide<std::vector<RunRecord>>& runs, std::size_t side,
                     const RunRecord& run) {
  if (runs[side].size() == 1) return std::string(kSideNames[side]);
  return fmt::format("{} {}", kSideNames[side], &run - runs[side].data() + 1);
}

// What several runs say alike is said once, after the runs that it is about.
Findings FindingsOfRuns(const BySide<std::vector<RunRecord>>& runs) {
  std::vector<Finding> distinct;
  std::vector<std::vector<std::string>> labels;
  for (const std::size_t side : {kBase, kCandidate}) {
    for (const RunRecord& run : runs[side]) {
      for (const Finding& finding : run.findings.list()) {
        const auto place =
            static_cast<std::size_t>(std::ranges::find(distinct, finding) - distinct.begin());
        if (place == distinct.size()) distinct.push_back(finding);
        labels.resize(distinct.size());
        labels[place].push_back(RunLabel(runs, side, run));
      }
    }
  }
  Findings findings;
  for (std::size_t i = 0; i < distinct.size(); ++i) {
    const bool all = labels[i].size() == runs[kBase].size() + runs[kCandidate].size();
    distinct[i].message.insert(0, (all ? "both sides" : Listed(labels[i])) + ": ");
    findings.Add(distinct[i]);
  }
  return findings;
}

void ReportRunCounts(const BySide<std::vector<RunRecord>>& runs, Findings& findings) {
  const std::size_t base = runs[kBase].size();
  const std::size_t candidate = runs[kCandidate].size();
  if (base == candidate && base > 1) return;
  findings.Warn(
      FindingCode::kRateNotPromised,
      base == candidate
          ? "with one run a side, drift between runs is unseen, so false alarms may pass "
            "5%; give several with --base A B C --candidate D E F"
          : fmt::format("with {} against {}, false alarms may pass 5%; give each side as many",
                        Counted(base, "run"), candidate));
}

// A run with fewer hosts or devices than another has lost their files or their tracing.
void ReportLostHosts(const BySide<std::vector<RunRecord>>& runs, Findings& findings) {
  std::size_t hosts = 0;
  std::size_t devices = 0;
  for (const std::size_t side : {kBase, kCandidate}) {
    for (const RunRecord& run : runs[side]) hosts = std::max(hosts, run.hosts.size());
  }
  for (const std::size_t side : {kBase, kCandidate}) {
    // A candidate may well use more devices than the base.
    for (const RunRecord& run : runs[side]) devices = std::max(devices, run.devices);
    for (const RunRecord& run : runs[side]) {
      if (run.hosts.size() < hosts) {
        findings.Fail(
            FindingCode::kMissingHosts,
            fmt::format("{}: it has {}, and another run has {}; give the missing files, "
                        "or choose the same hosts with --host",
                        RunLabel(runs, side, run), Counted(run.hosts.size(), "host"), hosts));
      } else if (run.devices < devices) {
        findings.Fail(
            FindingCode::kMissingDevices,
            fmt::format("{}: it has {} at work, and another run has {}; if that is meant, "
                        "choose the same ones with --device",
                        RunLabel(runs, side, run), Counted(run.devices, "device"), devices));
      }
    }
  }
}

// Whether the runs timed what they were meant to, so that a difference between them says anything.
bool CheckComparable(const BySide<std::vector<RunRecord>>& runs, const Question& question,
                     Findings& findings) {
  ReportLostHosts(runs, findings);
  std::set<std::string> markers;
  for (const std::size_t side : {kBase, kCandidate}) {
    for (const RunRecord& run : runs[side]) {
      // A sample that a loader has counted is the same thing, whatever the steps are.
      const bool by_samples = question.per_sample && run.intake.sample_shape.empty();
      if (question.calls || question.chosen_marker || by_samples || run.timings.empty()) continue;
      // Names like "train 7" carry their step's number.
      const std::string& name = run.timings.front().name;
      markers.emplace(Trim(WithoutEndDigits(name)));
    }
  }
  if (markers.size() > 1) {
    findings.Fail(FindingCode::kUnlikeSteps,
                  fmt::format("the runs' steps are not the same thing: {}; give one --step-marker "
                              "for all, or compare each program with --calls",
                              Listed({markers.begin(), markers.end()})));
  }
  return markers.size() <= 1 && !findings.Has(FindingCode::kEmptyRun);
}

Table DifferencesTable(const BySide<std::vector<RunRecord>>& runs, Findings& findings) {
  std::map<std::string, BySide<std::set<std::string>>> settings;
  for (const std::size_t side : {kBase, kCandidate}) {
    settings["runs"][side].insert(std::to_string(runs[side].size()));
    for (const RunRecord& run : runs[side]) {
      settings["hosts"][side].insert(std::to_string(run.hosts.size()));
      settings["host_names"][side].insert(run.hosts.begin(), run.hosts.end());
      for (const auto& [name, values] : run.settings)
        settings[name][side].insert(values.begin(), values.end());
    }
  }
  Table table("differences",
              {column::Text("setting"), column::Text("base"), column::Text("candidate")});
  std::vector<std::string> weighty;
  for (const auto& [name, values] : settings) {
    if (values[kBase] == values[kCandidate]) continue;
    const auto text = [&](std::size_t side) {
      return Listed({values[side].begin(), values[side].end()});
    };
    table.AddRow({name, TextOrNull(text(kBase)), TextOrNull(text(kCandidate))});
    if (name != "runs" && name != "counted_steps" && name != "host_names") weighty.push_back(name);
  }
  if (!weighty.empty()) {
    findings.Warn(FindingCode::kUnlikeRuns,
                  fmt::format("the sides differ in {}, which may be part of the change",
                              Listed(weighty, weighty.size())));
  }
  return table;
}

using PeriodsByKind = std::map<std::string, BySide<std::vector<std::vector<double>>>>;

// The steps of one kind, by side and run.
struct JudgedKind {
  std::string name;
  BySide<std::vector<std::vector<double>>> periods_ps;
  stats::Judgement judgement;
};

class Differ {
 public:
  Differ(const BySide<std::vector<RunRecord>>& runs, const Question& question)
      : runs_(runs), question_(question), findings_(FindingsOfRuns(runs)) {
    pairings_ = question.calls ? PairCalls(runs, findings_) : std::vector{PairSteps(runs)};
    only_ops_ = !question.calls && OnlyOpsCompare(runs);
  }

  Report Answer() {
    ReportUnpaired();
    const bool comparable = CheckComparable(runs_, question_, findings_);
    stats::Evidence evidence{.missing = stats::ErrorCodes(findings_)};
    std::vector<stats::Trial> trials;
    std::vector<const Pairing*> judged;
    for (const Pairing& pairing : pairings_) {
      if (!pairing.whole()) continue;
      judged.push_back(&pairing);
      trials.push_back({.base = EstimateOf(pairing, kBase),
                        .candidate = EstimateOf(pairing, kCandidate),
                        .threshold = question_.policy.ThresholdOf(pairing.name),
                        .data_missing = !evidence.missing.empty()});
    }
    evidence.rows = stats::Judge(trials);
    evidence.name_of = [&](std::size_t row) {
      return question_.calls ? judged[row]->Label() : std::string(Subject());
    };
    if (comparable) {
      evidence.overall = Overall(trials);
    } else {
      for (stats::Judgement& row : evidence.rows) {
        row.verdict = stats::Verdict::kCannotTell;
        row.runs_needed.reset();
      }
    }
    // This casts doubt on the times alone, so the totals' gates do not hear of it.
    stats::Evidence timed = evidence;
    for (std::size_t row = 0; row < judged.size(); ++row) {
      WeighUncounted(*judged[row], row, timed);
      WeighTracing(*judged[row], row, timed);
    }
    stats::Decision decision = stats::Gate(question_.policy, timed);
    if (comparable && !question_.calls) JudgeKinds(!evidence.missing.empty(), decision);
    if (question_.policy.gate || question_.allowances.empty()) ReportRunCounts(runs_, findings_);

    // A peak or a count of compiles needs no steps, and the other totals are unknown without them.
    const bool trusted =
        comparable && std::ranges::all_of(evidence.missing, [](const std::string& code) {
          return code == NameOf(FindingCode::kMissingSteps);
        });
    ComparedTotals totals = CompareTotals(runs_, question_.allowances, trusted, findings_);
    Report report{.outcome = stats::Worse(decision.outcome, totals.outcome)};
    report.tables.push_back(VerdictTable(timed.rows, decision));
    report.tables.push_back(CausesTable());
    report.tables.push_back(DifferencesTable(runs_, findings_));
    report.tables.push_back(std::move(totals.table));
    report.findings = findings_.list();
    return report;
  }

 private:
  std::string_view Subject() const {
    return question_.per_sample ? "the time for a sample" : "the step";
  }

  void ReportUnpaired() {
    if (!question_.calls) return;
    BySide<std::vector<std::string>> alone;
    for (const Pairing& pairing : pairings_) {
      if (pairing.whole()) continue;
      alone[pairing.sides[kBase].empty() ? kCandidate : kBase].push_back(pairing.Label());
    }
    if (!alone[kBase].empty())
      findings_.Fail(FindingCode::kMissingCalls, "only the base calls " + Listed(alone[kBase]));
    if (!alone[kCandidate].empty()) {
      findings_.Info(FindingCode::kNewCalls,
                     "only the candidate calls " + Listed(alone[kCandidate]));
    }
  }

  // The whole step also moves with the mix of kinds, which can hide that one of them got slower.
  void JudgeKinds(bool data_missing, stats::Decision& decision) {
    if (pairings_.empty() || !pairings_.front().whole()) return;
    PeriodsByKind by_kind;
    for (const std::size_t side : {kBase, kCandidate}) {
      for (const Measured& run : pairings_.front().sides[side]) {
        for (const auto& [kind, periods_ps] : run.timing->by_kind_ps)
          by_kind[kind][side].push_back(periods_ps);
      }
    }
    // A lone kind is the whole step.
    if (by_kind.size() < 2) return;
    std::vector<stats::Trial> trials;
    for (const auto& [kind, sides] : by_kind) {
      if (sides[kBase].empty() || sides[kCandidate].empty()) continue;
      trials.push_back({.base = stats::LogOfMeanStep(sides[kBase]),
                        .candidate = stats::LogOfMeanStep(sides[kCandidate]),
                        .threshold = question_.policy.ThresholdOf(kind),
                        .data_missing = data_missing});
      kinds_.push_back({kind, sides});
    }
    const std::vector<stats::Judgement> judgements = stats::Judge(trials);
    for (std::size_t i = 0; i < kinds_.size(); ++i) {
      kinds_[i].judgement = judgements[i];
      if (question_.policy.gate && judgements[i].verdict == stats::Verdict::kSlower)
        decision = {Outcome::kFailed};
    }
    const auto is_slower = [](const auto& each) { return each.verdict == stats::Verdict::kSlower; };
    if (!WarnOfMix(by_kind) || decision.outcome != Outcome::kFailed ||
        std::ranges::any_of(judgements, is_slower))
      return;
    decision = {
        Outcome::kCannotTell,
        "No kind of step is slower, but their mix differs. Send both sides the same requests."};
  }

  // Whether the mix of kinds would move the mean step by itself.
  bool WarnOfMix(const PeriodsByKind& by_kind) {
    constexpr double kLeastChange = 0.02;
    BySide<double> steps = {};
    BySide<double> all_ps = {};
    for (const auto& [kind, sides] : by_kind) {
      const double usual_ps = stats::Mean(sides[sides[kBase].empty() ? kCandidate : kBase].front());
      for (const std::size_t side : {kBase, kCandidate}) {
        for (const std::vector<double>& run : sides[side]) {
          steps[side] += static_cast<double>(run.size());
          all_ps[side] += usual_ps * static_cast<double>(run.size());
        }
      }
    }
    const double change =
        (all_ps[kCandidate] / steps[kCandidate]) / (all_ps[kBase] / steps[kBase]) - 1;
    if (!(std::abs(change) > kLeastChange)) return false;
    findings_.Warn(
        FindingCode::kUnlikeMix,
        fmt::format("the sides have other shares of prefill and decode, which alone moves "
                    "the mean step by {}, and the causes with it; go by the kinds' verdicts",
                    FormatChange(change)));
    return true;
  }

  void WeighUncounted(const Pairing& pairing, std::size_t row, stats::Evidence& evidence) {
    constexpr FindingCode kCode = FindingCode::kUncountedOutlier;
    stats::Judgement& judgement = evidence.rows[row];
    const std::optional<HiddenSlowdown> hidden = FindHiddenSlowdown(pairing, judgement.threshold);
    if (!hidden || judgement.verdict == stats::Verdict::kSlower) return;
    findings_.Warn(kCode, fmt::format("candidate: {}; with it the change would be {}. A longer "
                                      "capture would show whether it recurs",
                                      hidden->evidence, FormatChange(hidden->change)));
    if (std::ranges::count(evidence.missing, NameOf(kCode)) == 0)
      evidence.missing.emplace_back(NameOf(kCode));
    if (judgement.verdict == stats::Verdict::kUnchanged ||
        !stats::Exceeds(-hidden->change, judgement.threshold))
      judgement.verdict = stats::Verdict::kCannotTell;
  }

  // Tracing slows a side with more launches more, and hides a change in the devices' work.
  void WeighTracing(const Pairing& pairing, std::size_t row, stats::Evidence& evidence) {
    constexpr FindingCode kCode = FindingCode::kProfilerOverhead;
    BySide<double> traced_ps = {};
    BySide<double> untraced_ps = {};
    for (const std::size_t side : {kBase, kCandidate}) {
      const auto& runs = pairing.sides[side];
      untraced_ps[side] = traced_ps[side] = MeanPeriodPs(runs);
      for (const Measured& run : runs)
        untraced_ps[side] -= run.timing->tracing_cost_ps / static_cast<double>(runs.size());
    }
    stats::Judgement& judgement = evidence.rows[row];
    const auto change = [](const BySide<double>& ps) { return ps[kCandidate] / ps[kBase] - 1; };
    const auto beyond = [&](const BySide<double>& ps) {
      return std::pair(stats::Exceeds(change(ps), judgement.threshold),
                       stats::Exceeds(-change(ps), judgement.threshold));
    };
    if (untraced_ps == traced_ps) return;
    const bool agree = beyond(untraced_ps) == beyond(traced_ps);
    findings_.Warn(
        kCode, fmt::format("without the profiler, {} goes from about {} to {} ({}){}", Subject(),
                           FormatSeconds(untraced_ps[kBase] / 1e12),
                           FormatSeconds(untraced_ps[kCandidate] / 1e12),
                           FormatChange(change(untraced_ps)),
                           agree ? "" : "; `xplainer bench run` times both sides untraced"));
    if (agree) return;
    evidence.missing.emplace_back(NameOf(kCode));
    judgement.verdict = stats::Verdict::kCannotTell;
  }

  stats::Estimate EstimateOf(const Pairing& pairing, std::size_t side) {
    std::vector<std::vector<double>> periods;
    for (const auto& [run, timing] : pairing.sides[side]) {
      periods.push_back(timing->periods_ps);
      const std::optional<stats::Shift> shift = stats::LargestShift(timing->periods_ps);
      if (!shift) continue;
      findings_.Warn(
          FindingCode::kStepTimeShift,
          fmt::format("{}: the time shifts by {} at {} {}{}", RunLabel(runs_, side, *run),
                      FormatChange(shift->change),
                      question_.calls ? pairing.Label() + "'s call" : "step",
                      timing->numbers[shift->index],
                      pairing.sides[side].size() == 1 ? ", so the interval is wider" : ""));
    }
    return stats::LogOfMeanStep(periods);
  }

  // The geometric mean of the changes. Only rows have verdicts.
  static stats::Judgement Overall(const std::vector<stats::Trial>& trials) {
    if (trials.empty()) return {};
    std::vector<stats::SuiteMember> members;
    members.reserve(trials.size());
    for (const stats::Trial& trial : trials) members.push_back({trial});
    stats::Judgement overall = stats::JudgeSuite(members, false);
    overall.verdict = stats::Verdict::kCannotTell;
    return overall;
  }

  Table VerdictTable(const std::vector<stats::Judgement>& judgements,
                     const stats::Decision& decision) const {
    using namespace column;
    Table table("verdict",
                {Text("verdict"), Ps("base_ps"), Ps("candidate_ps"),
                 Real("change", xplainer::Unit::kChange), Real("low", xplainer::Unit::kChange),
                 Real("high", xplainer::Unit::kChange), Real("p_value"), Text("name"),
                 Text("variant"), Integer("runs_needed"), Detail(Integer("base_runs")),
                 Detail(Integer("candidate_runs")), Detail(Integer("base_samples")),
                 Detail(Integer("candidate_samples")), Detail(Fraction("threshold")),
                 Detail(Text("gate")), Detail(Text("gate_reason")), Detail(Text("per"))});
    const std::string_view per = question_.calls        ? "call"
                                 : question_.per_sample ? "sample"
                                                        : "step";
    auto next = judgements.begin();
    const auto add = [&](const Pairing& pairing) {
      const stats::Judgement row = pairing.whole() ? *next++ : stats::Judgement();
      BySide<std::optional<std::int64_t>> ps;
      BySide<std::size_t> samples = {};
      for (const std::size_t side : {kBase, kCandidate}) {
        if (!pairing.sides[side].empty())
          ps[side] = std::llround(MeanPeriodPs(pairing.sides[side]));
        for (const Measured& run : pairing.sides[side])
          samples[side] += run.timing->periods_ps.size();
      }
      table.AddRow({VerdictName(row.verdict), ps[kBase], ps[kCandidate], row.change, row.low,
                    row.high, row.p_value, TextOrNull(pairing.name), TextOrNull(pairing.variant),
                    row.runs_needed, pairing.sides[kBase].size(), pairing.sides[kCandidate].size(),
                    samples[kBase], samples[kCandidate], question_.policy.ThresholdOf(pairing.name),
                    question_.policy.gate ? Cell(stats::GateName(decision.outcome)) : Cell(),
                    TextOrNull(decision.reason), per});
    };
    std::ranges::for_each(pairings_, add);
    if (pairings_.empty()) add({});
    for (const auto& [kind, sides, row] : kinds_) {
      BySide<double> ps = {};
      BySide<std::size_t> samples = {};
      for (const std::size_t side : {kBase, kCandidate}) {
        for (const std::vector<double>& run : sides[side]) {
          ps[side] += stats::Mean(run) / static_cast<double>(sides[side].size());
          samples[side] += run.size();
        }
      }
      table.AddRow({VerdictName(row.verdict), std::llround(ps[kBase]), std::llround(ps[kCandidate]),
                    row.change, row.low, row.high, row.p_value, kind, Cell(), row.runs_needed,
                    sides[kBase].size(), sides[kCandidate].size(), samples[kBase],
                    samples[kCandidate], question_.policy.ThresholdOf(kind),
                    question_.policy.gate ? Cell(stats::GateName(decision.outcome)) : Cell(),
                    TextOrNull(decision.reason), per});
    }
    return table;
  }

  Table CausesTable() {
    using namespace column;
    Table table("causes",
                {Text("name"), Text("kind"), Ps("base_ps"), Ps("candidate_ps"), Ps("delta_ps"),
                 Boolean("stands_out"), Text("what_changed"), Detail(Text("detail")),
                 Detail(Real("base_calls")), Detail(Real("candidate_calls")),
                 Detail(Text("base_name")), Text("scope"), Detail(Text("source")), Text("call")});
    std::string call;
    const auto add = [&](const Cause& cause) {
      if (!question_.match.Matches(cause.name)) return;
      table.AddRow({cause.name, cause.kind, cause.ps[kBase], cause.ps[kCandidate], cause.delta_ps(),
                    cause.stands_out, TextOrNull(cause.what_changed), TextOrNull(cause.detail),
                    cause.calls[kBase], cause.calls[kCandidate], TextOrNull(cause.base_name),
                    TextOrNull(cause.scope), TextOrNull(cause.source), TextOrNull(call)});
    };
    if (only_ops_) {
      findings_.Warn(FindingCode::kOpsCompared,
                     "a side has no steps, so the causes are each op's time for a call, over the "
                     "whole captures; they leave out idle time, and do not sum to a step");
      ForEachOpTime(runs_, add);
    }
    for (const Pairing& pairing : pairings_) {
      if (!pairing.whole()) continue;
      if (question_.calls) call = pairing.Label();
      ForEachCause(pairing.sides, question_.by, findings_, add);
    }
    return table;
  }

  const BySide<std::vector<RunRecord>>& runs_;
  const Question& question_;
  Findings findings_;
  std::vector<Pairing> pairings_;
  bool only_ops_;
  std::vector<JudgedKind> kinds_;
};

}  // namespace

Report Diff(const BySide<std::vector<RunRecord>>& runs, const Question& question) {
  return Differ(runs, question).Answer();
}

}  // namespace xplainer::diff
