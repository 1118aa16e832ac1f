#include "bench/compare.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <numeric>
#include <set>

#include "base/parallel.h"
#include "base/strings.h"
#include "bench/cases.h"
#include "bench/failures.h"
#include "bench/unlike_settings.h"
#include "table/columns.h"

namespace xplainer::bench {
namespace {

using stats::Direction;
using stats::Verdict;

constexpr std::array<std::string_view, 2> kSideNames = {"base", "candidate"};

// One side of a row.
struct Sample {
  const Series* series = nullptr;
  const Suite* suite = nullptr;
  std::vector<double> logarithms;  // One for each repeat that counts, where they were kept.
  std::optional<double> centre;
  std::optional<stats::Estimate> estimate;  // Of its logarithm; nothing if there is no ratio.
  std::vector<std::size_t> wild;

  std::size_t FilesRead() const {
    std::size_t files = 0;
    const std::vector<std::uint32_t>& origins = series->origins;
    for (std::size_t i = 0; i < origins.size(); ++i)
      files += i == 0 || origins[i] != origins[i - 1];
    return files;
  }

  bool SharesProcesses() const {
    const std::vector<std::uint32_t>& origins = series->origins;
    return std::ranges::adjacent_find(origins, [&](std::uint32_t a, std::uint32_t b) {
             return a == b && suite->origins()[a].one_process();
           }) != origins.end();
  }

  // Makes the repeats of each process one.
  void PoolProcesses() {
    std::vector<double> pooled;
    for (std::size_t begin = 0, end = 0; begin < logarithms.size(); begin = end) {
      const std::uint32_t origin = series->origins[begin];
      ++end;
      while (end < logarithms.size() && series->origins[end] == origin &&
             suite->origins()[origin].one_process()) {
        ++end;
      }
      pooled.push_back(stats::Mean(std::span(logarithms).subspan(begin, end - begin)));
    }
    logarithms = std::move(pooled);
  }

  // A harness's summary is an arithmetic mean, so what stands beside it must be one too.
  void MeasureMean() {
    const std::vector<double>& values = series->values;
    if (values.empty()) return;
    const std::optional<Spread>& spread = series->spread;
    centre = stats::Mean(values);
    std::vector<double> ratios;
    ratios.reserve(values.size());
    for (const double value : values) ratios.push_back(value / *centre);
    estimate = spread ? stats::OfSummary(1, spread->deviation / *centre, spread->rounds)
                      : stats::OfRuns(ratios);
    estimate->mean = std::log(*centre);
  }

  void Measure(bool by_process) {
    const std::vector<double>& values = series->values;
    if (values.empty()) return;
    const auto [least, most] = std::ranges::minmax(values);
    if (least == most) centre = least;
    if (least <= 0) return;
    logarithms = stats::Logarithms(values);
    wild = stats::WildValues(logarithms);
    if (by_process) PoolProcesses();
    estimate = stats::OfRuns(logarithms);
    if (!centre) centre = std::exp(estimate->mean);
  }

  std::size_t repeats() const { return estimate ? estimate->runs : series->values.size(); }
};

struct Pair {
  const Benchmark* benchmark = nullptr;
  std::array<Sample, 2> sides;
  bool pooled = false;
  bool one_process = false;
  stats::Trial trial;
  stats::Judgement judgement;

  const Series& series() const { return *sides[0].series; }
  bool same_unit() const { return series().unit == sides[1].series->unit; }
  bool has_ratio() const { return same_unit() && sides[0].estimate && sides[1].estimate; }
  bool incomplete() const {
    return series().incomplete || sides[1].series->incomplete || !same_unit();
  }
  bool gates() const { return series().direction != Direction::kUnknown; }

  // Memory may be 0, which has no logarithm.
  bool has_zero() const {
    return gates() && same_unit() && std::ranges::any_of(sides, [](const Sample& side) {
             return std::ranges::count(side.series->values, 0.0) > 0;
           });
  }

