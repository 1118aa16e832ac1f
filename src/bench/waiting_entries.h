#pragma once

#include <cstddef>
#include <vector>

#include "bench/settings.h"
#include "xplainer/test_log.pb.h"

namespace xplainer::bench {

// An entry that is held back until its full name is known.
struct WaitingEntry {
  pb::BenchmarkEntry entry;
  std::vector<Parameter> parameters;
  std::size_t origin = 0;
};

}  // namespace xplainer::bench
