#include "trackers/waits.h"

#include <gtest/gtest.h>

namespace xplainer::trackers {
namespace {

TEST(Waits, OneInsideAnotherOnlyWidensWhatItIsFor) {
  Waits waits;
  waits.Add({{0, 100}, "outer"});
  waits.Add({{10, 90}, "inner", Awaited::kAllWork});
  waits.Add({{100, 200}, "next"});
  ASSERT_EQ(waits.list().size(), 2U);
  EXPECT_EQ(waits.list()[0].name, "outer");
  EXPECT_EQ(waits.list()[0].awaited, Awaited::kAllWork);
  EXPECT_EQ(waits.list()[1].awaited, Awaited::kResult);
}

TEST(Waits, AnEndWithoutItsStartIsOnlyItself) {
  Waits waits;
  waits.Whole({.range = {0, 1}, .edge = Span::Edge::kStart});
  EXPECT_EQ(waits.Whole({.range = {50, 51}, .edge = Span::Edge::kEnd}), (TimeRange{0, 51}));
  EXPECT_EQ(waits.Whole({.range = {90, 91}, .edge = Span::Edge::kEnd}), (TimeRange{90, 91}));
}

TEST(Waits, ASyncHasTheDispatchUpToTheNextLaunch) {
  Waits waits;
  waits.NoteSync(7);
  EXPECT_EQ(waits.StateOfDispatch(HostTimeline::kDispatch), 7U);
  waits.NoteLaunch();
  EXPECT_EQ(waits.StateOfDispatch(HostTimeline::kDispatch), HostTimeline::kDispatch);
}

}  // namespace
}  // namespace xplainer::trackers
