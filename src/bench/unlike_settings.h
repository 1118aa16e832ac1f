#pragma once

#include "base/findings.h"
#include "bench/suite.h"

namespace xplainer::bench {

// Names the settings in which the finished sides of a benchmark differ. It is an error if they make
// it another workload.
void ReportUnlikeSettings(const Suite& base, const Suite& candidate, Findings& findings);

}  // namespace xplainer::bench