  void Measure() {
    if (has_zero()) {
      for (Sample& side : sides) {
        const std::vector<double>& values = side.series->values;
        if (!values.empty()) side.centre = stats::Mean(values);
        if (side.centre > 0 && series().quantity == Quantity::kAllocations) side.MeasureMean();
      }
      return;
    }
    if (series().spread || sides[1].series->spread) {
      one_process = true;
      for (Sample& side : sides) side.MeasureMean();
      return;
    }
    one_process = sides[0].SharesProcesses() || sides[1].SharesProcesses();
    pooled = one_process && sides[0].FilesRead() > 1 && sides[1].FilesRead() > 1;
    for (Sample& side : sides) side.Measure(pooled);
  }
};

class Comparison {
 public:
  Comparison(const Suite& base, const Suite& candidate, const stats::Policy& policy,
             Findings& findings)
      : suites_{&base, &candidate}, policy_(policy), findings_(findings) {}

  Report Run() {
    Match();
    JudgeRows();
    ReportOrigins();
    ReportUnlikeSettings(*suites_[0], *suites_[1], findings_);
    ReportRisenFailures();
    stats::Evidence evidence{.overall = JudgeOverall(), .run_noun = "repeat"};
    ReportRepeats();
    evidence.missing = MissingData();
    std::vector<const Pair*> gated;
    for (const Pair& pair : pairs_) {
      if (!pair.gates() || (!pair.has_ratio() && pair.judgement.verdict != Verdict::kSlower))
        continue;
      gated.push_back(&pair);
      evidence.rows.push_back(pair.judgement);
    }
    evidence.name_of = [&](std::size_t row) { return Label(*gated[row]); };
    const stats::Decision decision = stats::Gate(policy_, evidence);
    Report report{.outcome = decision.outcome};
    report.tables.push_back(ComparisonTable());
    report.tables.push_back(SuiteTable(evidence.overall, decision));
    report.tables.push_back(std::move(unmatched_));
    report.tables.push_back(WildTable());
    report.findings = findings_.list();
    return report;
  }

 private:
  std::vector<std::string> MissingData() const {
    std::vector<std::string> codes = stats::ErrorCodes(findings_);
    // A wrong value in the base alone is what the candidate may be there to fix.
    if (!suites_[1]->has_values_out_of_bounds())
      std::erase(codes, NameOf(FindingCode::kOutOfBounds));
    return codes;
  }

  void Match() {
    std::array<std::vector<std::string>, 2> alone;
    pairs_.reserve(2 * suites_[0]->benchmarks().size());
    for (const std::size_t side : {0, 1}) {
      const Suite& others = *suites_[1 - side];
      auto next = others.benchmarks().begin();
      for (const Benchmark& benchmark : suites_[side]->benchmarks()) {
        // The sides mostly have one order, which saves a search.
        const Benchmark* other = next == others.benchmarks().end() ? nullptr : &*next++;
        if (other == nullptr || other->name != benchmark.name) other = others.Find(benchmark.name);
        if (benchmark.skipped) continue;
        MatchBenchmark(benchmark, other != nullptr && other->skipped ? nullptr : other, side,
                       alone[side]);
      }
    }
    if (!alone[0].empty())
      findings_.Fail(FindingCode::kMissingBenchmarks, "only the base has " + Listed(alone[0]));
    if (!alone[1].empty())
      findings_.Info(FindingCode::kNewBenchmarks, "only the candidate has " + Listed(alone[1]));
  }

  void MatchBenchmark(const Benchmark& benchmark, const Benchmark* other, std::size_t side,
                      std::vector<std::string>& alone) {
    if (other == nullptr) alone.push_back(benchmark.name);
    for (const Series& series : benchmark.series) {
      const Series* twin = other == nullptr ? nullptr : other->Find(series.metric);
      if (twin != nullptr) {
        if (side == 0)
          pairs_.push_back({&benchmark, {{{&series, suites_[0]}, {twin, suites_[1]}}}});
        continue;
      }
      unmatched_.AddRow({benchmark.name, series.metric, kSideNames[side]});
      // A budget's rows come and go with the code, and their time is still in the step's.
      if (other != nullptr && series.direction != Direction::kUnknown &&
          !series.metric.starts_with(kBudgetPrefix)) {
        alone.push_back(SeriesLabel(benchmark, series));
      }
    }
  }

