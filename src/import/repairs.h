#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "import/trace.h"

// Undoes what tracers and scripts do to a trace's events. Each repair raises a finding.
namespace xplainer::imports {

// Leaves out device work that has no duration, and gives any other such event one of 0.
// `has_ops` says that events of no known category may be work.
void SettleDurations(Trace& trace, bool has_ops);

// Keeps one of each event that the file lists several times.
void DropRepeatedEvents(Trace& trace);

// Leaves out events that lie far from the capture, and cuts those that last impossibly long.
void RepairTimes(Trace& trace);

// Work may end a little after the next launch's, which some GPUs start early.
inline constexpr std::int64_t kMostOverlapNs = 1'000'000;
// No clock is off by more, so work within this of the host's events is never in doubt.
inline constexpr std::int64_t kLeastStrayNs = 100'000'000;

// When the capture is known to have run.
struct Window {
  std::int64_t start_ns = INT64_MAX;
  std::int64_t end_ns = INT64_MIN;
  // The profiler says that it stopped there. Otherwise the devices may have run on.
  bool closed = false;
};

struct TimeFault {
  std::size_t line;
  Span* span;
  // What it probably took. Nothing if its start is wrong, so that it must be left out.
  std::optional<std::int64_t> duration_ns;
};

// RepairTimes' rule for any tracer's streams, each in order of start. `link` names a span's launch.
std::vector<TimeFault> FindStreamFaults(std::span<const std::span<Span>> streams, Window host);

// The message of the finding `impossible_times`.
std::string DescribeFaults(std::span<const TimeFault> faults);

}  // namespace xplainer::imports
