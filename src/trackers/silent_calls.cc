#include "trackers/silent_calls.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/strings.h"
#include "trackers/lost_launches.h"

namespace xplainer::trackers {

void SilentCalls::Add(std::int64_t thread, std::span<const Sign> signs) {
  if (signs.empty()) return;
  auto& [pending, silent, launching] = threads_[thread];
  for (const Sign& sign : signs) {
    const bool launch = sign.program.empty();
    if (launch) first_launch_ps_ = std::min(first_launch_ps_, sign.range.start_ps);
    if (!pending.program.empty()) {
      if (sign.range.start_ps > pending.range.end_ps) {
        silent.push_back(pending);
      } else if (launch) {
        launching.insert(pending.program);
      }
    }
    pending = sign;
  }
}

void SilentCalls::Mark(Activity& activity) const {
  std::vector<std::int64_t> starts_ps;
  for (const auto& entry : threads_) {
    const Thread& thread = entry.second;
    // The devices' tracer starts after the host's, so nothing is lost before its first record.
    const auto add = [&](const Sign& call) {
      if (thread.launching.contains(call.program) && call.range.start_ps > first_launch_ps_)
        starts_ps.push_back(call.range.start_ps);
    };
    std::ranges::for_each(thread.silent, add);
    add(thread.pending);
  }
  // A lone one may have met the tracer's stop.
  constexpr std::size_t kFewestSilent = 2;
  if (starts_ps.size() < kFewestSilent) return;
  MarkLostLaunches(activity, starts_ps);
  activity.findings.Fail(
      FindingCode::kDroppedEvents,
      fmt::format("{}: the tracer has neither launches nor kernels for {} of compiled programs, so "
                  "totals are too low, and their steps are not counted; capture fewer steps",
                  activity.host_name, Counted(starts_ps.size(), "call")));
}

}  // namespace xplainer::trackers
