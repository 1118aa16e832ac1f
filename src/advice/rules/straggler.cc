#include "advice/rules/straggler.h"

#include "advice/rule.h"

namespace xplainer::advice {

const Rule kStraggler = {
    .code = "straggler",
    .meaning = "One rank takes longer than the others, which wait for it in collectives.",
    .command = "collectives",
    .remedies = {{kAlways,
                  "even out that work over the ranks, or check that machine; `xplainer "
                  "collectives` shows who arrives last"},
                 {kLaunchesWork,
                  "its host is slower at launching, so see what else runs on its cores, bind each "
                  "rank to cores of its own, or replay the step as a graph"},
                 {kHeldUp,
                  "its work is launched and yet waits, so look for another process on its device"}},
};

void AddStraggler(const merge::Straggler& straggler, const JobTopics& topics, const Job& job,
                  const Predictor& predictor, std::vector<Advice>& all) {
  const double period_ps = topics.period_ps();
  const std::vector<std::string>& others = straggler.also_late;
  std::optional<double> saving_ps = predictor.SavingPs(
      {.no_stragglers = true, .host = others.empty() ? std::string_view(straggler.host) : ""});
  // The wait for it was measured, and a simulation that does not show it lacks something.
  if (saving_ps < straggler.excess_ps / 2) saving_ps.reset();

  // That much of the collectives' time is the wait for it, which their remedies would leave.
  double communication_ps = 0;
  const auto communicates = [](std::optional<Code> code) {
    return code == Code::kCommunication || code == Code::kSmallCollectives;
  };
  for (const Topic& topic : topics.all())
    communication_ps += communicates(topic.waste) ? topic.ps : 0;
  const double left = 1 - straggler.wait_ps / std::max(communication_ps, straggler.wait_ps);
  for (Advice& advice : all) {
    double own = 1;
    if (communicates(advice.code)) {
      // What a pipeline's stages spend in receives is nearly all waiting.
      own = hlo::IsPointToPoint(advice.name) ? 0 : left;
    } else if (advice.code == Code::kHostBound && advice.name == straggler.row) {
      // What the usual rank spends there is left. The prediction was for the late rank's time too.
      own = std::max(1 - (straggler.excess_ps - straggler.wait_ps) / advice.ps, 0.0);
      advice.predicted_ps.reset();
    } else {
      continue;
    }
    advice.ps *= own * advice.ps < kLeastShare * period_ps ? 0 : own;
    advice.removable_ps *= own;
  }
  std::erase_if(all, [](const Advice& advice) { return advice.ps == 0; });

  const std::string rank =
      straggler.host + (straggler.device.empty() ? "" : " " + straggler.device);
  // Pauses all over its code are those of a host that does not get its cores.
  const bool pauses = straggler.row.empty() && straggler.idles;
  const Facts facts = pauses || straggler.row == CauseName(Cause::kDispatch) ? kLaunchesWork
                      : straggler.row == CauseName(Cause::kUnexplained)      ? job.known & kHeldUp
                                                                             : kAlways;
  // The sentence has the time of its one row.
  const bool has_more =
      !straggler.row.empty() && straggler.excess_ps > kNotablyMore * straggler.row_ps;
  all.push_back(
      {Code::kStraggler, rank, straggler.excess_ps, straggler.excess_ps, saving_ps,
       fmt::format(
           "the other ranks wait for {}, which spends {} more than they do in {}, of the "
           "{} of {}{}{}",
           rank,
           FormatSeconds((straggler.row.empty() ? straggler.excess_ps : straggler.row_ps) / 1e12),
           pauses                  ? "pauses of its host"
           : straggler.row.empty() ? "its own work"
                                   : straggler.row,
           topics.WholeName(/*has_steps=*/true), FormatSeconds(period_ps / 1e12),
           others.empty() ? "" : "; they also wait for " + Listed(others),
           has_more ? "; in all it has " + FormatSeconds(straggler.excess_ps / 1e12) + " more to do"
                    : ""),
       job.RemedyOf(kStraggler, facts)});
}

}  // namespace xplainer::advice
