#include "simulation/wait_evidence.h"

#include <gtest/gtest.h>

#include <vector>

namespace xplainer::simulation {
namespace {

using activity::HostTimeline;

constexpr std::uint32_t kUsersCode = 3;

// Steps of 10 ms, in each of which the device's work ends after 8. The host is in `state` up to
// the given time of each step.
bool IsTakenForAWait(std::uint32_t state, const std::vector<std::int64_t>& until_us,
                     std::int64_t from_us = 1000) {
  constexpr std::int64_t kStepPs = 10 * kPsPerMs;
  HostTimeline host;
  host.states.resize(kUsersCode + 1, {activity::Cause::kHost});
  std::vector<std::int64_t> ends_ps(until_us.size());
  for (std::size_t i = 0; i < ends_ps.size(); ++i)
    ends_ps[i] = static_cast<std::int64_t>(i) * kStepPs + 8 * kPsPerMs;
  WaitEvidence evidence(host, ends_ps);
  for (std::int64_t start_ps = 0; const std::int64_t us : until_us) {
    evidence.Note({start_ps + from_us * kPsPerUs, start_ps + us * kPsPerUs}, state);
    start_ps += kStepPs;
  }
  return evidence.Waits(state);
}

TEST(WaitEvidence, ARuntimeCallThatEndsJustAfterTheDeviceIsAWait) {
  EXPECT_TRUE(IsTakenForAWait(HostTimeline::kDispatch, {8600}));
  EXPECT_FALSE(IsTakenForAWait(HostTimeline::kDispatch, {7900}));
  EXPECT_FALSE(IsTakenForAWait(HostTimeline::kDispatch, {9500}));
}

TEST(WaitEvidence, TheUsersCodeMustEndCloserAndMoreOften) {
  EXPECT_TRUE(IsTakenForAWait(kUsersCode, {8050, 8100, 8050}));
  EXPECT_FALSE(IsTakenForAWait(kUsersCode, {8050, 8100}));
  EXPECT_FALSE(IsTakenForAWait(kUsersCode, {8600, 8600, 8600}));
}

TEST(WaitEvidence, AFewCoincidencesProveNothing) {
  EXPECT_FALSE(IsTakenForAWait(HostTimeline::kDispatch, {8050, 7000, 9900}));
}

TEST(WaitEvidence, AShortStretchMustEndAsMuchCloser) {
  EXPECT_TRUE(IsTakenForAWait(HostTimeline::kDispatch, {8050}, 7500));
  EXPECT_FALSE(IsTakenForAWait(HostTimeline::kDispatch, {8400}, 7500));
}

TEST(WaitEvidence, AStretchThatProvesNothingMayStillBeOneOfTheWaits) {
  const HostTimeline host;
  const std::vector<std::int64_t> ends_ps = {8 * kPsPerMs};
  WaitEvidence evidence(host, ends_ps);
  EXPECT_EQ(evidence.Note({7500 * kPsPerUs, 8400 * kPsPerUs}, HostTimeline::kDispatch), 0);
  EXPECT_FALSE(evidence.Waits(HostTimeline::kDispatch));
}

}  // namespace
}  // namespace xplainer::simulation
