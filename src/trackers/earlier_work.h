#pragma once

#include "trackers/spans.h"

namespace xplainer::trackers {

// The rule of work that was queued before the capture. What of it was recorded has no launch, and
// gets one before the first event, so that it belongs to no step. What was not recorded shows in an
// early launch that is held up while the host waits: that time is dropped, and not idle.
// Steps start after a wait for either.
// The timelines must be sorted.
void FindEarlierWork(Activity& activity);

}  // namespace xplainer::trackers
