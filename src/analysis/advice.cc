#include "analysis/advice.h"

#include <algorithm>
#include <cmath>

#include "advice/advise.h"
#include "advice/rule.h"
#include "analysis/steps.h"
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
    : capture_(capture),
      steps_(
          capture,
          [this](const activity::Activity& activity, const activity::Site& site) {
            return BudgetRow{
                .name = std::string(GroupOf(Grouping::kScope, activity.ops[site.op], site).name),
                .topic = topic_of_site_[static_cast<std::size_t>(&site - activity.sites.data())]};
          }),
      graph_(capture, kMostSimulatedOps) {}

void Advisor::AddWholeCapture(const activity::Activity& activity,
                              std::span<const std::uint32_t> of_state) {
  whole_capture_ps_.resize(topics_.all().size());
  for (const activity::Device& device : activity.devices) {
    const TimeRange window = capture_.selection().WindowOf(device);
    if (device.auxiliary || window.duration_ps() == 0 || !device.has_ops()) continue;
    ++whole_devices_;
    steps::SplitSteps(activity,
                      {std::array{&device},
                       std::array{window.start_ps, window.end_ps},
                       {topic_of_site_, of_state, whole_capture_ps_.size()}},
                      [&](std::size_t, std::span<const Part> parts) {
                        for (const Part& part : parts) whole_capture_ps_[part.row] += part.ps;
                      });
  }
}

void Advisor::Add(const activity::Activity& activity) {
  advice::HostTopics own = advice::FindTopics(activity);
  const std::vector<std::uint32_t> numbers = topics_.Add(own.topics);
  for (std::uint32_t& topic : own.of_site) topic = numbers[topic];
  for (std::uint32_t& topic : own.of_state) topic = numbers[topic];
  topic_of_site_ = std::move(own.of_site);
  const steps::HostSteps host = steps_.Add(activity);
  facts_.Add(advice::FindFacts(activity, host.steps.size()));
  if (host.steps.empty()) return AddWholeCapture(activity, own.of_state);

  std::size_t ops = 0;
  for (const steps::DeviceSteps& device : host.devices) ops += device.device->ops.size();
  simulates_ = simulates_ &&
               ops * capture_.job().hosts().size() <= kLargestSimulatedStep * host.steps.size();
  if (!simulates_) return;
  const auto of_site = [&](std::uint32_t number) {
    const activity::Site& site = activity.sites[number];
    std::uint32_t& topic = topic_of_site_[number];
    // A straggler may be late in work that is fine, which then needs a name.
    const std::string_view row = GroupOf(Grouping::kScope, activity.ops[site.op], site).name;
    if (topic == 0) topic = topics_.Add(advice::Topic{.subject = std::string(row)});
    return topic;
  };
  const auto of_state = [&](const activity::HostState& state) {
    return topics_.OfIdleTime(state.cause, steps::NameOf(state));
  };
  graph_.Add(activity, host, {of_site, of_state});
}

Advisor::Result Advisor::Finish() {
  auto job = std::make_shared<const JobSteps>(steps_.Finish([&](const BudgetRow& row, double ps) {
    topics_.AddTime(row.kind == "idle" ? topics_.OfIdleTime(row.cause, row.name) : row.topic,
                    row.name, ps);
  }));
  KeepStepsByScope(capture_, job);
  const bool has_steps = !job->steps.empty();
  for (std::uint32_t i = 0; i < whole_capture_ps_.size() && !has_steps; ++i)
    topics_.AddTime(i, "", whole_capture_ps_[i] / std::max(whole_devices_, 1.0));

  const simulation::Simulator simulator = simulates_ ? graph_.Finish() : simulation::Simulator({});
  const advice::Predictor predictor(simulator, graph_.guesses(), topics_.period_ps());
  std::vector<advice::Advice> all;
  if (!(has_steps ? capture_.LacksStepData() : capture_.LacksDeviceData()))
    all = Advise(topics_, facts_, has_steps, predictor);
  return {std::move(job), TableOf(all, topics_.period_ps())};
}

}  // namespace xplainer::analysis
