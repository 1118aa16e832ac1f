#pragma once

#include "advice/topics.h"
#include "analysis/job_graph.h"
#include "analysis/job_steps.h"

namespace xplainer::analysis {

// Finds what is worth changing in a job, with its evidence and what it would save.
class Advisor {
 public:
  explicit Advisor(Capture& capture);

  struct Host {
    advice::HostTopics topics;
    advice::JobFacts facts;
    steps::HostSteps steps;
    merge::HostResult result;
    // Without steps, the devices' whole windows stand in for one. This is by topic, over them all.
    std::vector<double> whole_capture_ps;
    double whole_devices = 0;
  };
  // Hosts may be measured side by side. `activity` must have its whole timeline.
  Host Measure(const activity::Activity& activity, TimeRange time) const;
  void Add(const activity::Activity& activity, Host host);

  struct Result {
    std::shared_ptr<const JobSteps> job;  // With its budget by scope.
    // Empty for a healthy job, and if device data is missing.
    Table advice;
  };
  Result Finish();

 private:
  void MeasureWholeCapture(const activity::Activity& activity, TimeRange time, Host& host) const;

  Capture& capture_;
  advice::JobTopics topics_;
  advice::JobFacts facts_;
  merge::JobMerge merge_;
  JobGraph graph_;
  bool simulates_ = true;
  std::vector<double> whole_capture_ps_;  // By topic, over all devices.
  double whole_devices_ = 0;
};

}  // namespace xplainer::analysis
