#pragma once

#include <cstdint>
#include <optional>

#include "import/trace.h"

namespace xplainer::imports {

// Picoseconds since 1970 overflow 64 bits, so a profile counts from its own start.
struct Clock {
  // What the trace's own clock read then.
  std::int64_t origin_ns = 0;
  // Since the epoch, where the trace says.
  std::optional<std::int64_t> capture_start_ns;
  std::optional<std::int64_t> capture_stop_ns;
};

// Since the epoch, for a time that counts from `base_ns`. Nothing if that is no wall clock.
std::optional<std::int64_t> WallClockNs(std::int64_t base_ns, std::int64_t time_ns);

Clock ClockOf(const Trace& trace);

}  // namespace xplainer::imports
