#include "trackers/clock_shift.h"

#include <gtest/gtest.h>

namespace xplainer::trackers {
namespace {

TEST(ClockShift, ManyEarlyStartsMoveTheClockAndAStrayOneDoesNot) {
  for (const bool behind : {false, true}) {
    ClockShift shift;
    for (int i = 0; i < 100; ++i) shift.Note(1000, behind ? 900 + i % 10 : 1010);
    shift.Note(50'000, 0);
    Activity activity;
    shift.Apply(activity);
    EXPECT_EQ(activity.device_shift_ps, behind ? 100 : 0);
  }
}

}  // namespace
}  // namespace xplainer::trackers
