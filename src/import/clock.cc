#include "import/clock.h"

#include <algorithm>

#include "base/time.h"
#include "import/json.h"

namespace xplainer::imports {

std::optional<std::int64_t> WallClockNs(std::int64_t base_ns, std::int64_t time_ns) {
  constexpr std::int64_t kYear2001Ns = 1'000'000'000'000'000'000;
  return Sum{base_ns} + time_ns >= kYear2001Ns ? Narrow(Sum{base_ns} + time_ns) : std::nullopt;
}

Clock ClockOf(const Trace& trace) {
  std::int64_t first_ns = INT64_MAX;
  std::int64_t last_ns = INT64_MIN;
  for (const TraceLine& line : trace.lines) {
    if (!line.spans.empty()) first_ns = std::min(first_ns, line.spans[0].start_ns);
    for (const Span& span : line.spans) last_ns = std::max(last_ns, span.end_ns());
  }
  if (first_ns > last_ns) return {};
  const std::int64_t base_ns = IntegerOf(trace.Header("baseTimeNanoseconds")).value_or(0);
  if (const std::optional<std::int64_t> start_ns = WallClockNs(base_ns, first_ns))
    return {first_ns, start_ns, Narrow(Sum{base_ns} + last_ns)};
  // Small times already count from the capture's start.
  constexpr std::int64_t kDayNs = 86'400'000'000'000;
  return {first_ns >= 0 && first_ns < kDayNs ? 0 : first_ns};
}

}  // namespace xplainer::imports
