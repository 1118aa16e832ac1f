#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <span>
#include <string_view>
#include <vector>

#include "base/time.h"
#include "profile/plane.h"

namespace xplainer::producers::gpu {

// A tracer that stops drops launches along with their kernels. The loss then shows in calls of a
// program that launch nothing, while its other calls on that thread do.
class SilentCalls {
 public:
  // A program's call, or a launch if `program` is empty.
  struct Mark {
    std::string_view program;
    TimeRange range;
  };

  // Takes each thread's marks in order. Only the first launch after a call is needed.
  void Add(const profile::Line& thread, std::span<const Mark> marks);

  // When they began, in order.
  std::vector<std::int64_t> Find() const;

 private:
  struct Thread {
    // The call that has yet to launch.
    Mark pending;
    std::vector<Mark> silent;
    std::set<std::string_view> launching;
  };

  std::map<const profile::Line*, Thread> threads_;
  std::int64_t first_launch_ps_ = kFarthestPs;
};

}  // namespace xplainer::producers::gpu
