#include "trackers/lost_launches.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>

#include "base/units.h"
#include "trackers/silent_calls.h"

namespace xplainer::trackers {
namespace {

// Steps of 10 ms, each with a kernel from 1 to 2 ms but for step 1.
class LostLaunches : public testing::Test {
 protected:
  LostLaunches() {
    Device& device = activity_.devices.emplace_back();
    for (const std::int64_t at : {0, 10, 20, 30}) {
      activity_.host.markers.push_back({Ms(at, at + 10)});
      Interval op{(at + 1) * kPsPerMs, (at + 2) * kPsPerMs, 0};
      op.SetLaunch(at * kPsPerMs);
      if (at != 10) device.ops.push_back(op);
    }
    activity_.events_range = Ms(0, 33);
    gpus_ = {{{.device = &device, .window = Ms(1, 32), .longest_ps = kPsPerMs, .last_id = 4}}};
  }

  static TimeRange Ms(std::int64_t start, std::int64_t end) {
    return {start * kPsPerMs, end * kPsPerMs};
  }
  const std::vector<TimeRange>& dropped() const { return activity_.devices[0].dropped; }

  Activity activity_;
  std::array<Recorded, 1> gpus_;
};

TEST_F(LostLaunches, OneSpoilsOnlyItsOwnStep) {
  MarkUnrecorded(activity_, std::array{Unrecorded{2, 10 * kPsPerMs, nullptr}}, gpus_);
  EXPECT_THAT(dropped(), testing::ElementsAre(Ms(10, 20)));
  EXPECT_TRUE(activity_.findings.Has(FindingCode::kLostKernels));
}

TEST_F(LostLaunches, WorkThatWasStillQueuedAtTheEndIsNoLoss) {
  MarkUnrecorded(activity_, std::array{Unrecorded{5, 31 * kPsPerMs, nullptr}}, gpus_);
  EXPECT_THAT(dropped(), testing::ElementsAre(Ms(32, 33)));
  EXPECT_FALSE(activity_.findings.HasErrors());
}

TEST_F(LostLaunches, CallsThatLaunchNothingHaveLostItOnlyIfTheirLikeDoLaunch) {
  using Sign = SilentCalls::Sign;
  SilentCalls calls;
  calls.Add(1, std::array{Sign{"step", Ms(0, 5)}, Sign{"", Ms(1, 2)}, Sign{"empty", Ms(6, 7)},
                          Sign{"empty", Ms(8, 9)}});
  calls.Mark(activity_);
  EXPECT_TRUE(dropped().empty());
  calls.Add(1, std::array{Sign{"step", Ms(10, 12)}, Sign{"step", Ms(14, 16)}});
  calls.Mark(activity_);
  EXPECT_THAT(dropped(), testing::ElementsAre(Ms(10, 20)));
  EXPECT_TRUE(activity_.findings.Has(FindingCode::kDroppedEvents));
}

}  // namespace
}  // namespace xplainer::trackers
