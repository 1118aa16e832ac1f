#include "stats/estimate.h"

#include <algorithm>
#include <cmath>

#include "stats/change_points.h"

namespace xplainer::stats {
namespace {

constexpr double kSmallestShift = 0.01;

double SumOfSquares(std::span<const double> values, double mean) {
  double sum = 0;
  for (const double value : values) sum += (value - mean) * (value - mean);
  return sum;
}

// Of each value with the next, corrected for its bias in short series.
double Autocorrelation(std::span<const double> values, double mean) {
  const double squares = SumOfSquares(values, mean);
  if (squares == 0) return 0;
  double products = 0;
  for (std::size_t i = 1; i < values.size(); ++i) {
    products += (values[i - 1] - mean) * (values[i] - mean);
  }
  const double raw = products / squares;
  return std::clamp(raw + (1 + 4 * raw) / static_cast<double>(values.size()), 0.0, 1.0);
}

std::vector<Level> LevelsOfSteps(std::span<const double> steps) {
  return FindLevels(Logarithms(steps), 0.05, std::log1p(kSmallestShift));
}

// The next run might stay at any of this run's levels, so they count as runs of their own.
double VarianceBetweenLevels(std::span<const double> steps) {
  const std::vector<Level> levels = LevelsOfSteps(steps);
  if (levels.size() < 2) return 0;
  const auto share = [&](const Level& level) {
    return static_cast<double>(level.end - level.begin) / static_cast<double>(steps.size());
  };
  double mean = 0;
  for (const Level& level : levels) mean += share(level) * level.mean;
  double squares = 0;
  for (const Level& level : levels) squares += share(level) * std::pow(level.mean - mean, 2);
  return squares / static_cast<double>(levels.size() - 1);
}

}  // namespace

double Mean(std::span<const double> values) {
  // Summing distances from the first value keeps the mean of equal values exact.
  double sum = 0;
  for (const double value : values) sum += value - values.front();
  return values.front() + sum / static_cast<double>(values.size());
}

double Median(std::span<const double> values) {
  std::vector<double> sorted(values.begin(), values.end());
  const auto middle = sorted.begin() + static_cast<std::ptrdiff_t>(sorted.size() / 2);
  std::ranges::nth_element(sorted, middle);
  if (sorted.size() % 2 == 1) return *middle;
  return *middle / 2 + *std::max_element(sorted.begin(), middle) / 2;
}

double RobustDeviation(std::span<const double> values) {
  constexpr double kDeviationsPerMedianDistance = 1.4826;
  const double median = Median(values);
  std::vector<double> distances;
  distances.reserve(values.size());
  for (const double value : values) distances.push_back(std::abs(value - median));
  return kDeviationsPerMedianDistance * Median(distances);
}

double Quantile(std::span<const double> sorted, double fraction) {
  const double place = fraction * static_cast<double>(sorted.size() - 1);
  const auto below = static_cast<std::size_t>(place);
  return std::lerp(sorted[below], sorted[std::min(below + 1, sorted.size() - 1)],
                   place - std::floor(place));
}

double QuantileOfUnsorted(std::span<double> values, double fraction) {
  const auto below = values.begin() +
                     static_cast<std::ptrdiff_t>(fraction * static_cast<double>(values.size() - 1));
  std::ranges::nth_element(values, below);
  if (below + 1 != values.end())
    std::iter_swap(below + 1, std::min_element(below + 1, values.end()));
  return Quantile(values, fraction);
}

std::vector<double> Logarithms(std::span<const double> values) {
  std::vector<double> logarithms(values.size());
  std::ranges::transform(values, logarithms.begin(), [](double value) { return std::log(value); });
  return logarithms;
}

Estimate OfRuns(std::span<const double> values) {
  const auto count = static_cast<double>(values.size());
  Estimate estimate{.mean = Mean(values), .degrees = count - 1, .runs = values.size()};
  if (count > 1) estimate.variance = SumOfSquares(values, estimate.mean) / (count - 1) / count;
  return estimate;
}

Estimate OfSteps(std::span<const double> values) {
  Estimate estimate{.mean = Mean(values), .runs = 1};
  if (values.size() < 2) return estimate;
  const auto count = static_cast<double>(values.size());
  const double resemblance = Autocorrelation(values, estimate.mean);
  const double independent = std::max(2.0, count * (1 - resemblance) / (1 + resemblance));
  estimate.degrees = independent - 1;
  estimate.variance = SumOfSquares(values, estimate.mean) / count / estimate.degrees;
  return estimate;
}

Estimate OfSummary(double mean, double deviation, std::size_t runs) {
  const auto count = static_cast<double>(runs);
  return {mean, deviation * deviation / count, count - 1, runs};
}

Estimate MeanOf(std::span<const Estimate> estimates) {
  const auto count = static_cast<double>(estimates.size());
  Estimate mean{.degrees = HUGE_VAL, .runs = estimates.front().runs};
  double error = 0;
  for (const Estimate& estimate : estimates) {
    mean.mean += estimate.mean / count;
    error += std::sqrt(estimate.variance.value_or(NAN)) / count;
    mean.degrees = std::min(mean.degrees, estimate.degrees);
    mean.runs = std::min(mean.runs, estimate.runs);
  }
  if (!std::isnan(error)) mean.variance = error * error;
  return mean;
}

Estimate LogOf(const Estimate& estimate) {
  Estimate logarithm = estimate;
  logarithm.mean = std::log(estimate.mean);
  if (logarithm.variance) *logarithm.variance /= estimate.mean * estimate.mean;
  return logarithm;
}

Estimate LogOfMeanStep(const std::vector<std::vector<double>>& runs) {
  if (runs.size() == 1) {
    Estimate estimate = LogOf(OfSteps(runs.front()));
    if (estimate.variance) {
      estimate.variance = std::max(*estimate.variance, VarianceBetweenLevels(runs.front()));
    }
    return estimate;
  }
  std::vector<double> means(runs.size());
  std::ranges::transform(runs, means.begin(), [](const auto& steps) { return Mean(steps); });
  Estimate estimate = OfRuns(Logarithms(means));
  // The parts of a step add up to its arithmetic mean, so the interval is centred there.
  estimate.mean = std::log(Mean(means));
  return estimate;
}

std::optional<Shift> LargestShift(std::span<const double> steps) {
  const std::vector<Level> levels = LevelsOfSteps(steps);
  std::optional<Shift> largest;
  for (std::size_t i = 1; i < levels.size(); ++i) {
    const double change = std::expm1(levels[i].mean - levels[i - 1].mean);
    if (!largest || std::abs(change) > std::abs(largest->change)) {
      largest = Shift{levels[i].begin, change};
    }
  }
  return largest;
}

std::vector<std::size_t> WildValues(std::span<const double> logarithms) {
  constexpr std::size_t kFewest = 4;
  constexpr double kLeastDistance = 0.1;
  // About five standard deviations of normal noise.
  constexpr double kMedianDistances = 7.5;
  if (logarithms.size() < kFewest) return {};
  const auto [least, most] = std::ranges::minmax(logarithms);
  if (most - least <= kLeastDistance) return {};

  const double median = Median(logarithms);
  std::vector<double> distances(logarithms.size());
  std::ranges::transform(logarithms, distances.begin(),
                         [&](double value) { return std::abs(value - median); });
  const double limit = std::max(kLeastDistance, kMedianDistances * Median(distances));
  std::vector<std::size_t> wild;
  for (std::size_t i = 0; i < distances.size(); ++i) {
    if (distances[i] > limit) wild.push_back(i);
  }
  // So many are a second level, not strays.
  if (wild.size() * kFewest > logarithms.size()) wild.clear();
  return wild;
}

}  // namespace xplainer::stats
