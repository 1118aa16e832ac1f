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

Typicality TypicalityOf(const activity::WholeRun& run);

// The time that would grow with a longer run: the steps, and what recurs between them.
std::int64_t LoopPs(const activity::WholeRun& run);

}  // namespace xplainer::advice
