#include "bench/trend.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "base/parallel.h"
#include "base/strings.h"
#include "bench/history.h"
#include "stats/change_points.h"
#include "table/columns.h"

namespace xplainer::bench {
namespace {

// Where each file of a history belongs.
struct Timeline {
  std::vector<std::string> commits;  // In the order first added.
  std::vector<std::optional<std::size_t>> commit_of;
  std::vector<std::string> machine_of;
};

// CI often gives every job a new host name. Those tell nothing, so such hosts go by their hardware.
std::vector<std::string> MachineLabels(const std::vector<Origin>& origins, Findings& findings) {
  std::map<Machine, std::set<std::string_view>> commits_by_host;
  for (const Origin& origin : origins) commits_by_host[origin.machine].insert(origin.commit);
  struct Fleet {
    std::size_t hosts = 0;
    std::size_t visits = 0;
  };
  std::map<std::string, Fleet> fleets;
  for (const auto& [machine, commits] : commits_by_host) {
    ++fleets[machine.hardware].hosts;
    fleets[machine.hardware].visits += commits.size();
  }
  std::vector<std::string> labels;
  for (const Origin& origin : origins) {
    const Fleet& fleet = fleets[origin.machine.hardware];
    const bool passing = fleet.hosts >= 2 * stats::kShortestLevel && fleet.visits < 2 * fleet.hosts;
    labels.push_back(passing ? origin.machine.hardware : origin.machine.Label());
    if (passing) {
      findings.Info(FindingCode::kHostsMerged,
                    "host names hardly repeat, so hosts with the same hardware count as one "
                    "machine; `bench add --machine` names them");
    }
  }
  return labels;
}

Timeline TimelineOf(const std::vector<Origin>& origins, Findings& findings) {
  Timeline timeline{.machine_of = MachineLabels(origins, findings)};
  timeline.commit_of.resize(origins.size());
  std::map<std::string_view, std::size_t> places;
  std::vector<std::string> nameless;
  for (const std::size_t i : InOrderAdded(origins)) {
    if (origins[i].commit.empty()) {
      nameless.push_back(origins[i].file);
      continue;
    }
    const auto [place, is_new] = places.emplace(origins[i].commit, places.size());
    if (is_new) timeline.commits.push_back(origins[i].commit);
    timeline.commit_of[i] = place->second;
  }
  if (!nameless.empty()) {
    findings.Warn(FindingCode::kNoCommit,
                  "left out files that name no commit: " + Listed(nameless));
  }
  return timeline;
}

// One metric of one benchmark on one machine.
struct Trend {
  const Benchmark* benchmark = nullptr;
  const Series* series = nullptr;
  std::string_view machine;
  std::vector<std::size_t> commits;
  std::vector<double> logarithms;  // Of each commit's geometric mean.
  std::vector<stats::Level> levels;

