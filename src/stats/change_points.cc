#include "stats/change_points.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numbers>
#include <set>
#include <utility>

#include "stats/student.h"

namespace xplainer::stats {
namespace {

// Timing noise has a long tail. Tests allow for that of the exponential distribution.
constexpr double kSkewness = 2;
// Keeps rounding in a noiseless series from looking like a step.
constexpr double kLeastVariance = 1e-18;
// Cuts are made and taken back one at a time, each in the light of the last. That is quadratic, so
// past so many values or cuts, all those that do not touch each other go together.
constexpr std::size_t kMostValuesOneByOne = 1024;
constexpr std::size_t kMostCutsOneByOne = 256;

// From neighbours' differences, which a few steps hardly affect.
double NoiseDeviation(const std::vector<double>& values) {
  double sum = 0;
  for (std::size_t i = 1; i < values.size(); ++i) sum += std::abs(values[i] - values[i - 1]);
  return sum / static_cast<double>(values.size() - 1) / (2 * std::numbers::inv_sqrtpi);
}

std::vector<double> WithoutSpikes(std::span<const double> values) {
  constexpr int kRounds = 4;
  constexpr double kDeviations = 2.5;
  std::vector<double> clipped(values.begin(), values.end());
  // A spike inflates the noise that it is measured by, so each round clips it further.
  for (int round = 0; round < kRounds; ++round) {
    const double reach = kDeviations * NoiseDeviation(clipped);
    for (std::size_t i = 0; i < values.size(); ++i) {
      const std::size_t middle = std::clamp<std::size_t>(i, 1, values.size() - 2);
      const auto [low, high] = std::minmax(values[middle - 1], values[middle + 1]);
      const double median = std::clamp(values[middle], low, high);
      clipped[i] = std::clamp(values[i], median - reach, median + reach);
    }
  }
  return clipped;
}

// Proposes cuts generously, then takes back the weakest until all that remain are significant.
class Segmenter {
 public:
  explicit Segmenter(std::vector<double> values) : values_(std::move(values)), sums_{0} {
    for (const double value : values_) sums_.push_back(sums_.back() + (value - values_.front()));
  }

  std::vector<Level> Levels(double false_alarms, double smallest_step) {
    Propose();
    // Either direction, at any place, and as the edge of a stretch of any length.
    const double level = false_alarms / (8 * static_cast<double>(values_.size() - 3));
    while (cuts_.size() > 2 && RemoveWeakest(level, smallest_step)) {
    }
    std::vector<Level> levels;
    for (std::size_t i = 1; i < cuts_.size(); ++i) {
      levels.push_back({cuts_[i - 1], cuts_[i], values_.front() + Offset(cuts_[i - 1], cuts_[i])});
    }
    return levels;
  }

 private:
  struct Cut {
    double gain = -1;  // The fall in the sum of squares.
    std::size_t at = 0;
  };

  // A stretch's mean, less the first value.
  double Offset(std::size_t begin, std::size_t end) const {
    return (sums_[end] - sums_[begin]) / static_cast<double>(end - begin);
  }

  double Gain(std::size_t begin, std::size_t at, std::size_t end) const {
    const double step = Offset(at, end) - Offset(begin, at);
    return step * step * static_cast<double>((at - begin) * (end - at)) /
           static_cast<double>(end - begin);
  }

  Cut BestCut(std::size_t begin, std::size_t end) const {
    Cut best;
    for (std::size_t at = begin + kShortestLevel; at + kShortestLevel <= end; ++at) {
      if (const double gain = Gain(begin, at, end); gain > best.gain) best = {gain, at};
    }
    return best;
  }

  // Looks through windows of every scale, since a step that is soon undone hides in a wide one.
  std::set<std::size_t> BestCutsInWindows(std::size_t begin, std::size_t end,
                                          double least_gain) const {
    struct Window {
      Cut cut;
      std::size_t from, to;
    };
    std::vector<Window> windows;
    for (std::size_t width = end - begin; width >= 2 * kShortestLevel; width /= 2) {
      for (std::size_t from = begin; from + width / 2 < end; from += width / 2) {
        const std::size_t to = std::min(from + width, end);
        if (const Cut cut = BestCut(from, to); cut.gain > least_gain)
          windows.push_back({cut, from, to});
      }
    }
    std::ranges::stable_sort(windows, std::greater(), [](const Window& w) { return w.cut.gain; });
    std::set<std::size_t> cuts;
    for (const Window& window : windows) {
      const auto next = cuts.upper_bound(window.from);
      if (next == cuts.end() || *next >= window.to) cuts.insert(window.cut.at);
      if (end - begin <= kMostValuesOneByOne) break;
    }
    return cuts;
  }

