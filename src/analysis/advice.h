#pragma once

#include "advice/topics.h"
#include "analysis/job_graph.h"
#include "analysis/job_steps.h"

namespace xplainer::analysis {

// Finds what is worth changing in a job, with its evidence and what it would save.
class Advisor {
 public:
  explicit Advisor(Capture& capture);

  // `activity` must have its whole timeline.
  void Add(const activity::Activity& activity);

  struct Result {
    std::shared_ptr<const JobSteps> job;  // With its budget by scope.
    // Empty for a healthy job, and if device data is missing.
    Table advice;
  };
  Result Finish();

 private:
  // Without steps, the devices' whole windows stand in for one.
  void AddWholeCapture(const activity::Activity& activity, std::span<const std::uint32_t> of_state);

  Capture& capture_;
  advice::JobTopics topics_;
  advice::JobFacts facts_;
  std::vector<std::uint32_t> topic_of_site_;  // Of the current host.
  StepCollector steps_;
  JobGraph graph_;
  bool simulates_ = true;
  std::vector<double> whole_capture_ps_;  // By topic, over all devices.
  double whole_devices_ = 0;
};

}  // namespace xplainer::analysis