  // Allocations that start or cease are beyond any threshold. Returns false if neither is shown.
  static bool JudgeAgainstZero(Pair& pair) {
    const auto& [base, candidate] = pair.sides;
    if (pair.series().quantity != Quantity::kAllocations || !base.centre || !candidate.centre)
      return false;
    const std::vector<double>& values = candidate.series->values;
    const bool ceased = *candidate.centre == 0;
    if (!ceased && (values.size() < 2 || std::ranges::min(values) == 0)) return false;
    pair.judgement.verdict = stats::VerdictOfChange(ceased ? -1 : 1, pair.series().direction);
    if (ceased) pair.judgement.change = -1;
    return true;
  }

  void JudgeRows() {
    ParallelFor(pairs_.size(), [&](std::size_t i) { pairs_[i].Measure(); });
    std::vector<stats::Trial> trials;
    std::vector<std::string> no_ratio;
    std::vector<std::string> unmeasured;
    std::array<std::vector<std::string>, 2> unlike;  // Of those that do not gate, and that do.
    for (Pair& pair : pairs_) {
      const auto& [base, candidate] = pair.sides;
      if (pair.has_ratio()) {
        pair.trial = {*base.estimate, *candidate.estimate, pair.series().direction,
                      policy_.ThresholdOf(pair.benchmark->name), pair.incomplete()};
        trials.push_back(pair.trial);
      } else if (!pair.same_unit()) {
        unlike[pair.gates() ? 1 : 0].push_back(fmt::format(
            "{} in '{}' and '{}'", Label(pair), base.series->unit, candidate.series->unit));
      } else if (base.centre && base.centre == candidate.centre && !pair.incomplete()) {
        pair.judgement = {.verdict = Verdict::kUnchanged, .change = 0};
      } else if (pair.has_zero() && !pair.incomplete()) {
        if (!JudgeAgainstZero(pair)) unmeasured.push_back(Label(pair));
      } else if (!pair.incomplete()) {
        no_ratio.push_back(Label(pair));
      }
    }
    const std::vector<stats::Judgement> judgements = stats::Judge(trials);
    auto next = judgements.begin();
    for (Pair& pair : pairs_) {
      if (pair.has_ratio()) pair.judgement = *next++;
    }
    if (!unlike[0].empty())
      findings_.Info(FindingCode::kMixedUnits, "the sides have " + Listed(unlike[0]));
    if (!unlike[1].empty())
      findings_.Fail(FindingCode::kMixedUnits, "the sides have " + Listed(unlike[1]));
    if (!unmeasured.empty())
      findings_.Fail(FindingCode::kZeroResult,
                     "only some results are zero for " + Listed(unmeasured));
    if (!no_ratio.empty()) {
      findings_.Warn(FindingCode::kNoRatio,
                     "zero or negative values give no ratio for " + Listed(no_ratio));
    }
  }

  // Each benchmark counts once, by its wall time if it has one, and by memory if it has nothing
  // else.
  stats::Judgement JudgeOverall() {
    for (const Pair& pair : pairs_) {
      if (!pair.gates() || !pair.has_ratio()) continue;
      if (leads_.empty() || leads_.back()->benchmark != pair.benchmark) {
        leads_.push_back(&pair);
      } else if (pair.series().metric == kWallTime || (IsMemory(leads_.back()->series().quantity) &&
                                                       !IsMemory(pair.series().quantity))) {
        leads_.back() = &pair;
      }
    }
    if (leads_.empty()) {
      findings_.Fail(
          FindingCode::kNothingToCompare,
          pairs_.empty()
              ? "the sides have no result of the same name and metric"
              : "the sides share no usable metric of known direction; --lower-is-better and "
                "--higher-is-better give a metric one");
      return {};
    }
    std::vector<stats::SuiteMember> members;
    members.reserve(leads_.size());
    for (const Pair* lead : leads_) {
      members.push_back({lead->trial, lead->sides[0].logarithms, lead->sides[1].logarithms});
    }
    const bool data_missing = !MissingData().empty();
    stats::Judgement overall = stats::JudgeSuite(members, data_missing);
    // A suite of one is that benchmark, and must not contradict it.
    if (const stats::Judgement& only = leads_.front()->judgement; leads_.size() == 1) {
      const bool unsure = data_missing && only.verdict == Verdict::kUnchanged;
      overall.verdict = unsure ? Verdict::kCannotTell : only.verdict;
      overall.runs_needed = only.runs_needed;
    }
    return overall;
  }

