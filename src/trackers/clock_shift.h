#pragma once

#include <cstdint>
#include <vector>

#include "trackers/spans.h"

namespace xplainer::trackers {

// A device's clock can be behind its host's. That shows in work that starts before its launch.
class ClockShift {
 public:
  void Note(std::int64_t launch_ps, std::int64_t start_ps) {
    ++launches_;
    if (start_ps < launch_ps) [[unlikely]]
      early_ps_.push_back(launch_ps - start_ps);
  }
  // Takes over what `other` has noted.
  void Take(ClockShift& other);

  // Moves the accelerators' timelines by the least that puts work after its launch.
  void Apply(Activity& activity);

 private:
  std::int64_t Estimate();

  std::size_t launches_ = 0;
  std::vector<std::int64_t> early_ps_;
};

}  // namespace xplainer::trackers
