#pragma once

#include "advice/predictor.h"
#include "advice/topics.h"
#include "analysis/headroom.h"
#include "analysis/job_graph.h"
#include "analysis/job_steps.h"
#include "analysis/peer_waits.h"

namespace xplainer::analysis {

// Without steps, the devices' whole windows stand in for one. Its times are sums over them all.
struct WholeCapture {
  double devices = 0;
  std::vector<double> by_topic_ps;
  merge::BudgetRows rows;
  std::vector<double> by_row_ps;
};

// All that advice needs of one host.
struct HostAdvice {
  std::vector<advice::Topic> topics;
  advice::JobFacts facts;
  merge::HostResult result;
  Headroom headroom;
  PeerWaits::Host waits;
  WholeCapture whole;
  GraphSource<advice::TopicName> graph;
};

struct AdviceQuestion {
  static constexpr activity::Detail kDetail = activity::Detail::kTimeline;
  static constexpr Clipping kClipping = Clipping::kWhole;
  GivenWork given;

  HostAdvice operator()(const Capture& capture, const activity::Activity& activity,
                        TimeRange time) const;
};

// Finds what is worth changing in a job, with its evidence and what it would save.
class Advisor {
 public:
  Advisor(Capture& capture, const GivenWork& given);

  void Add(HostAdvice host);

  struct Result {
    std::shared_ptr<const JobSteps> job;  // With its budget by scope.
    // Empty if nothing is worth changing, and if device data is missing.
    Table advice;
    Table facts;
    Table outline;
    Table headroom;
    Table efficiency;
    Table whole_run;
    Table settings;
  };
  Result Finish();

 private:
  Table EfficiencyTable(const JobSteps& job, const advice::TracingCost& cost) const;

  Capture& capture_;
  advice::JobTopics topics_;
  advice::JobFacts facts_;
  merge::JobMerge merge_;
  JobGraph<AdviceQuestion> graph_;
  bool simulates_ = true;
  GivenWork given_;
  Headroom headroom_;
  PeerWaits waits_;
  WholeCapture whole_;
};

}  // namespace xplainer::analysis
