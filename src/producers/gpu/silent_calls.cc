#include "producers/gpu/silent_calls.h"

#include <algorithm>

namespace xplainer::producers::gpu {

void SilentCalls::Add(const profile::Line& thread, std::span<const Mark> marks) {
  if (marks.empty()) return;
  auto& [pending, silent, launching] = threads_[&thread];
  for (const Mark& mark : marks) {
    const bool launch = mark.program.empty();
    if (launch) first_launch_ps_ = std::min(first_launch_ps_, mark.range.start_ps);
    if (!pending.program.empty()) {
      if (mark.range.start_ps > pending.range.end_ps) {
        silent.push_back(pending);
      } else if (launch) {
        launching.insert(pending.program);
      }
    }
    pending = mark;
  }
}

std::vector<std::int64_t> SilentCalls::Find() const {
  std::vector<std::int64_t> starts_ps;
  for (const auto& entry : threads_) {
    const Thread& thread = entry.second;
    // The devices' tracer starts after the host's, so nothing is lost before its first record.
    const auto add = [&](const Mark& call) {
      if (thread.launching.contains(call.program) && call.range.start_ps > first_launch_ps_)
        starts_ps.push_back(call.range.start_ps);
    };
    std::ranges::for_each(thread.silent, add);
    add(thread.pending);
  }
  // A lone one may have met the tracer's stop.
  if (starts_ps.size() < 2) return {};
  std::ranges::sort(starts_ps);
  return starts_ps;
}

}  // namespace xplainer::producers::gpu
