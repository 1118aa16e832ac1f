#include "analysis/steps.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/parallel_sort.h"
#include "merge/counted_steps.h"
#include "stats/estimate.h"
#include "table/columns.h"

namespace xplainer::analysis {

using namespace column;

namespace {

// The counted steps' periods, by kind.
std::map<std::string_view, std::vector<double>> KindsOf(const JobSteps& job) {
  std::map<std::string_view, std::vector<double>> kinds;
  for (const JobStep& step : job.steps) {
    if (step.counted) kinds[step.kind].push_back(static_cast<double>(*step.period_ps));
  }
  return kinds;
}

// A language model's kind is worth telling even if all steps have it.
bool HasKinds(const JobSteps& job) {
  const auto first = std::ranges::find_if(job.steps, &JobStep::counted);
  return std::any_of(first, job.steps.end(), [&](const JobStep& step) {
    return step.counted && (step.generates || step.kind != first->kind);
  });
}

// In all of a kind's counted steps, or NaN if any lacks them.
double TokensOf(const JobSteps& job, std::string_view kind) {
  double tokens = 0;
  for (const JobStep& step : job.steps) {
    if (step.counted && step.kind == kind)
      tokens += step.tokens > 0 ? static_cast<double>(step.tokens) : NAN;
  }
  return tokens;
}

// Calls visit(row, time, share) for the rows that match, by descending time.
template <class Visit>
void ForEachBudgetRow(const JobSteps& job, const std::vector<double>& budget, const Pattern& match,
                      Visit visit) {
  // In whole picoseconds, so that no share depends on the order in which a command summed the rows.
  double period_ps = 0;
  std::vector<std::pair<double, const BudgetRow*>> order;
  for (std::size_t i = 0; i < budget.size(); ++i) {
    const double ps = std::round(budget[i]);
    period_ps += ps;
    if (ps > 0 && match.Matches(job.rows[i].name)) order.emplace_back(ps, &job.rows[i]);
  }
  ParallelSort(order, [](const auto& a, const auto& b) {
    return std::tie(b.first, *a.second) < std::tie(a.first, *b.second);
  });
  for (const auto& [ps, row] : order) visit(*row, RoundedPs(ps), ps / period_ps);
}

}  // namespace

std::optional<std::int64_t> RoundedPs(double ps) {
  return std::abs(ps) < 0x1p63 ? std::optional(std::llround(ps)) : std::nullopt;
}

Table StepsTable(const JobSteps& job) {
  Table table("steps",
              {Integer("step"), Ps("start_ps"), Ps("period_ps"), Ps("busy_ps"),
               Detail(Boolean("partial")), Boolean("counted"), Detail(Boolean("inferred")),
               Detail(Boolean("warm_up")), Detail(Boolean("outlier")), Text("note"), Text("kind")});
  const bool several = HasKinds(job);
  const merge::StepContrast contrast(job);
  table.Reserve(job.steps.size());
  for (const JobStep& step : job.steps) {
    std::string note = step.partial     ? "partial"
                       : step.empty     ? "empty"
                       : step.period_ps ? ""
                                        : "last";
    if (step.warm_up || step.outlier)
      note = (step.warm_up ? "warm-up: " : "outlier: ") + contrast.Describe(step);
    table.AddRow({step.number, step.range.start_ps, step.period_ps, step.busy_ps, step.partial,
                  step.counted, job.inferred, step.warm_up, step.outlier, TextOrNull(note),
                  several ? TextOrNull(step.kind) : Cell()});
  }
  return table;
}

Table StepTimeTable(const JobSteps& job) {
  Table table("step_time", {Integer("steps"), Integer("counted"), Ps("median_ps"), Ps("mean_ps"),
                            Ps("stddev_ps"), Ps("min_ps"), Ps("max_ps"), Ps("busy_ps")});
  std::vector<double> periods = job.CountedPeriodsPs();
  if (periods.empty()) return table;
  std::ranges::sort(periods);
  const auto count = static_cast<double>(periods.size());
  const double mean = std::accumulate(periods.begin(), periods.end(), 0.0) / count;
  double squares = 0;
  for (const double period : periods) squares += (period - mean) * (period - mean);
  double busy_ps = 0;
  for (const JobStep& step : job.steps) {
    if (step.counted) busy_ps += step.busy_ps ? static_cast<double>(*step.busy_ps) : NAN;
  }
  table.AddRow({job.steps.size(), periods.size(), RoundedPs(stats::Quantile(periods, 0.5)),
                RoundedPs(mean),
                count > 1 ? RoundedPs(std::sqrt(squares / (count - 1))) : std::nullopt,
                RoundedPs(periods.front()), RoundedPs(periods.back()), RoundedPs(busy_ps / count)});
  return table;
}

Table BudgetTable(const JobSteps& job, const Pattern& match) {
  Table table("budget", {Text("name"), Text("kind"), Ps("per_step_ps"), Fraction("share"),
                         Text("module"), Detail(Text("program_id")), Text("cause")});
  ForEachBudgetRow(job, job.BudgetPs(), match, [&](const BudgetRow& row, Cell ps, double share) {
    table.AddRow({row.name, row.kind, ps, share, TextOrNull(row.module), IdText(row.program_id),
                  TextOrNull(row.CauseName())});
  });
  return table;
}

Table KindsTable(const JobSteps& job) {
  Table table("step_kinds",
              {Text("step_kind"), Integer("steps"), Ps("median_ps"), Ps("mean_ps"),
               Fraction("share"), Text("largest"), Real("tokens"), Real("tokens_per_second")});
  if (!HasKinds(job)) return table;
  const auto by_name = KindsOf(job);
  const auto sum = [](const std::vector<double>& ps) { return std::reduce(ps.begin(), ps.end()); };
  std::vector<std::pair<std::string_view, std::vector<double>>> kinds(by_name.begin(),
                                                                      by_name.end());
  std::ranges::stable_sort(kinds, std::greater(),
                           [](const auto& kind) { return kind.second.size(); });
  const double all_ps = sum(job.CountedPeriodsPs());
  for (const auto& [kind, periods] : kinds) {
    const std::vector<double> budget = job.BudgetPs(kind);
    const auto largest = std::ranges::max_element(budget);
    const double tokens = TokensOf(job, kind);
    table.AddRow({kind, periods.size(), RoundedPs(stats::Median(periods)),
                  RoundedPs(stats::Mean(periods)), sum(periods) / all_ps,
                  *largest > 0
                      ? Cell(job.rows[static_cast<std::size_t>(largest - budget.begin())].name)
                      : Cell(),
                  tokens / static_cast<double>(periods.size()), tokens / sum(periods) * 1e12});
  }
  return table;
}

Table KindBudgetsTable(const JobSteps& job, const Pattern& match) {
  Table table("kind_budgets", {Text("step_kind"), Text("name"), Text("kind"), Ps("per_step_ps"),
                               Fraction("share"), Text("module"), Text("cause")});
  const auto kinds = KindsOf(job);
  if (kinds.size() < 2) return table;
  for (const auto& entry : kinds) {
    ForEachBudgetRow(job, job.BudgetPs(entry.first), match,
                     [&](const BudgetRow& row, Cell ps, double share) {
                       table.AddRow({entry.first, row.name, row.kind, ps, share,
                                     TextOrNull(row.module), TextOrNull(row.CauseName())});
                     });
  }
  return table;
}

Report Steps(Capture& capture, Grouping by) {
  const std::shared_ptr<const JobSteps> read = ReadJobSteps(capture, by);
  const JobSteps& job = *read;
  const Pattern& match = capture.selection().match;
  return capture.Finish(StepsTable(job), StepTimeTable(job), BudgetTable(job, match),
                        KindsTable(job), KindBudgetsTable(job, match));
}

}  // namespace xplainer::analysis
