#include "stats/verdict.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/parallel.h"
#include "stats/student.h"

namespace xplainer::stats {
namespace {

// The suite's members use up the gate's 5% of false alarms, so it may add only a little.
constexpr double kSuiteSignificance = kSignificance / 10;
// With no spread to go by: what catches a 5% change in 2% of noise.
constexpr std::int64_t kAdvisedRuns = 5;
// So that rounding does not put a change of exactly the threshold beyond it.
constexpr double kRounding = 1e-12;

bool Beyond(double change, double threshold) { return Exceeds(std::abs(change), threshold); }

// The runs a side at which `z` standard errors fit in `margin`.
std::optional<std::int64_t> RunsToResolve(const Trial& trial, const Difference& difference,
                                          double margin, double z) {
  constexpr double kMostRuns = 1e9;
  const auto base_runs = static_cast<double>(trial.base.runs);
  const auto candidate_runs = static_cast<double>(trial.candidate.runs);
  const double run_variance = std::pow(difference.error, 2) / (1 / base_runs + 1 / candidate_runs);
  // The second term allows for the variance being an estimate.
  const double runs = std::ceil(2 * run_variance * std::pow(z / margin, 2) + (z * z + 2) / 4);
  if (!(runs < kMostRuns)) return std::nullopt;
  return static_cast<std::int64_t>(std::max(runs, std::min(base_runs, candidate_runs) + 1));
}

// `critical` is the normal value that a significant change must pass.
void EstimateRuns(const Trial& trial, const Difference& difference, double critical,
                  Judgement& judgement) {
  static const double interval_critical = NormalCritical(kSignificance);
  const double delta = trial.candidate.mean - trial.base.mean;
  const double room_above = std::log1p(trial.threshold) - delta;
  const double room_below = trial.threshold < 1 ? delta - std::log1p(-trial.threshold) : HUGE_VAL;
  const auto to_fit = [&](double room) {
    return RunsToResolve(trial, difference, room, interval_critical);
  };
  judgement.runs_needed = Beyond(*judgement.change, trial.threshold)
                              ? RunsToResolve(trial, difference, std::abs(delta), critical)
                              : to_fit(std::min(room_above, room_below));
  const bool rate = trial.direction == Direction::kHigherIsBetter;
  judgement.runs_to_gate =
      judgement.looks_worse ? judgement.runs_needed : to_fit(rate ? room_below : room_above);
}

Judgement JudgeOne(const Trial& trial, const std::optional<Difference>& difference,
                   bool significant, double critical) {
  const double change = std::expm1(trial.candidate.mean - trial.base.mean);
  const Verdict if_real = VerdictOfChange(change, trial.direction);
  const bool beyond = Beyond(change, trial.threshold);
  Judgement judgement{.change = change, .threshold = trial.threshold};
  judgement.looks_worse = beyond && if_real == Verdict::kSlower;
  if (!difference) {
    judgement.runs_needed = judgement.runs_to_gate = kAdvisedRuns;
    return judgement;
  }
  judgement.low = std::expm1(difference->low);
  judgement.high = std::expm1(difference->high);
  judgement.p_value = difference->p_two_sided();
  if (significant && beyond) {
    judgement.verdict = if_real;
  } else if (Beyond(*judgement.low, trial.threshold) || Beyond(*judgement.high, trial.threshold)) {
    EstimateRuns(trial, *difference, critical, judgement);
  } else if (!trial.data_missing) {
    judgement.verdict = Verdict::kUnchanged;
  }
  return judgement;
}

std::vector<std::optional<Difference>> Differences(std::span<const Trial> trials) {
  constexpr std::size_t kBatch = 256;
  std::vector<std::optional<Difference>> differences(trials.size());
  ParallelForBlocks(trials.size(), kBatch, [&](std::size_t from, std::size_t to) {
    for (std::size_t i = from; i < to; ++i) {
      differences[i] = Welch(trials[i].base, trials[i].candidate);
    }
  });
  return differences;
}

double CostSign(const SuiteMember& member) {
  return member.trial.direction == Direction::kHigherIsBetter ? -1 : 1;
}

// A slow moment on the machine slows every benchmark of a run, so members are not independent.
Estimate SuiteSide(std::span<const SuiteMember> members,
                   std::span<const double> SuiteMember::* side, Estimate Trial::* estimate) {
  const auto count = static_cast<double>(members.size());
  const auto repeats = [&](const SuiteMember& member) { return (member.*side).size(); };
  const auto [fewest, most] = std::ranges::minmax_element(members, {}, repeats);
  const std::size_t runs = repeats(*fewest);
  if (runs > 0 && runs == repeats(*most)) {
    std::vector<double> run_means(runs);
    for (const SuiteMember& member : members) {
      for (std::size_t i = 0; i < runs; ++i) {
        run_means[i] += CostSign(member) * (member.*side)[i] / count;
      }
    }
    return OfRuns(run_means);
  }
  // The repeats cannot be matched into runs.
  std::vector<Estimate> costs;
  costs.reserve(members.size());
  for (const SuiteMember& member : members) {
    costs.emplace_back(member.trial.*estimate).mean *= CostSign(member);
  }
  return MeanOf(costs);
}

}  // namespace

bool Exceeds(double change, double threshold) { return change > threshold + kRounding; }

std::string_view VerdictName(Verdict verdict) {
  static constexpr std::array<std::string_view, 5> kNames = {"unchanged", "cannot_tell", "faster",
                                                             "slower", "changed"};
  return kNames.at(static_cast<std::size_t>(verdict));
}

Verdict VerdictOfChange(double change, Direction direction) {
  if (direction == Direction::kUnknown) return Verdict::kChanged;
  const bool worse = (change > 0) == (direction == Direction::kLowerIsBetter);
  return worse ? Verdict::kSlower : Verdict::kFaster;
}

std::vector<Judgement> Judge(std::span<const Trial> trials, double level) {
  const std::vector<std::optional<Difference>> differences = Differences(trials);
  std::vector<Judgement> judgements(trials.size());
  for (const bool known : {true, false}) {
    std::vector<std::size_t> family;
    std::vector<double> p_worse;
    std::vector<double> p_better;
    for (std::size_t i = 0; i < trials.size(); ++i) {
      if (known == (trials[i].direction == Direction::kUnknown)) continue;
      if (!differences[i]) {
        judgements[i] = JudgeOne(trials[i], std::nullopt, false, 0);
        continue;
      }
      const bool rate = trials[i].direction == Direction::kHigherIsBetter;
      family.push_back(i);
      p_worse.push_back(rate ? differences[i]->p_below : differences[i]->p_above);
      p_better.push_back(rate ? differences[i]->p_above : differences[i]->p_below);
    }
    if (family.empty()) continue;
    const std::vector<bool> worse = Holm(p_worse, level);
    const std::vector<bool> better = Holm(p_better, level);
    const double critical = NormalCritical(level / static_cast<double>(family.size()));
    for (std::size_t k = 0; k < family.size(); ++k) {
      const std::size_t i = family[k];
      judgements[i] = JudgeOne(trials[i], differences[i], worse[k] || better[k], critical);
    }
  }
  return judgements;
}

Judgement JudgeSuite(std::span<const SuiteMember> members, bool data_missing) {
  std::vector<double> allowed(members.size());
  std::ranges::transform(members, allowed.begin(), [](const SuiteMember& member) {
    return std::log1p(member.trial.threshold);
  });
  const Trial trial{.base = SuiteSide(members, &SuiteMember::base, &Trial::base),
                    .candidate = SuiteSide(members, &SuiteMember::candidate, &Trial::candidate),
                    .threshold = std::expm1(Mean(allowed)),
                    .data_missing = data_missing};
  return Judge({&trial, 1}, kSuiteSignificance).front();
}

}  // namespace xplainer::stats
