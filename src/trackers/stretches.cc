#include "trackers/stretches.h"

#include <algorithm>
#include <utility>

#include "base/parallel.h"

namespace xplainer::trackers {

using activity::Stretch;

namespace {

// The parts of `lower` that lie in the gaps of `upper`.
BigArray<Stretch> Uncovered(const BigArray<Stretch>& upper, BigArray<Stretch> lower) {
  BigArray<Stretch> parts;
  const Stretch* next = upper.begin();
  for (Stretch stretch : lower) {
    TimeRange& left = stretch.range;
    for (; next != upper.end() && next->range.start_ps < left.end_ps; ++next) {
      Append(parts, {{left.start_ps, next->range.start_ps}, stretch.state});
      left.start_ps = std::max(left.start_ps, next->range.end_ps);
      if (next->range.end_ps > left.end_ps) break;
    }
    Append(parts, stretch);
  }
  return parts;
}

// `upper`, with its gaps filled from `lower`. It is merged in place, since it is usually large.
BigArray<Stretch> FillGaps(BigArray<Stretch> upper, BigArray<Stretch> lower) {
  if (upper.empty() || lower.empty()) return upper.empty() ? std::move(lower) : std::move(upper);
  const BigArray<Stretch> parts = Uncovered(upper, std::move(lower));
  const Stretch* own = upper.Extend(parts.size());
  Stretch* filled = upper.end();
  for (const Stretch* part = parts.end(); part != parts.begin();) {
    const bool own_later = own != upper.begin() && own[-1].range.start_ps > part[-1].range.start_ps;
    *--filled = own_later ? *--own : *--part;
  }
  // Neighbours of one state become one.
  const std::span<const Stretch> merged = upper;
  upper.Truncate(upper.begin());
  for (const Stretch stretch : merged) Append(upper, stretch);
  return upper;
}

}  // namespace

BigArray<Stretch> Overlay(std::span<BigArray<Stretch>> layers) {
  if (layers.size() <= 1) return layers.empty() ? BigArray<Stretch>() : std::move(layers.front());
  // The first is the driving thread's and usually the largest, so it is merged only once.
  BigArray<Stretch> upper;
  BigArray<Stretch> lower;
  InParallel([&] { upper = Overlay(layers.subspan(1, layers.size() / 2)); },
             [&] { lower = Overlay(layers.subspan(1 + layers.size() / 2)); });
  return FillGaps(std::move(layers.front()), FillGaps(std::move(upper), std::move(lower)));
}

}  // namespace xplainer::trackers
