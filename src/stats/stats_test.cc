#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>

#include "stats/change_points.h"
#include "stats/verdict.h"

namespace xplainer::stats {
namespace {

using testing::ElementsAre;

Trial TrialOf(const std::vector<double>& base, const std::vector<double>& candidate,
              Direction direction = Direction::kLowerIsBetter) {
  return {OfRuns(Logarithms(base)), OfRuns(Logarithms(candidate)), direction};
}

Judgement Judged(const Trial& trial) { return Judge({&trial, 1}).front(); }

// A level with a fixed wobble of up to `noise` on it.
void Extend(std::vector<double>& values, std::size_t count, double level, double noise) {
  for (std::size_t i = 0; i < count; ++i) {
    const auto place = static_cast<double>(values.size());
    values.push_back(level + noise * std::sin(place * place));
  }
}

std::vector<std::size_t> Starts(const std::vector<double>& values) {
  std::vector<std::size_t> starts;
  for (const Level& level : FindLevels(values, 0.05, 0.02)) starts.push_back(level.begin);
  return starts;
}

TEST(Holm, StepsDownAndStopsAtTheFirstMiss) {
  EXPECT_THAT(Holm(std::vector{0.04, 0.01, 0.02}), ElementsAre(true, true, true));
  EXPECT_THAT(Holm(std::vector{0.04, 0.01, 0.03}), ElementsAre(false, true, false));
}

TEST(Judge, NeedsBothSignificanceAndSize) {
  EXPECT_EQ(Judged(TrialOf({100, 101, 99}, {110, 111, 109})).verdict, Verdict::kSlower);
  EXPECT_EQ(Judged(TrialOf({100, 101, 99}, {90, 91, 89})).verdict, Verdict::kFaster);
  EXPECT_EQ(Judged(TrialOf({100, 100.1, 99.9}, {101, 101.1, 100.9})).verdict, Verdict::kUnchanged);
  EXPECT_EQ(Judged(TrialOf({100, 120, 80}, {110, 130, 90})).verdict, Verdict::kCannotTell);
  EXPECT_EQ(Judged(TrialOf({100, 100}, {102, 102})).verdict, Verdict::kUnchanged);
  EXPECT_EQ(Judged(TrialOf({100}, {200})).verdict, Verdict::kCannotTell);
}

TEST(Judge, FollowsTheDirection) {
  const Judgement rate = Judged(TrialOf({100, 100}, {80, 80}, Direction::kHigherIsBetter));
  EXPECT_EQ(rate.verdict, Verdict::kSlower);
  EXPECT_NEAR(*rate.change, -0.2, 1e-12);
  EXPECT_EQ(Judged(TrialOf({100, 100}, {80, 80}, Direction::kUnknown)).verdict, Verdict::kChanged);
}

TEST(Judge, TheRunsThatItAsksForSettleTheMatter) {
  for (const double change : {0.005, 0.03}) {
    const auto with_runs = [&](std::size_t runs) {
      const auto count = static_cast<double>(runs);
      const Estimate base{0, 0.05 * 0.05 / count, count - 1, runs};
      Estimate candidate = base;
      candidate.mean = change;
      return Judged({base, candidate});
    };
    const auto needed = static_cast<std::size_t>(with_runs(4).runs_needed.value());
    EXPECT_NE(with_runs(needed).verdict, Verdict::kCannotTell);
    EXPECT_EQ(with_runs(needed - 2).verdict, Verdict::kCannotTell);
  }
}

TEST(FindLevels, FindsAStepThatIsUndone) {
  std::vector<double> values;
  Extend(values, 90, 0, 0.02);
  Extend(values, 6, 0.15, 0.02);
  Extend(values, 104, 0, 0.02);
  EXPECT_THAT(Starts(values), ElementsAre(0, 90, 96));
}

TEST(FindLevels, FindsEachOfThousandsOfStepsInALongSeries) {
  std::vector<double> values;
  std::vector<std::size_t> starts;
  for (std::size_t level = 0; level < 3000; ++level) {
    starts.push_back(values.size());
    Extend(values, 12 + level % 7, level % 2 == 0 ? 0 : 0.5, 0.01);
    // Too small to count, and so taken back.
    Extend(values, 8, level % 2 == 0 ? 0.015 : 0.515, 0.001);
  }
  EXPECT_EQ(Starts(values), starts);
}

TEST(FindLevels, IgnoresSpikesAndWorksOnShortOrNoiselessSeries) {
  for (const double noise : {0.0, 0.01}) {
    std::vector<double> values;
    Extend(values, 5, 1, noise);
    Extend(values, 3, 1.2, noise);
    EXPECT_THAT(Starts(values), ElementsAre(0, 5));
    Extend(values, 20, 1.2, noise);
    values[15] = values[27] = 3;
    EXPECT_THAT(Starts(values), ElementsAre(0, 5));
  }
}

TEST(LogOfMeanStep, AShiftWithinARunWidensTheInterval) {
  std::vector<double> flat;
  Extend(flat, 100, 1, 0.01);
  std::vector<double> shifted = flat;
  for (std::size_t i = 50; i < shifted.size(); ++i) shifted[i] *= 1.02;
  EXPECT_FALSE(LargestShift(flat));
  EXPECT_NEAR(static_cast<double>(LargestShift(shifted).value().index), 50, 1);
  EXPECT_NEAR(LargestShift(shifted).value().change, 0.02, 0.003);
  EXPECT_GT(std::sqrt(*LogOfMeanStep({shifted}).variance), 0.008);
  EXPECT_LT(std::sqrt(*LogOfMeanStep({flat}).variance), 0.002);
}

}  // namespace
}  // namespace xplainer::stats
