#include "advice/advise.h"

#include <algorithm>
#include <cmath>
#include <iterator>

#include "advice/rule.h"
#include "advice/rules/straggler.h"

namespace xplainer::advice {
namespace {

// A smaller gain is lost in the noise between two runs.
constexpr double kLeastGain = 0.02;

std::optional<Evidence> EvidenceFor(Code code, const Topic& topic, const Job& job) {
  const Rule& rule = RuleOf(code);
  if (rule.check != nullptr) return rule.check(topic, job);
  const std::string what(rule.what);
  const std::string& row = topic.largest_row;
  if (topic.cause && topic.cause == rule.idle_cause)
    return Evidence{what, row == CauseName(*topic.cause) ? "" : row};
  if (topic.waste != code) return std::nullopt;
  return Evidence{what, topic.Examples()};
}

// Where all devices do the ops together, what they take beyond the quickest one's time is a wait.
double PsWithoutWaits(const Topic& topic, const Job& job) {
  if (job.devices < 2 || topic.devices != job.devices || topic.group_size < job.devices)
    return topic.ps;
  const double quickest_ps = topic.least_device_ps * job.devices;
  // The second holds if the chosen steps have more of it than the capture's mean step.
  return std::min(topic.ps,
                  std::max(job.PerStep(quickest_ps), topic.ps * quickest_ps / topic.ops_ps));
}

std::optional<Advice> AdviceOn(const Topic& topic, const Job& job, const JobTopics& topics) {
  const double period_ps = topics.period_ps();
  const double own_ps = PsWithoutWaits(topic, job);
  for (const Code code : Codes()) {
    const Rule& rule = RuleOf(code);
    if (own_ps < rule.least_share * period_ps) continue;
    const std::optional<Evidence> found = EvidenceFor(code, topic, job);
    if (!found) continue;
    Advice advice{.code = code,
                  .ps = topic.ps,
                  .removable_ps = own_ps * (1 - topic.left()),
                  .is_idle_time = topic.cause.has_value()};
    for (const std::string& name :
         {found->name, topic.largest_row, topic.subject, topic.example, std::string(rule.code)}) {
      if (advice.name.empty()) advice.name = name;
    }
    const bool start_up = !job.has_steps && topic.cause;
    const char* who_waits = job.Has(kAccelerator) ? "devices " : "the model's ops ";
    advice.evidence = fmt::format("{}{}{} for {} of the {} of {}{}", topic.cause ? who_waits : "",
                                  found->what, found->sign.empty() ? "" : " (" + found->sign + ")",
                                  FormatSeconds(topic.ps / 1e12), topics.WholeName(job.has_steps),
                                  FormatSeconds(period_ps / 1e12),
                                  start_up ? ", which may include its start-up" : "");
    advice.action = rule.RemedyFor(job.known | topic.facts | found->facts |
                                   (start_up ? kMayBeStartUp : kAlways));
    return advice;
  }
  return std::nullopt;
}

// Adds the prediction. Returns false if it shows that the change gains nothing by itself.
bool Predict(const JobTopics& topics, std::size_t number, const Predictor& predictor,
             Advice& advice) {
  const Topic& topic = topics.all()[number];
  simulation::Change change{std::vector<double>(topics.all().size(), 1)};
  change.factors[number] = topic.left();
  const std::optional<double> saving_ps = predictor.SavingPs(change);
  if (!saving_ps) return true;
  // A guessed wait makes the host's own time look free, so it may only confirm most of the budget.
  constexpr double kMost = 0.75;
  if (topic.cause && predictor.guessed() && *saving_ps < kMost * topic.ps) return true;
  if (*saving_ps < kLeastGain * topics.period_ps()) return false;
  advice.predicted_ps = saving_ps;
  return true;
}

}  // namespace

std::vector<Advice> Advise(const JobTopics& topics, const JobFacts& facts, bool has_steps,
                           const std::optional<merge::Straggler>& straggler,
                           const Predictor& predictor) {
  // Of several limits at once, none gains alone. Devices that idle this long are still not well.
  constexpr double kLongIdleShare = 0.15;
  std::vector<Advice> hidden;
  simulation::Change without_hidden{std::vector<double>(topics.all().size(), 1)};
  std::vector<Advice> all;
  if (topics.period_ps() <= 0) return all;
  const Job job{facts, has_steps};
  for (std::size_t i = 0; i < topics.all().size(); ++i) {
    std::optional<Advice> advice = AdviceOn(topics.all()[i], job, topics);
    if (!advice) continue;
    if (Predict(topics, i, predictor, *advice)) {
      all.push_back(*std::move(advice));
    } else if (advice->is_idle_time && advice->ps >= kLongIdleShare * topics.period_ps()) {
      hidden.push_back(*std::move(advice));
      without_hidden.factors[i] = 0;
    }
  }
  // What gains nothing even together lies behind another limit, and can wait until that is gone.
  const bool has_limit = std::ranges::any_of(all, [&](const Advice& each) {
    return each.predicted_ps >= kLongIdleShare * topics.period_ps();
  });
  if (!has_limit ||
      (hidden.size() > 1 && predictor.SavingPs(without_hidden) >= kLeastGain * topics.period_ps()))
    std::ranges::move(hidden, std::back_inserter(all));
  if (straggler) AddStraggler(*straggler, topics, predictor, all);
  // Past this, a gain above the idle time itself needs explaining.
  constexpr double kMuchMore = 1.15;
  for (Advice& advice : all) {
    if (advice.is_idle_time && advice.predicted_ps > kMuchMore * advice.ps)
      advice.evidence += ", and the host is held up for longer than that";
  }
  std::ranges::sort(all, {}, [](const Advice& each) {
    return std::tuple(-each.predicted_ps.value_or(each.removable_ps), each.code, each.name);
  });
  return all;
}

}  // namespace xplainer::advice