  void ReportRepeats() {
    std::vector<std::string> uneven;
    bool one_process = false;
    bool pooled = false;
    for (const Pair* pair : leads_) {
      const std::size_t base = pair->sides[0].repeats();
      const std::size_t candidate = pair->sides[1].repeats();
      if (base != candidate || base == 1) {
        uneven.push_back(fmt::format("{} ({} against {})", Label(*pair), base, candidate));
      }
      pooled |= pair->pooled;
      one_process |= pair->one_process && !pair->pooled;
    }
    if (!uneven.empty()) {
      findings_.Warn(FindingCode::kRateNotPromised,
                     "at most 5% of false alarms is promised only for equal numbers of repeats, "
                     "two or more a side, so not for " +
                         Listed(uneven, 3));
    }
    if (one_process) {
      findings_.Info(FindingCode::kOneProcess,
                     "repeats within one process do not show the drift between runs, so false "
                     "alarms may pass 5%; give a folder of several runs a side");
    }
    if (pooled) {
      findings_.Info(FindingCode::kPooledRepeats,
                     "repeats within one process are not independent, so each file counts as one");
    }
  }

  // These are counters and metrics, which leave their results standing, unlike a row's columns.
  void ReportRisenFailures() {
    std::map<std::string_view, Tally> tallies;
    std::vector<std::string> risen;
    for (const Pair& pair : pairs_) {
      const Series& base = pair.series();
      const Series& candidate = *pair.sides[1].series;
      if (pair.gates() || base.values.empty() || candidate.values.empty() ||
          stats::Mean(candidate.values) <= kClearRatio * std::abs(stats::Mean(base.values))) {
        continue;
      }
      const auto [tally, is_new] = tallies.try_emplace(base.metric);
      if (is_new) tally->second = TallyOf(base.metric);
      if (tally->second == Tally::kFailures || tally->second == Tally::kErrorRate)
        risen.push_back(Label(pair));
    }
    if (!risen.empty())
      findings_.Fail(FindingCode::kFailedResult,
                     "the candidate has more failures: " + Listed(risen));
  }

  void ReportOrigins() {
    std::array<std::set<std::string>, 2> hardware;
    std::array<std::set<std::size_t>, 2> devices;
    for (const std::size_t side : {0, 1}) {
      std::set<std::string> commits;
      for (const Origin& origin : suites_[side]->origins()) {
        if (origin.devices > 0) devices[side].insert(origin.devices);
        if (!origin.commit.empty()) commits.insert(origin.commit);
        if (!origin.machine.hardware.empty()) hardware[side].insert(origin.machine.hardware);
      }
      if (commits.size() < 2) continue;
      findings_.Warn(FindingCode::kMixedCommits,
                     fmt::format("the {} mixes the commits {}", kSideNames[side],
                                 Listed({commits.begin(), commits.end()})));
    }
    if (!devices[0].empty() && !devices[1].empty() && devices[0] != devices[1] &&
        *devices[1].begin() < *devices[0].rbegin()) {
      findings_.Fail(FindingCode::kMissingDevices,
                     fmt::format("the candidate has results from {}, and the base from {}",
                                 Counted(*devices[1].begin(), "device"), *devices[0].rbegin()));
    }
    if (hardware[0].empty() || hardware[1].empty() || hardware[0] == hardware[1]) return;
    findings_.Warn(FindingCode::kUnlikeMachines,
                   fmt::format("the base ran on {}, and the candidate on {}",
                               Listed({hardware[0].begin(), hardware[0].end()}),
                               Listed({hardware[1].begin(), hardware[1].end()})));
  }

  static std::string Label(const Pair& pair) { return SeriesLabel(*pair.benchmark, pair.series()); }

