#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "trackers/spans.h"

// The rule of which launches lost their work, and of what that spoils.
namespace xplainer::trackers {

// What one GPU recorded, whichever devices and time the user chose.
struct Recorded {
  std::string_view name;
  Device* device = nullptr;  // Null if the user left it out.
  TimeRange window = kNoTime;
  std::int64_t longest_ps = 0;
  // Work with a greater correlation id may still have been queued at the end, on one of the streams
  // that were at work until then.
  std::optional<std::int64_t> last_id;
  // Events that were handed in without their times.
  std::size_t unstamped = 0;
};

// A launch whose work no device recorded.
struct Unrecorded {
  std::int64_t id;
  std::int64_t at_ps;
  const Recorded* gpu;  // Null if it may have been for any.
};

// Marks as dropped the gaps in which the accelerators must have run what was launched at these
// times, so that they count as neither idle time nor whole steps. The timelines must be sorted.
void MarkLostLaunches(Activity& activity, const std::vector<std::int64_t>& launches_ps);

// The same, with a finding unless the capture's own start or end explains them all.
void MarkUnrecorded(Activity& activity, std::span<const Unrecorded> launches,
                    std::span<const Recorded> gpus);

// A tracer that reaches its limit of events records no more, so the devices' time after their last
// op is lost, not idle.
void MarkUnrecordedEnd(Activity& activity);

}  // namespace xplainer::trackers
