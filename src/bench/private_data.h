#pragma once

#include "base/findings.h"
#include "bench/entry.h"

namespace xplainer::bench {

// Takes out of results that will be kept what may be secret or name a person's hardware: arguments,
// environment variables, serial numbers and GPU UUIDs. What tells benchmarks apart is sealed.
void DropPrivateData(pb::TestResults& results, Findings& findings);

}  // namespace xplainer::bench
