#pragma once

#include <cstdint>
#include <utility>

#include "trackers/spans.h"

namespace xplainer::trackers {

// The rule of what one thread's waits are, and of how long they cost.
class Waits {
 public:
  // A wait inside another is part of it, but may tell that it is for more.
  void Add(const Wait& wait) {
    if (list_.empty() || list_.back().range.end_ps <= wait.range.start_ps) list_.push_back(wait);
    list_.back().range.Include(wait.range);
    if (wait.awaited == Awaited::kAllWork) list_.back().awaited = wait.awaited;
  }
  // Gives the wait whose edge this is, or else the span's own time.
  TimeRange Whole(const Span& edge) {
    if (edge.edge == Span::Edge::kStart) return started_ = edge.range;
    TimeRange whole = std::exchange(started_, kNoTime);
    whole.Include(edge.range);
    return whole;
  }
  const BigArray<Wait>& list() const { return list_; }

  // A sync leaves the device with nothing to do. The dispatch up to the next launch would otherwise
  // have been hidden, so it has the sync's state.
  void NoteSync(std::uint32_t state) { drained_by_ = state; }
  void NoteLaunch() { drained_by_ = HostTimeline::kUnexplained; }
  std::uint32_t StateOfDispatch(std::uint32_t own) const {
    return drained_by_ == HostTimeline::kUnexplained ? own : drained_by_;
  }

 private:
  BigArray<Wait> list_;
  TimeRange started_ = kNoTime;
  std::uint32_t drained_by_ = HostTimeline::kUnexplained;
};

}  // namespace xplainer::trackers
