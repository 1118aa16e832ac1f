#include "advice/advise.h"

#include <algorithm>
#include <cmath>
#include <iterator>

#include "advice/rule.h"
#include "advice/rules/straggler.h"
#include "advice/rules/whole_job.h"
#include "advice/settings.h"
#include "kernels/short_name.h"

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
    return Evidence{what, row.empty() || row == CauseName(*topic.cause) ? topic.subject : row};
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
                  .removable_ps = own_ps * (1 - found->left.value_or(topic.left())),
                  .is_idle_time = topic.cause.has_value(),
                  .facts = topic.facts,
                  .left = found->left.value_or(topic.left())};
    for (const std::string& name :
         {found->name, topic.largest_row, topic.subject, topic.example, std::string(rule.code)}) {
      if (advice.name.empty()) advice.name = name;
    }
    const bool start_up = !job.has_steps && topic.cause;
    const char* who_waits = job.Has(kAccelerator) ? "devices " : "the model's ops ";
    advice.evidence = fmt::format("{}{}{} for {}{}", topic.cause ? who_waits : "", found->what,
                                  found->sign.empty() ? "" : " (" + found->sign + ")",
                                  topics.Of(topic.ps, job.has_steps),
                                  start_up ? ", which may include its start-up" : "");
    const Facts facts = topic.facts | found->facts | (start_up ? kMayBeStartUp : kAlways);
    advice.action = found->action.empty() ? job.RemedyOf(rule, facts) : found->action;
    return advice;
  }
  return std::nullopt;
}

// Adds the prediction. Returns false if it shows that the change gains nothing by itself.
bool Predict(const JobTopics& topics, std::size_t number, const Predictor& predictor,
             Advice& advice) {
  const Topic& topic = topics.all()[number];
  simulation::Change change{std::vector<double>(topics.all().size(), 1)};
  change.factors[number] = advice.left;
  const std::optional<double> saving_ps = predictor.SavingPs(change);
  if (!saving_ps) return true;
  // A guessed wait makes the host's own time look free, so it may only confirm most of the budget.
  constexpr double kMost = 0.75;
  if (topic.cause && predictor.guessed() && *saving_ps < kMost * topic.ps) return true;
  if (*saving_ps < kLeastGain * topics.period_ps()) return false;
  advice.predicted_ps = saving_ps;
  return true;
}

// A late stage or a slow link makes a pipeline's bubble larger.
void PutBubbleAfterItsCause(std::vector<Advice>& all) {
  const auto bubble = std::ranges::find(all, Code::kPipelineBubble, &Advice::code);
  const auto cause = std::ranges::find_if(all, [](const Advice& each) {
    return each.code == Code::kStraggler || (each.facts & kPipelineParallel) != 0;
  });
  if (cause != all.end() && bubble < cause) std::rotate(bubble, cause, cause + 1);
}

// Says why the step would gain more than the thing itself takes, if it would.
std::string WhyMore(const Advice& advice) {
  if (!(advice.predicted_ps > kNotablyMore * advice.ps)) return "";
  if (advice.code == Code::kStraggler)
    return "; the gain is more, since the others' next work would start sooner too";
  return advice.is_idle_time
             ? "; the gain is more, since the host spends longer on it, partly while the devices "
               "still work"
             : "; the gain is more, since it also shares time with other work, or holds that up";
}

}  // namespace

std::vector<Advice> Advise(const JobTopics& topics, const Job& job,
                           const std::optional<merge::Straggler>& straggler,
                           const Predictor& predictor) {
  // Of several limits at once, none gains alone. Devices that idle this long are still not well.
  constexpr double kLongIdleShare = 0.15;
  std::vector<Advice> hidden;
  simulation::Change without_hidden{std::vector<double>(topics.all().size(), 1)};
  std::vector<Advice> all;
  if (topics.period_ps() <= 0) return all;
  for (std::size_t i = 0; i < topics.all().size(); ++i) {
    std::optional<Advice> advice = AdviceOn(topics.all()[i], job, topics);
    if (!advice) continue;
    if (topics.all()[i].IsSlowedByTracing() &&
        2 * job.profiler_idle_ps > topics.SlowedByTracingPs())
      advice->evidence += ", though most of that may be the profiler's own";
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
  if (straggler) AddStraggler(*straggler, topics, job, predictor, all);
  AddPipelineBubble(job, topics, all);
  AddWarmUpCapture(job, topics, all);
  AddMissingKvCache(job, topics, all);
  AddBetweenSteps(job, all);
  for (Advice& advice : all) {
    advice.evidence = kernels::ShortName(advice.evidence) + WhyMore(advice);
    advice.action = WithPresentValues(std::move(advice.action), job.run.settings);
  }
  // The cache changes all the work that other advice is about.
  std::ranges::sort(all, {}, [](const Advice& each) {
    return std::tuple(each.code != Code::kMissingKvCache,
                      -each.predicted_ps.value_or(each.removable_ps), each.code, each.name);
  });
  PutBubbleAfterItsCause(all);
  return all;
}

}  // namespace xplainer::advice
