#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "analysis/capture.h"
#include "base/hash_map.h"
#include "simulation/graph_builder.h"
#include "simulation/simulator.h"

namespace xplainer::analysis {

// One host's tasks, and the work that each of their labels from 1 on stands for.
template <class Work>
struct HostGraph {
  simulation::HostBlocks tasks;
  std::vector<Work> works;
};

// Only the merge knows which of a host's steps go with the job's. So its answer lists them, and its
// tasks are built afterwards.
template <class Work>
struct GraphSource {
  using Graph = HostGraph<Work>;
  simulation::StepList steps;
  // It needs the host's model, so it stays on the machine that read that.
  std::function<Graph(const simulation::Plan&)> build;
};

// of_site(number) and of_state(state) name the host's work.
template <class Work, class OfSite, class OfState>
GraphSource<Work> SourceOfGraph(const Capture& capture, const activity::Activity& activity,
                                steps::HostSteps steps, std::vector<std::size_t> counted,
                                OfSite of_site, OfState of_state) {
  GraphSource<Work> source{{steps, counted}};
  source.build = [&activity, place = capture.PlaceOf(activity), steps = std::move(steps),
                  counted = std::move(counted), of_site = std::move(of_site),
                  of_state = std::move(of_state)](const simulation::Plan& plan) {
    HostGraph<Work> graph;
    std::map<Work, simulation::Label> labels;
    const auto label_of = [&](Work work) {
      const auto [entry, added] = labels.try_emplace(std::move(work), labels.size() + 1);
      if (added) graph.works.push_back(entry->first);
      return entry->second;
    };
    HashMap<std::uint32_t, simulation::Label> by_site;
    const auto label_of_site = [&](std::uint32_t site) {
      const auto [entry, added] = by_site.try_emplace(site);
      return added ? entry.value() = label_of(of_site(site)) : entry->second;
    };
    const auto label_of_state = [&](const activity::HostState& state) {
      return label_of(of_state(state));
    };
    graph.tasks = BuildHost(activity, steps, counted, place, plan, {label_of_site, label_of_state});
    return graph;
  };
  return source;
}

// Has a worker read its host again, for the `graph` in the answer to `question`.
template <class Question>
struct GraphQuestion {
  static constexpr activity::Detail kDetail = Question::kDetail;
  static constexpr Clipping kClipping = Question::kClipping;
  using Source = decltype(AnswerTo<Question>::graph);
  Question question;
  std::optional<simulation::Plan> plan;

  std::optional<typename Source::Graph> operator()(const Capture& capture,
                                                   const activity::Activity& activity,
                                                   TimeRange time) const {
    if (!plan) return std::nullopt;
    return question(capture, activity, time).graph.build(*plan);
  }
};

// The dependencies of a job's counted steps.
template <class Question>
class JobGraph {
 public:
  using Source = typename GraphQuestion<Question>::Source;
  using Graph = typename Source::Graph;

  // It keeps about `most_ops` ops in all.
  JobGraph(Capture& capture, std::size_t most_ops)
      : capture_(capture),
        builder_(most_ops / std::max<std::size_t>(capture.job().hosts().size(), 1)) {}

  // Takes every host in turn, with what the merge added to its steps' numbers.
  void Add(Source host, std::int64_t shift) {
    for (std::int64_t& number : host.steps.numbers) number = ClampInstant(Sum{number} + shift);
    const std::optional<simulation::Plan>& plan = plans_.emplace_back(builder_.PlanFor(host.steps));
    if (plan && !capture_.on_cluster()) hosts_.push_back(host.build(*plan));
  }

  // Joins the hosts' tasks. label_of(work) gives the job's label.
  template <class LabelOf>
  void Join(const Question& question, const LabelOf& label_of) {
    const auto add = [&](std::optional<Graph> host) {
      if (!host) return;
      std::vector<simulation::Label> labels = {simulation::kUnlabelled};
      for (auto& work : host->works) labels.push_back(label_of(std::move(work)));
      builder_.Add(std::move(host->tasks), labels);
    };
    for (Graph& host : std::exchange(hosts_, {})) add(std::move(host));
    if (capture_.on_cluster())
      capture_.AskEach([&](std::size_t i) { return GraphQuestion<Question>{question, plans_[i]}; },
                       add);
  }

  const simulation::Guesses& guesses() const { return builder_.guesses(); }
  // After Join. It is empty if there are no steps, or device data is missing.
  simulation::Simulator Finish() {
    return simulation::Simulator(capture_.LacksStepData() ? std::vector<simulation::Block>()
                                                          : builder_.Finish());
  }

 private:
  Capture& capture_;
  simulation::GraphBuilder builder_;
  std::vector<std::optional<simulation::Plan>> plans_;
  std::vector<Graph> hosts_;
};

}  // namespace xplainer::analysis