  void Propose() {
    const double variance = std::max(kLeastVariance, std::pow(NoiseDeviation(values_), 2));
    const double least_gain = 2 * std::log(static_cast<double>(values_.size())) * variance;
    cuts_ = {0, values_.size()};
    std::vector<std::pair<std::size_t, std::size_t>> open = {{0, values_.size()}};
    while (!open.empty()) {
      auto [begin, end] = open.back();
      open.pop_back();
      const std::set<std::size_t> cuts = BestCutsInWindows(begin, end, least_gain);
      for (const std::size_t at : cuts) {
        cuts_.push_back(at);
        open.emplace_back(std::exchange(begin, at), at);
      }
      if (!cuts.empty()) open.emplace_back(begin, end);
    }
    std::ranges::sort(cuts_);
    for (std::size_t i = 1; i + 1 < cuts_.size(); ++i) Settle(i);
  }

  void Settle(std::size_t i) {
    if (i > 0 && i + 1 < cuts_.size()) cuts_[i] = BestCut(cuts_[i - 1], cuts_[i + 1]).at;
  }

  double ResidualSquares() const {
    double squares = 0;
    for (std::size_t i = 1; i < cuts_.size(); ++i) {
      const double mean = values_.front() + Offset(cuts_[i - 1], cuts_[i]);
      for (std::size_t k = cuts_[i - 1]; k < cuts_[i]; ++k) {
        squares += (values_[k] - mean) * (values_[k] - mean);
      }
    }
    return squares;
  }

  // The cut's t statistic, with the skew that unequal sides leave in it taken out by Wilson and
  // Hilferty's cube root.
  double Strength(std::size_t i, double variance) const {
    const double t = std::sqrt(Gain(cuts_[i - 1], cuts_[i], cuts_[i + 1]) / variance);
    const double left = 1 / static_cast<double>(cuts_[i] - cuts_[i - 1]);
    const double right = 1 / static_cast<double>(cuts_[i + 1] - cuts_[i]);
    const double skew = kSkewness * std::abs(left - right) / std::sqrt(left + right);
    return skew < 1e-6 ? t : 6 / skew * (std::cbrt(1 + skew * t / 2) - 1) + skew / 6;
  }

  bool RemoveWeakest(double level, double smallest_step) {
    const auto degrees = static_cast<double>(values_.size() - (cuts_.size() - 1));
    const double variance = std::max(kLeastVariance, ResidualSquares() / degrees);
    std::vector<std::pair<double, std::size_t>> weakest;
    weakest.reserve(cuts_.size());
    for (std::size_t i = 1; i + 1 < cuts_.size(); ++i) {
      const double step = Offset(cuts_[i], cuts_[i + 1]) - Offset(cuts_[i - 1], cuts_[i]);
      const double strength = Strength(i, variance);
      // Steps that are too small go first, the weakest among them too.
      const bool small = std::abs(step) <= smallest_step;
      weakest.emplace_back(small ? -1 / (1 + strength) : strength, i);
    }
    std::ranges::sort(weakest);
    std::vector<bool> goes(cuts_.size());
    for (const auto& [strength, i] : weakest) {
      if (StudentTail(strength, degrees) <= level) break;
      goes[i] = !goes[i - 1] && !goes[i + 1];
      if (cuts_.size() <= kMostCutsOneByOne) break;
    }
    if (!goes[weakest.front().second]) return false;
    Remove(goes);
    return true;
  }

  void Remove(const std::vector<bool>& goes) {
    std::vector<std::size_t> gaps;
    std::size_t kept = 0;
    for (std::size_t i = 0; i < goes.size(); ++i) {
      if (goes[i]) {
        gaps.push_back(kept);
      } else {
        cuts_[kept++] = cuts_[i];
      }
    }
    cuts_.resize(kept);
    for (const std::size_t gap : gaps) {
      Settle(gap - 1);
      Settle(gap);
    }
  }

  std::vector<double> values_;
  std::vector<double> sums_;
  std::vector<std::size_t> cuts_;  // With both ends.
};

}  // namespace

std::vector<Level> FindLevels(std::span<const double> values, double false_alarms,
                              double smallest_step) {
  if (values.empty()) return {};
  if (values.size() >= 2 * kShortestLevel) {
    return Segmenter(WithoutSpikes(values)).Levels(false_alarms, smallest_step);
  }
  double sum = 0;
  for (const double value : values) sum += value;
  return {{0, values.size(), sum / static_cast<double>(values.size())}};
}

}  // namespace xplainer::stats
