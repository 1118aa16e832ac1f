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
// program that launch nothing, while its other calls do.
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
  // By thread, the call that has yet to launch.
  std::map<const profile::Line*, Mark> pending_;
  std::vector<Mark> silent_;
  std::set<std::string_view> launching_;
  std::int64_t first_launch_ps_ = kFarthestPs;
};

}  // namespace xplainer::producers::gpu
