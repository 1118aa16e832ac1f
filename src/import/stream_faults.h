#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "import/trace.h"

// The rule for GPU work whose times cannot be true, for every tracer.
namespace xplainer::imports {

// Work may end a little after the next launch's, which some GPUs start early.
inline constexpr std::int64_t kMostOverlapNs = 1'000'000;
// No clock is off by more, so work within this of the host's events is never in doubt.
inline constexpr std::int64_t kLeastStrayNs = 100'000'000;

// When the host was recorded.
struct HostWindow {
  std::int64_t start_ns;
  std::int64_t end_ns;
  // The profiler says that it stopped there. Otherwise the devices may have run on.
  bool closed;
};

struct StreamFault {
  std::size_t stream;
  std::size_t place;
  // What it probably took. Nothing if its start is wrong, so that it must be left out.
  std::optional<std::int64_t> duration_ns;
};

// Each stream's work is in order of start, and its `link` names its launch.
std::vector<StreamFault> FindStreamFaults(std::span<const std::span<const Span>> streams,
                                          std::optional<HostWindow> host);

// The message of the finding `impossible_times`.
std::string DescribeImpossibleTimes(std::size_t overlong, std::size_t misplaced);

}  // namespace xplainer::imports
