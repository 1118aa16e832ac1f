#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace xplainer::simulation {

struct SampledSteps {
  std::size_t first;
  std::size_t count;
  // How many of the counted steps these stand for.
  double weight;
};

// About `most` of the counted steps, in blocks of consecutive ones. The slowest blocks stand for
// themselves, so that a rare stall keeps its weight.
std::vector<SampledSteps> SampleSteps(std::span<const std::int64_t> bounds_ps,
                                      std::span<const std::size_t> counted, std::size_t most);

}  // namespace xplainer::simulation
