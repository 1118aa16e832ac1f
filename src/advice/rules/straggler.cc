#include "advice/rules/straggler.h"

#include "advice/rule.h"

namespace xplainer::advice {

constinit const Rule kStraggler = {
    .code = "straggler",
    .meaning = "One rank takes longer than the others, which wait for it in collectives.",
    .command = "collectives",
    .remedies = {{kAlways,
                  "even out that work over the ranks, or check that machine; `xplainer "
                  "collectives` shows who arrives last"}},
};

void AddStraggler(const merge::Straggler& straggler, const JobTopics& topics,
                  const Predictor& predictor, std::vector<Advice>& all) {
  // A change on every rank is only worth naming too if it gains this much more.
  constexpr double kWorthMore = 1.25;
  const double period_ps = topics.period_ps();
  std::optional<double> saving_ps =
      predictor.SavingPs({.no_stragglers = true, .host = straggler.host});
  // The wait for it was measured, and a simulation that does not show it lacks something.
  if (saving_ps < kLeastShare * period_ps) saving_ps.reset();
  const double gain_ps = saving_ps.value_or(straggler.excess_ps);
  std::erase_if(all, [&](const Advice& advice) {
    return advice.code == Code::kHostBound && advice.name == straggler.row &&
           advice.predicted_ps.value_or(advice.removable_ps) < kWorthMore * gain_ps;
  });

  // That much of the collectives' time is the wait for it, which their remedies would leave.
  double communication_ps = 0;
  const auto communicates = [](std::optional<Code> code) {
    return code == Code::kCommunication || code == Code::kSmallCollectives;
  };
  for (const Topic& topic : topics.all())
    communication_ps += communicates(topic.waste) ? topic.ps : 0;
  const double left = 1 - straggler.wait_ps / std::max(communication_ps, straggler.wait_ps);
  for (Advice& advice : all) {
    if (!communicates(advice.code)) continue;
    // What a pipeline's stages spend in receives is nearly all waiting.
    const double own = hlo::IsPointToPoint(advice.name) ? 0 : left;
    advice.ps *= own;
    advice.removable_ps *= own;
  }
  std::erase_if(all, [&](const Advice& advice) {
    return communicates(advice.code) && advice.ps < kLeastShare * period_ps;
  });

  const std::string rank =
      straggler.host + (straggler.device.empty() ? "" : " " + straggler.device);
  all.push_back(
      {Code::kStraggler, rank, straggler.excess_ps, straggler.excess_ps, saving_ps,
       fmt::format(
           "the other ranks wait for {}, which spends {} more than they do in {}, of the "
           "mean step of {}",
           rank,
           FormatSeconds((straggler.row.empty() ? straggler.excess_ps : straggler.row_ps) / 1e12),
           straggler.row.empty() ? "its own work" : straggler.row, FormatSeconds(period_ps / 1e12)),
       kStraggler.RemedyFor(kAlways)});
}

}  // namespace xplainer::advice
