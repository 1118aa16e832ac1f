#pragma once

#include <optional>
#include <span>

#include "activity/host_timeline.h"
#include "base/hash_map.h"
#include "base/units.h"

namespace xplainer::simulation {

// Clocks and rounding can put an op's end this far past that of the wait for it.
inline constexpr std::int64_t kClockSlackPs = 2 * kPsPerUs;
// A call that blocks on nothing may take this long, with a profiler's cost and a busy host.
inline constexpr std::int64_t kShortestBlockPs = 200 * kPsPerUs;

// Tells which states are waits that nothing names: for most of their time, their long stretches
// end just after something else does.
class WaitEvidence {
 public:
  // `ends_ps` is sorted.
  WaitEvidence(const activity::HostTimeline& host, std::span<const std::int64_t> ends_ps)
      : host_(host), ends_ps_(ends_ps) {}

  // Gives the place of the end that this stretch seems to wait for.
  std::optional<std::size_t> Note(TimeRange range, std::uint32_t state) {
    if (range.duration_ps() < kShortestBlockPs) return std::nullopt;
    Tally& tally = tallies_[state];
    tally.all_ps += range.duration_ps();
    const auto next = std::ranges::upper_bound(ends_ps_, range.end_ps + kClockSlackPs);
    if (next == ends_ps_.begin() || next[-1] <= range.start_ps) return std::nullopt;
    const std::int64_t room_ps =
        std::min(range.duration_ps(), next == ends_ps_.end() ? kMaxPs : *next - next[-1]);
    const std::int64_t late_ps = range.end_ps - next[-1];
    if (late_ps > ProofFor(state).wake_up_ps) return std::nullopt;
    // One that proves nothing is still a wait, if the others of its state are.
    if (late_ps <= room_ps / kOddsOfChance) {
      tally.matched_ps += range.duration_ps();
      ++tally.matches;
    }
    return static_cast<std::size_t>(next - ends_ps_.begin()) - 1;
  }

  bool Waits(std::uint32_t state) const {
    const auto found = tallies_.find(state);
    return found != tallies_.end() && 2 * found->second.matched_ps > found->second.all_ps &&
           found->second.matches >= ProofFor(state).matches;
  }

 private:
  struct Tally {
    Sum all_ps = 0;
    Sum matched_ps = 0;
    int matches = 0;
  };
  struct Proof {
    std::int64_t wake_up_ps;  // The longest.
    int matches;              // The fewest.
  };

  // Work that waits for nothing ends as close to an end only one time in so many.
  static constexpr int kOddsOfChance = 6;
  // A runtime's long calls are mostly waits, and it tidies up before it returns from one.
  static constexpr Proof kForRuntime = {kPsPerMs, 1};
  // The user's code is mostly work, which would be lost from the advice if taken for a wait.
  static constexpr Proof kForUsersCode = {300 * kPsPerUs, 3};

  Proof ProofFor(std::uint32_t state) const {
    return host_.states[state].cause == activity::Cause::kHost ? kForUsersCode : kForRuntime;
  }

  const activity::HostTimeline& host_;
  std::span<const std::int64_t> ends_ps_;
  HashMap<std::uint32_t, Tally> tallies_;
};

}  // namespace xplainer::simulation
