#pragma once

#include "base/findings.h"
#include "merge/job_steps.h"

namespace xplainer::merge {

// What the profiler added to a step, by slowing the way from one launch to the next. It is 0 where
// the difference from the steps before the capture is small, or may lie elsewhere.
// A difference that is not small gets a finding.
double TracingCostPs(const JobSteps& job, UntracedSteps untraced, Findings& findings);

}  // namespace xplainer::merge
