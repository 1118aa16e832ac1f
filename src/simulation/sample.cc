#include "simulation/sample.h"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "base/time.h"

namespace xplainer::simulation {

std::vector<SampledSteps> SampleSteps(std::span<const std::int64_t> bounds_ps,
                                      std::span<const std::size_t> counted, std::size_t most) {
  // Enough to tell stalls, fast and slow steps apart, while each block keeps several steps in a
  // row.
  constexpr std::size_t kMostBlocks = 8;
  const bool all = counted.size() <= most;
  const std::size_t kept = std::clamp<std::size_t>(most / 2, 1, kMostBlocks);
  const std::size_t length = all ? counted.size() : std::max<std::size_t>(most / kept, 1);
  std::vector<SampledSteps> blocks;
  for (const std::size_t step : counted) {
    if (blocks.empty() || blocks.back().count == length ||
        blocks.back().first + blocks.back().count != step)
      blocks.push_back({step, 0, 0});
    blocks.back().weight = static_cast<double>(++blocks.back().count);
  }
  if (all || blocks.size() <= kept) return blocks;

  const auto mean_ps = [&](const SampledSteps& block) {
    return Ratio(bounds_ps[block.first + block.count] - bounds_ps[block.first], block.count);
  };
  std::ranges::stable_sort(blocks, {}, mean_ps);
  // Each new bound between strata is the one that takes away most of their variance.
  std::vector<std::size_t> ends = {0, blocks.size()};
  while (ends.size() <= kept) {
    std::size_t best = 0;
    double most_gain = 0;
    for (std::size_t i = 1; i < ends.size(); ++i) {
      double total_ps = 0;
      for (std::size_t k = ends[i - 1]; k < ends[i]; ++k) total_ps += mean_ps(blocks[k]);
      const auto size = static_cast<double>(ends[i] - ends[i - 1]);
      double lower_ps = 0;
      for (std::size_t k = ends[i - 1] + 1; k < ends[i]; ++k) {
        lower_ps += mean_ps(blocks[k - 1]);
        const auto lower = static_cast<double>(k - ends[i - 1]);
        const double apart_ps = (total_ps - lower_ps) / (size - lower) - lower_ps / lower;
        const double gain = apart_ps * apart_ps * lower * (size - lower) / size;
        if (gain > most_gain) std::tie(best, most_gain) = std::pair(k, gain);
      }
    }
    if (best == 0) break;
    ends.insert(std::ranges::upper_bound(ends, best), best);
  }

  // Each stratum sends the block that is nearest to its mean.
  std::vector<SampledSteps> sample;
  for (std::size_t i = 1; i < ends.size(); ++i) {
    const auto stratum = std::span(blocks).subspan(ends[i - 1], ends[i] - ends[i - 1]);
    double weight = 0;
    double total_ps = 0;
    for (const SampledSteps& block : stratum) {
      weight += block.weight;
      total_ps += block.weight * mean_ps(block);
    }
    sample.push_back(std::ranges::min(stratum, {}, [&](const SampledSteps& block) {
      return std::pair(std::abs(mean_ps(block) - total_ps / weight),
                       block.first == counted.front());
    }));
    sample.back().weight = weight;
  }
  std::ranges::sort(sample, {}, &SampledSteps::first);
  return sample;
}

}  // namespace xplainer::simulation