  bool testable() const {
    return logarithms.size() >= 2 * stats::kShortestLevel &&
           std::ranges::min(logarithms) != std::ranges::max(logarithms);
  }
};

void AddTrends(const Benchmark& benchmark, const Series& series, const Timeline& timeline,
               std::vector<Trend>& trends) {
  std::map<std::string_view, std::map<std::size_t, std::vector<double>>> by_machine;
  for (std::size_t i = 0; i < series.values.size(); ++i) {
    const std::uint32_t origin = series.origins[i];
    if (series.values[i] <= 0 || !timeline.commit_of[origin]) continue;
    by_machine[timeline.machine_of[origin]][*timeline.commit_of[origin]].push_back(
        std::log(series.values[i]));
  }
  for (const auto& [machine, by_commit] : by_machine) {
    Trend& trend = trends.emplace_back(&benchmark, &series, machine);
    for (const auto& [commit, logarithms] : by_commit) {
      trend.commits.push_back(commit);
      trend.logarithms.push_back(stats::Mean(logarithms));
    }
  }
}

Table ChangesTable(const std::vector<Trend>& trends, const Timeline& timeline) {
  using column::Real;
  using column::Text;
  std::multimap<std::size_t, std::pair<const Trend*, std::size_t>> by_commit;
  for (const Trend& trend : trends) {
    for (std::size_t i = 1; i < trend.levels.size(); ++i) {
      by_commit.emplace(trend.commits[trend.levels[i].begin], std::pair(&trend, i));
    }
  }
  Table table("changes", {Text("name"), Text("metric"), Text("commit"),
                          Real("change", Unit::kChange), Text("verdict"), Real("before"),
                          Real("after"), Text("unit"), Text("previous_commit"), Text("machine")});
  for (const auto& [commit, found] : by_commit) {
    const auto& [trend, level] = found;
    const stats::Level& before = trend->levels[level - 1];
    const stats::Level& after = trend->levels[level];
    const double change = std::expm1(after.mean - before.mean);
    table.AddRow({trend->benchmark->name, trend->series->metric, timeline.commits[commit], change,
                  VerdictName(stats::VerdictOfChange(change, trend->series->direction)),
                  std::exp(before.mean), std::exp(after.mean), TextOrNull(trend->series->unit),
                  timeline.commits[trend->commits[after.begin - 1]], TextOrNull(trend->machine)});
  }
  return table;
}

Table SeriesTable(const std::vector<Trend>& trends) {
  using column::Text;
  Table table("series", {Text("name"), Text("metric"), Text("machine"), column::Integer("commits"),
                         column::Integer("changes"), column::Real("latest"), Text("unit"),
                         column::Detail(column::Json("values")),
                         column::Detail(column::Json("commit_rows"))});
  for (const Trend& trend : trends) {
    std::string values;
    for (const double logarithm : trend.logarithms) {
      // Large enough values would round up to infinity, which JSON lacks.
      fmt::format_to(std::back_inserter(values), "{}{:.6g}", values.empty() ? "[" : ",",
                     std::min(std::exp(logarithm), 1e308));
    }
    table.AddRow({trend.benchmark->name, trend.series->metric, TextOrNull(trend.machine),
                  trend.commits.size(), trend.levels.size() - 1, std::exp(trend.logarithms.back()),
                  TextOrNull(trend.series->unit), values += ']',
                  fmt::format("[{}]", fmt::join(trend.commits, ","))});
  }
  return table;
}

// A change needs two commits to show, but a jump at the very last one is worth a look.
void ReportLoneJumps(const std::vector<Trend>& trends, const Timeline& timeline,
                     Findings& findings) {
  constexpr std::size_t kFewestCommits = 8;
  std::vector<std::string> jumps;
  for (const Trend& trend : trends) {
    const auto last_level = std::span(trend.logarithms).subspan(trend.levels.back().begin);
    if (last_level.size() < kFewestCommits || trend.commits.back() + 1 != timeline.commits.size()) {
      continue;
    }
    const std::vector<std::size_t> wild = stats::WildValues(last_level);
    if (!wild.empty() && wild.back() + 1 == last_level.size()) {
      jumps.push_back(SeriesLabel(*trend.benchmark, *trend.series));
    }
  }
  if (jumps.empty()) return;
  findings.Info(FindingCode::kLatestStandsOut,
                fmt::format("at the latest commit, {} jumped; more commits will tell if it lasts",
                            Listed(jumps)));
}

}  // namespace

Report FindChanges(const Input& history, const Selection& selection, double threshold,
                   const std::stop_token& stop) {
  Findings findings;
  Suite suite(selection);
  ReadResults(history, suite, findings, stop);
  suite.Finish("", findings);
  Suite::CheckDirections({&suite}, findings);
  const Timeline timeline = TimelineOf(suite.origins(), findings);
  if (timeline.commits.empty()) {
    throw InputError(
        fmt::format("{}: it names no commits; `bench add` makes a history", history.path));
  }

  std::vector<Trend> trends;
  std::vector<std::string> no_ratio;
  for (const Benchmark& benchmark : suite.benchmarks()) {
    for (const Series& series : benchmark.series) {
      AddTrends(benchmark, series, timeline, trends);
      if (std::ranges::any_of(series.values, [](double value) { return value <= 0; })) {
        no_ratio.push_back(SeriesLabel(benchmark, series));
      }
    }
  }
  const auto tests = std::max<std::ptrdiff_t>(1, std::ranges::count_if(trends, &Trend::testable));
  ParallelFor(trends.size(), [&](std::size_t i) {
    CheckStop(stop);
    trends[i].levels =
        stats::FindLevels(trends[i].logarithms, stats::kSignificance / static_cast<double>(tests),
                          std::log1p(threshold));
  });

  if (!no_ratio.empty()) {
    findings.Warn(FindingCode::kNoRatio,
                  "left out the zero or negative values of " + Listed(no_ratio));
  }
  if (std::ranges::all_of(trends, [](const Trend& trend) {
        return trend.commits.size() < 2 * stats::kShortestLevel;
      })) {
    findings.Warn(FindingCode::kShortHistory,
                  "a change needs two commits before it and two from it on, on one machine; "
                  "`bench compare --base-commit` compares with one commit");
  }
  ReportLoneJumps(trends, timeline, findings);
  Table commits("commits", {column::Text("commit")});
  for (const std::string& commit : timeline.commits) commits.AddRow({commit});
  return {{ChangesTable(trends, timeline), SeriesTable(trends), std::move(commits)},
          findings.list()};
}

}  // namespace xplainer::bench
