#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

namespace xplainer::stats {

// A mean, and how well it is known.
struct Estimate {
  double mean = 0;
  std::optional<double> variance;  // Of the mean. A lone value has none.
  double degrees = 0;              // Of freedom, behind the variance.
  std::size_t runs = 0;
};

// The functions here take finite values, and at least one.

// From independent runs.
Estimate OfRuns(std::span<const double> values);

// From the steps of one run, in order. Allows for each step resembling the one before it.
Estimate OfSteps(std::span<const double> values);

// From what a harness kept of two or more runs.
Estimate OfSummary(double mean, double deviation, std::size_t runs);

// The mean of estimates, in the worst case: their errors all go the same way.
Estimate MeanOf(std::span<const Estimate> estimates);

// The logarithm of a positive mean.
Estimate LogOf(const Estimate& estimate);

// A lasting change of level within one run.
struct Shift {
  std::size_t index = 0;  // The first step at the new level.
  double change = 0;      // As a fraction of the level before it.
};

// The logarithm of one side's mean step time, from each of its runs' positive step times. Several
// runs count equally and give the spread; a lone run's comes from its steps and its shifts.
Estimate LogOfMeanStep(const std::vector<std::vector<double>>& runs);

// The largest shift in a run's positive step times, if there is one.
std::optional<Shift> LargestShift(std::span<const double> steps);

double Mean(std::span<const double> values);
double Median(std::span<const double> values);
// The standard deviation that the median distance from the median implies.
double RobustDeviation(std::span<const double> values);
// With linear interpolation.
double Quantile(std::span<const double> sorted, double fraction);
// The same without sorting all of them. It changes their order.
double QuantileOfUnsorted(std::span<double> values, double fraction);
std::vector<double> Logarithms(std::span<const double> values);

// The places of logarithms that lie far from the rest, in their spread and as a ratio too.
std::vector<std::size_t> WildValues(std::span<const double> logarithms);

}  // namespace xplainer::stats
