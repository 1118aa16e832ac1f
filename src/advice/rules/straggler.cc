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

void AddStraggler(const JobTopics& topics, const Predictor& predictor, std::vector<Advice>& all) {
  // Ranks differ by a few percent in any job.
  constexpr double kLeastExcess = 0.08;
  // A change on every rank is only worth naming too if it gains this much more.
  constexpr double kWorthMore = 1.25;
  const double period_ps = topics.period_ps();
  double communication_ps = 0;
  for (const Topic& topic : topics.all()) {
    if (topic.waste == Code::kCommunication || topic.waste == Code::kSmallCollectives)
      communication_ps += topic.ps;
  }
  if (communication_ps < kLeastShare * period_ps || !predictor.SavingPs({})) return;
  const simulation::Link excess = predictor.simulator().LargestExcess();
  if (excess.ps < kLeastExcess * period_ps) return;
  const std::optional<double> saving_ps =
      predictor.SavingPs({.no_stragglers = true, .host = excess.lane->host});
  if (saving_ps < kLeastShare * period_ps) return;
  const Topic& topic = topics.all()[excess.label];
  const std::string& doing = topic.subject.empty() ? topic.largest_row : topic.subject;
  const std::string rank = excess.lane->kind == simulation::LaneKind::kDevice
                               ? excess.lane->host + " " + excess.lane->name
                               : excess.lane->host;
  std::erase_if(all, [&](const Advice& advice) {
    return advice.code == Code::kHostBound && advice.name == doing &&
           advice.predicted_ps < kWorthMore * *saving_ps;
  });
  // That much of the collectives' time is the wait for it, which their remedies would leave.
  for (Advice& advice : all) {
    if (advice.code == Code::kCommunication || advice.code == Code::kSmallCollectives)
      advice.removable_ps *= std::max(1 - excess.ps / communication_ps, 0.0);
  }
  all.push_back(
      {Code::kStraggler, rank, excess.ps, excess.ps, saving_ps,
       fmt::format("the other ranks wait for {}, which spends {} more than they do in {}, of the "
                   "mean step of {}",
                   rank, FormatSeconds(excess.ps / 1e12), doing, FormatSeconds(period_ps / 1e12)),
       kStraggler.RemedyFor(kAlways)});
}

}  // namespace xplainer::advice
