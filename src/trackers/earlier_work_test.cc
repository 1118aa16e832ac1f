#include "trackers/earlier_work.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/units.h"

namespace xplainer::trackers {
namespace {

// A GPU with two streams. Times are microseconds.
class EarlierWork : public testing::Test {
 protected:
  EarlierWork() {
    activity_.devices.resize(1);
    gpu().sites = {0, 1};
    activity_.sites = {{.is_kernel = true, .stream = 1}, {.is_kernel = true, .stream = 2}};
    activity_.events_range = Us(0, 1'000'000);
  }

  static TimeRange Us(std::int64_t start, std::int64_t end) {
    return {start * kPsPerUs, end * kPsPerUs};
  }
  void Kernel(std::uint32_t site, std::optional<std::int64_t> launch_us, std::int64_t start_us) {
    Interval op{start_us * kPsPerUs, (start_us + 5) * kPsPerUs, site};
    if (launch_us) op.SetLaunch(*launch_us * kPsPerUs);
    gpu().ops.push_back(op);
  }
  Device& gpu() { return activity_.devices[0]; }

  Activity activity_;
};

TEST_F(EarlierWork, WhatRunsAheadOfAStreamsFirstLaunchPrecedesTheCapture) {
  Kernel(0, std::nullopt, 10);
  Kernel(1, std::nullopt, 15);
  Kernel(0, 5, 20);
  Kernel(0, std::nullopt, 30);
  FindEarlierWork(activity_);
  EXPECT_LT(gpu().ops[0].launch_ps(), 0);
  EXPECT_FALSE(gpu().ops[1].has_launch());
  EXPECT_FALSE(gpu().ops[3].has_launch());
}

TEST_F(EarlierWork, AFirstLaunchThatIsHeldUpWhileTheHostWaitsIsNoIdleTime) {
  Kernel(1, 0, 100);
  Kernel(0, 50, 9000);
  activity_.host.waits.push_back({Us(200, 9010)});
  FindEarlierWork(activity_);
  EXPECT_THAT(gpu().dropped, testing::ElementsAre(Us(105, 9000)));
  EXPECT_TRUE(activity_.findings.Has(FindingCode::kEarlierWork));
}

TEST_F(EarlierWork, ASlowLaunchIsNone) {
  Kernel(0, 50, 9000);
  FindEarlierWork(activity_);
  EXPECT_TRUE(gpu().dropped.empty());
}

TEST_F(EarlierWork, AStallThatComesAgainOrLateIsNone) {
  Kernel(0, 50, 9000);
  Kernel(0, 10'000, 19'000);
  Kernel(1, 500'000, 509'000);
  activity_.host.waits.push_back({Us(50, 510'000)});
  FindEarlierWork(activity_);
  EXPECT_TRUE(gpu().dropped.empty());
}

}  // namespace
}  // namespace xplainer::trackers
