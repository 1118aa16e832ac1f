#pragma once

#include <set>
#include <string_view>

#include "base/units.h"
#include "trackers/spans.h"

namespace xplainer::trackers {

// A shorter Python call counts as its caller's time, which names a wait better than the leaves do.
inline constexpr std::int64_t kShortestFramePs = 100 * kPsPerUs;

// The rule of which frames of one thread are the user's. A file's last name tells only the best
// known libraries, so the rest follows from who calls whom: what a library calls is a library's
// too, unless it is in a file that the user's code has called directly.
class UserFrames {
 public:
  // Whose code runs at one point of a thread.
  struct Caller {
    bool under_user = false;
    // The user's code has called a library, which has not called back.
    bool in_library = false;
  };

  // Returns whether the frame is the user's, and makes `caller` that of the frames inside it.
  bool Enter(const SpanType& frame, Caller& caller) {
    if (frame.role == Role::kLibraryFrame) {
      caller.in_library = caller.in_library || (caller.under_user && !frame.calls_back);
      return false;
    }
    if (!frame.file.empty()) {
      if (caller.in_library && !files_.contains(frame.file)) return false;
      files_.insert(frame.file);
    }
    caller = {.under_user = true};
    return true;
  }

 private:
  std::set<std::string_view> files_;
};

}  // namespace xplainer::trackers
