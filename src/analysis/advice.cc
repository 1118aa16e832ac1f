#include "analysis/advice.h"

#include <algorithm>
#include <cmath>

#include "advice/advise.h"
#include "advice/rule.h"
#include "analysis/steps.h"
#include "base/parallel.h"
#include "steps/idle_causes.h"
#include "table/columns.h"

namespace xplainer::analysis {
namespace {

constexpr std::size_t kMostSimulatedOps = 4'000;
// A larger step would take longer to simulate than the rest of the summary does.
constexpr std::size_t kLargestSimulatedStep = 40'000;

Table TableOf(const std::vector<advice::Advice>& all, double period_ps) {
  using namespace column;
  Table table("advice", {Text("code"), Text("name"), Ps("saving_ps"), Fraction("share"),
                         Text("evidence"), Text("action"), Ps("predicted_saving_ps")});
  for (const advice::Advice& each : all) {
    table.AddRow({RuleOf(each.code).code, each.name, RoundedPs(each.ps), each.ps / period_ps,
                  each.evidence, each.action, RoundedPs(each.predicted_ps.value_or(NAN))});
  }
  return table;
}

}  // namespace

Advisor::Advisor(Capture& capture)
    : capture_(capture), merge_(capture.findings()), graph_(capture, kMostSimulatedOps) {}

void Advisor::MeasureWholeCapture(const activity::Activity& activity, TimeRange time,
                                  Host& host) const {
  host.whole_capture_ps.resize(host.topics.topics.size());
  for (const activity::Device& device : activity.devices) {
    const TimeRange window = capture_.selection().WindowOf(device, time);
    if (device.auxiliary || window.duration_ps() == 0 || !device.has_ops()) continue;
    ++host.whole_devices;
    MeasureWindow(activity, device, window, host.topics, host.whole_capture_ps);
  }
}

Advisor::Host Advisor::Measure(const activity::Activity& activity, TimeRange time) const {
  Host host;
  InParallel([&] { host.topics = advice::FindTopics(activity); },
             [&] { host.steps = capture_.StepsOf(activity); });
  const auto row_of = [&](std::uint32_t number) {
    const activity::Site& site = activity.sites[number];
    return BudgetRow{.name = GroupOf(Grouping::kScope, activity.ops[site.op], site).name,
                     .topic = host.topics.of_site[number]};
  };
  InParallel(
      [&] {
        host.result = MeasureHost(capture_, activity, host.steps,
                                  {time, row_of, {}, merge::HostQuestion::Work::kOfPeers});
      },
      [&] { host.facts = advice::FindFacts(activity, host.steps.steps.size()); });
  if (host.steps.steps.empty()) MeasureWholeCapture(activity, time, host);
  return host;
}

void Advisor::Add(const activity::Activity& activity, Host host) {
  const std::vector<std::uint32_t> numbers = topics_.Add(host.topics.topics);
  facts_.Add(host.facts);
  host.result.rows.RenumberTopics(numbers);
  AddHost(std::move(host.result), host.steps, merge_);
  whole_devices_ += host.whole_devices;
  whole_capture_ps_.resize(topics_.all().size());
  for (std::size_t i = 0; i < host.whole_capture_ps.size(); ++i)
    whole_capture_ps_[numbers[i]] += host.whole_capture_ps[i];

  std::size_t ops = 0;
  for (const steps::DeviceSteps& device : host.steps.devices) ops += device.device->ops.size();
  simulates_ = simulates_ && ops * capture_.job().hosts().size() <=
                                 kLargestSimulatedStep * host.steps.steps.size();
  if (!simulates_) return;
  HashMap<std::uint32_t, std::uint32_t> fine_work;
  const auto of_site = [&](std::uint32_t number) {
    if (const std::uint32_t topic = host.topics.of_site[number]; topic != 0) return numbers[topic];
    // A straggler may be late in work that is fine, which is evened out row by row.
    const activity::Site& site = activity.sites[number];
    const auto [entry, added] = fine_work.try_emplace(number);
    if (added) {
      entry.value() = topics_.Add(advice::Topic{
          .subject = std::string(GroupOf(Grouping::kScope, activity.ops[site.op], site).name)});
    }
    return entry->second;
  };
  const auto of_state = [&](const activity::HostState& state) {
    return topics_.OfIdleTime(state.cause, steps::NameOf(state));
  };
  graph_.Add(activity, host.steps, {of_site, of_state});
}

Advisor::Result Advisor::Finish() {
  auto job = std::make_shared<const JobSteps>(merge_.Finish([&](const BudgetRow& row, double ps) {
    topics_.AddTime(row.kind == "idle" ? topics_.OfIdleTime(row.cause, row.name) : row.topic,
                    row.name, ps);
  }));
  KeepStepsByScope(capture_, job);
  const bool has_steps = !job->steps.empty();
  for (std::uint32_t i = 0; i < whole_capture_ps_.size() && !has_steps; ++i)
    topics_.AddTime(i, "", whole_capture_ps_[i] / std::max(whole_devices_, 1.0));

  const simulation::Simulator simulator = simulates_ ? graph_.Finish() : simulation::Simulator({});
  const advice::Predictor predictor(simulator, graph_.guesses(), topics_, facts_,
                                    job->tracing_cost_ps);
  topics_.TakeOutTracing(predictor.tracing_cost_ps());
  std::vector<advice::Advice> all;
  if (!(has_steps ? capture_.LacksStepData() : capture_.LacksDeviceData()))
    all = Advise(topics_, facts_, has_steps, job->straggler, predictor);
  return {std::move(job), TableOf(all, topics_.period_ps())};
}

}  // namespace xplainer::analysis
