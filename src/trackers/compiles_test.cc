#include "trackers/compiles.h"

#include <gtest/gtest.h>

namespace xplainer::trackers {
namespace {

TEST(Compiles, SpansThatOverlapAreOneCompileWithTheCompilersName) {
  Compiles compiles;
  compiles.Add({{50, 300}});
  compiles.Extend(compiles.Add({{0, 10}}), {.range = {10, 100}, .role = Role::kLowering});
  compiles.Name({60, 70}, "step");
  const std::vector<Compile> joined = compiles.Join();
  ASSERT_EQ(joined.size(), 1U);
  EXPECT_EQ(joined[0].range, (TimeRange{0, 300}));
  EXPECT_EQ(joined[0].function, "step");
  EXPECT_EQ(joined[0].lowering_start_ps, 10);
}

TEST(Compiles, OnlyACallThatEndedBeforeMakesARecompile) {
  Compiles compiles;
  compiles.NoteCall("old", 5);
  compiles.NoteCall("new", 45);
  compiles.Add({{10, 20}, "old"});
  compiles.Add({{30, 40}, "new"});
  const std::vector<Compile> joined = compiles.Join();
  EXPECT_TRUE(joined.at(0).repeated);
  EXPECT_FALSE(joined.at(1).repeated);
}

}  // namespace
}  // namespace xplainer::trackers