  Table ComparisonTable() const {
    using column::Integer;
    using column::Real;
    using column::Text;
    Table table(
        "comparison",
        {Text("name"), Text("metric"), Real("base"), Real("candidate"),
         Real("change", Unit::kChange), Real("low", Unit::kChange), Real("high", Unit::kChange),
         Real("p_value"), Text("verdict"), Integer("repeats_needed"), Text("unit"), Text("better"),
         column::Detail(Integer("base_repeats")), column::Detail(Integer("candidate_repeats")),
         column::Detail(column::Fraction("threshold"))});
    for (const Verdict verdict : {Verdict::kSlower, Verdict::kFaster, Verdict::kChanged,
                                  Verdict::kCannotTell, Verdict::kUnchanged}) {
      for (const Pair& pair : pairs_) {
        const stats::Judgement& row = pair.judgement;
        if (row.verdict != verdict) continue;
        const Series& series = pair.series();
        const auto& [base, candidate] = pair.sides;
        table.AddRow({pair.benchmark->name, series.metric, base.centre, candidate.centre,
                      row.change, row.low, row.high, row.p_value, VerdictName(verdict),
                      row.runs_needed,
                      series.unit.empty() || !pair.same_unit() ? Cell() : series.unit,
                      BetterName(series.direction), base.repeats(), candidate.repeats(),
                      policy_.ThresholdOf(pair.benchmark->name)});
      }
    }
    return table;
  }

  Table SuiteTable(const stats::Judgement& overall, const stats::Decision& decision) const {
    using column::Real;
    Table table("suite",
                {column::Integer("benchmarks"), Real("change", Unit::kChange),
                 Real("low", Unit::kChange), Real("high", Unit::kChange), Real("p_value"),
                 column::Text("verdict"), column::Integer("repeats_needed"),
                 column::Fraction("threshold"), column::Text("gate"), column::Text("gate_reason")});
    table.AddRow({leads_.size(), overall.change, overall.low, overall.high, overall.p_value,
                  VerdictName(overall.verdict), overall.runs_needed, policy_.threshold,
                  policy_.gate ? Cell(stats::GateName(decision.outcome)) : Cell(),
                  TextOrNull(decision.reason)});
    return table;
  }

  Table WildTable() {
    Table table("wild_repeats",
                {column::Text("name"), column::Text("metric"), column::Text("side"),
                 column::Integer("repeat"), column::Real("value"), column::Real("median")});
    for (const Pair& pair : pairs_) {
      for (const std::size_t side : {0, 1}) {
        const Sample& sample = pair.sides[side];
        if (sample.wild.empty()) continue;
        const double median = stats::Median(sample.series->values);
        for (const std::size_t place : sample.wild) {
          table.AddRow({pair.benchmark->name, pair.series().metric, kSideNames[side], place + 1,
                        sample.series->values[place], median});
        }
      }
    }
    if (table.rows() > 0) {
      findings_.Info(FindingCode::kWildRepeats,
                     fmt::format("{} far from the rest; they still count, and widen the intervals",
                                 Counted(table.rows(), "repeat")));
    }
    return table;
  }

  std::array<const Suite*, 2> suites_;
  const stats::Policy& policy_;
  Findings& findings_;
  std::vector<Pair> pairs_;
  std::vector<const Pair*> leads_;
  Table unmatched_{"unmatched",
                   {column::Text("name"), column::Text("metric"), column::Text("only_in")}};
};

}  // namespace

Report Compare(Suite& base, Suite& candidate, const stats::Policy& policy, Findings& findings) {
  Suite::SettleNames({&base, &candidate});
  base.ExcuseSkipsOf(candidate);
  std::array<Findings, 2> own;
  ParallelFor(2, [&](std::size_t side) {
    (side == 0 ? base : candidate).Finish(fmt::format("in the {}, ", kSideNames[side]), own[side]);
  });
  for (const Findings& side : own) findings.Add(side.list());
  Suite::CheckDirections({&base, &candidate}, findings);
  return Comparison(base, candidate, policy, findings).Run();
}

}  // namespace xplainer::bench
