#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "activity/stated_run.h"

// What the whole of a script's run says about the few steps that were captured.
namespace xplainer::advice {

struct Typicality {
  std::optional<bool> typical;
  std::string reason;
  // What the run's other steps take in all, beyond the captured ones' pace.
  std::int64_t uncaptured_ps = 0;
};

// `counted_ps` is the mean of the captured steps that the tables count.
Typicality TypicalityOf(const activity::WholeRun& run, double counted_ps);

// The mean of the run's untraced steps, where that is the job's pace. A server's pace is that of
// its clients, who may have been away.
std::optional<double> UntracedPacePs(const activity::StatedRun& run);

// The time that would grow with a longer run: the steps, and what recurs between them.
std::int64_t LoopPs(const activity::WholeRun& run);

}  // namespace xplainer::advice
