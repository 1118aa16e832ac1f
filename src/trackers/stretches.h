#pragma once

#include <span>

#include "activity/host_timeline.h"

namespace xplainer::trackers {

// Joins it to the last one, if that has the same state.
[[gnu::always_inline]] inline void Append(BigArray<activity::Stretch>& stretches,
                                          activity::Stretch stretch) {
  if (stretch.range.end_ps <= stretch.range.start_ps) return;
  if (!stretches.empty() && stretches.back().state == stretch.state &&
      stretches.back().range.end_ps == stretch.range.start_ps) {
    stretches.back().range.end_ps = stretch.range.end_ps;
  } else {
    stretches.push_back(stretch);
  }
}

// Each layer shows where those before it have gaps. They are used up.
BigArray<activity::Stretch> Overlay(std::span<BigArray<activity::Stretch>> layers);

}  // namespace xplainer::trackers
