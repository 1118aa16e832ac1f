#include "diff/pairs.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

namespace xplainer::diff {
namespace {

const Timing& LatestTiming(const Pairing& pairing) {
  return *pairing.sides[pairing.sides[kCandidate].empty() ? kBase : kCandidate].front().timing;
}

// Programs of one name whose traits changed pair up by their speed, if each side has as many.
void PairLeftovers(std::vector<Pairing>& variants, Findings& findings) {
  BySide<std::vector<Pairing*>> alone;
  for (Pairing& variant : variants) {
    if (!variant.whole())
      alone[variant.sides[kBase].empty() ? kCandidate : kBase].push_back(&variant);
  }
  if (alone[kBase].empty() || alone[kBase].size() != alone[kCandidate].size()) return;
  if (variants.size() > 2) {
    findings.Warn(
        FindingCode::kMatchedBySpeed,
        fmt::format("{} was compiled for other shapes, so its programs were paired in the "
                    "order of their times",
                    variants.front().name));
  }
  for (const std::size_t side : {kBase, kCandidate}) {
    std::ranges::stable_sort(alone[side], {}, [&](const Pairing* variant) {
      return MeanPeriodPs(variant->sides[side]);
    });
  }
  for (std::size_t i = 0; i < alone[kBase].size(); ++i) {
    alone[kCandidate][i]->sides[kBase] = std::exchange(alone[kBase][i]->sides[kBase], {});
  }
  std::erase_if(variants, [](const Pairing& variant) {
    return variant.sides[kBase].empty() && variant.sides[kCandidate].empty();
  });
}

// By the first trait that no other has in that place, or else by id.
void NameVariants(std::vector<Pairing>& variants) {
  if (variants.size() < 2) return;
  std::map<std::pair<std::size_t, std::string_view>, int> counts;
  for (const Pairing& variant : variants) {
    const std::vector<std::string>& traits = LatestTiming(variant).traits;
    for (std::size_t i = 0; i < traits.size(); ++i) ++counts[{i, traits[i]}];
  }
  for (Pairing& variant : variants) {
    const Timing& timing = LatestTiming(variant);
    for (std::size_t i = 0; i < timing.traits.size() && variant.variant.empty(); ++i) {
      if (counts[{i, timing.traits[i]}] == 1) variant.variant = timing.traits[i];
    }
    if (variant.variant.empty())
      variant.variant = fmt::format("({})", timing.program_id.value_or(0));
  }
}

}  // namespace

Pairing PairSteps(const BySide<std::vector<RunRecord>>& runs) {
  Pairing pairing;
  for (const std::size_t side : {kBase, kCandidate}) {
    for (const RunRecord& run : runs[side]) {
      for (const Timing& timing : run.timings) {
        pairing.name = timing.name;
        pairing.sides[side].push_back({&run, &timing});
      }
    }
  }
  return pairing;
}

std::vector<Pairing> PairCalls(const BySide<std::vector<RunRecord>>& runs, Findings& findings) {
  // A program's traits, and how many before it in its run had the same.
  using Key = std::pair<std::vector<std::string>, int>;
  std::map<std::string, std::map<Key, Pairing>> by_name;
  for (const std::size_t side : {kBase, kCandidate}) {
    for (const RunRecord& run : runs[side]) {
      std::map<std::pair<std::string, std::vector<std::string>>, int> earlier;
      for (const Timing& timing : run.timings) {
        const int repeat = earlier[{timing.name, timing.traits}]++;
        if (repeat > 0) {
          findings.Warn(FindingCode::kMatchedByOrder,
                        fmt::format("no shape tells the programs of {} apart, so they were paired "
                                    "in the order of their first calls",
                                    timing.name));
        }
        Pairing& pairing = by_name[timing.name][{timing.traits, repeat}];
        pairing.name = timing.name;
        pairing.sides[side].push_back({&run, &timing});
      }
    }
  }
  std::vector<Pairing> pairings;
  for (auto& [name, keyed] : by_name) {
    std::vector<Pairing> variants;
    for (auto& [key, pairing] : keyed) variants.push_back(std::move(pairing));
    PairLeftovers(variants, findings);
    NameVariants(variants);
    std::ranges::move(variants, std::back_inserter(pairings));
  }
  return pairings;
}

}  // namespace xplainer::diff
