#pragma once

#include <cstdint>

#include "base/findings.h"
#include "merge/job_steps.h"

namespace xplainer::merge {

// What the profiler added to a step, given the period of those just before the capture. It is 0
// where the difference is small, or may have another cause. Otherwise there is a finding.
double TracingCostPs(const JobSteps& job, std::int64_t untraced_step_ps, Findings& findings);

}  // namespace xplainer::merge
