#include "bench/cases.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdint>
#include <map>
#include <set>

#include "base/strings.h"

namespace xplainer::bench {
namespace {

using View = std::string_view;

// One parameter over the observations of one name.
struct Factor {
  View name;
  KeyKind kind = KeyKind::kDimension;
  bool is_text = false;
  bool may_be_unstated = false;
  std::map<std::size_t, View> values;  // By the observation's place.
};

// The observations that have one value of a factor.
struct FactorLevel {
  std::size_t repeats = 0;
  std::map<View, std::pair<double, double>> ranges;  // The least and the most of each measure.

  void Add(const Observation& seen, View factor) {
    repeats += seen.repeats;
    for (const auto& [metric, value] : seen.measures) {
      if (metric == factor) continue;
      auto& [least, most] = ranges.try_emplace(metric, value, value).first->second;
      least = std::min(least, value);
      most = std::max(most, value);
    }
  }
};
using FactorLevels = std::map<View, FactorLevel>;

// Whether, in some measure, all of one level is clearly above all of another.
bool ResultsDiffer(const FactorLevels& levels) {
  std::map<View, std::pair<double, double>> extremes;  // The lowest most, and the highest least.
  for (const auto& [value, level] : levels) {
    for (const auto& [metric, range] : level.ranges) {
      auto& [low, high] = extremes.try_emplace(metric, range.second, range.first).first->second;
      low = std::min(low, range.second);
      high = std::max(high, range.first);
      if (low > 0 && high > kClearRatio * low) return true;
    }
  }
  return false;
}

class CaseFinder {
 public:
  explicit CaseFinder(std::vector<Observation*> observations) : all_(std::move(observations)) {
    parts_.reserve(all_.size());
    for (const Observation* seen : all_) {
      parts_.push_back(seen->group);
      part_sizes_[seen->group] += !seen->failed;
    }
  }

  void Run(bool stated_only) {
    const std::vector<Factor> factors = Factors();
    std::set<std::string> chosen;
    for (const Factor& factor : factors) {
      if (factor.kind == KeyKind::kDimension && VariesInGroup(factor)) chosen.emplace(factor.name);
    }
    for (const Factor& factor : factors) {
      if (chosen.contains(std::string(factor.name))) Divide(factor);
    }
    for (const Factor& factor : factors) {
      if (stated_only || !DividesFurther(factor)) continue;
      chosen.emplace(factor.name);
      Divide(factor);
    }
    for (Observation* seen : all_) {
      std::erase_if(seen->parameters, [&](const auto& one) { return !chosen.contains(one.name); });
      // So that the order of the columns is no part of the name.
      std::ranges::stable_sort(seen->parameters, {}, &Parameter::name);
    }
  }

 private:
  // The surest first.
  std::vector<Factor> Factors() const {
    std::map<View, Factor> by_name;
    std::set<View> measured;
    for (std::size_t i = 0; i < all_.size(); ++i) {
      for (const Parameter& parameter : all_[i]->parameters) {
        Factor& factor = by_name[parameter.name];
        factor.name = parameter.name;
        factor.kind = std::max(factor.kind, parameter.kind);
        factor.may_be_unstated |= parameter.may_be_unstated;
        factor.is_text |= !parameter.is_number;
        factor.values.emplace_hint(factor.values.end(), i, parameter.value);
        if (IsMeasuredValue(parameter.name, parameter.value)) measured.insert(parameter.name);
      }
    }
    std::vector<Factor> factors;
    for (auto& [name, factor] : by_name) {
      if (!measured.contains(name)) factors.push_back(std::move(factor));
    }
    std::ranges::stable_sort(factors, {},
                             [](const Factor& one) { return std::pair(one.kind, !one.is_text); });
    return factors;
  }

  bool VariesInGroup(const Factor& factor) const {
    std::map<std::size_t, View> firsts;
    return std::ranges::any_of(factor.values, [&](const auto& cell) {
      return firsts.try_emplace(all_[cell.first]->group, cell.second).first->second != cell.second;
    });
  }

  void Divide(const Factor& factor) {
    std::map<std::pair<std::size_t, View>, std::size_t> fresh;
    for (const auto& [place, value] : factor.values) {
      part_sizes_[parts_[place]] -= !all_[place]->failed;
      parts_[place] = fresh.try_emplace({parts_[place], value}, --last_part_).first->second;
      part_sizes_[parts_[place]] += !all_[place]->failed;
    }
  }

  // By part. Having no value is a level too, as no limit on concurrency is.
  std::map<std::size_t, FactorLevels> LevelsOf(const Factor& factor) const {
    // Looking at all observations for each of many rare columns would take quadratic time.
    constexpr std::size_t kRarest = 64;
    std::map<std::size_t, FactorLevels> levels;
    for (const auto& [place, value] : factor.values) {
      if (!all_[place]->failed) levels[parts_[place]][value].Add(*all_[place], factor.name);
    }
    if (factor.may_be_unstated || kRarest * factor.values.size() < all_.size()) return levels;
    for (std::size_t i = 0; i < all_.size(); ++i) {
      if (all_[i]->failed || factor.values.contains(i)) continue;
      if (const auto part = levels.find(parts_[i]); part != levels.end())
        part->second[""].Add(*all_[i], factor.name);
    }
    return levels;
  }

  // The values that come in more than one file, as no id and hardly any measure does.
  std::set<View> RecurringValues(const Factor& factor) const {
    std::map<View, std::size_t> first_files;
    std::set<View> recurring = {""};
    for (const auto& [place, value] : factor.values) {
      const std::size_t file = all_[place]->file;
      if (first_files.try_emplace(value, file).first->second != file) recurring.insert(value);
    }
    return recurring;
  }

  static bool IsDesign(const Factor& factor, const FactorLevels& levels,
                       const std::set<View>& recurring) {
    std::size_t single = 0;
    bool counts_rows = true;
    for (const auto& [value, level] : levels) {
      if (!recurring.contains(value)) return false;
      single += level.repeats == 1;
      counts_rows &= ParseNumber<std::size_t>(value).value_or(levels.size() + 1) <= levels.size();
    }
    if (factor.is_text) return single == 0 || ResultsDiffer(levels);
    return (single == 0 || (single == levels.size() && !counts_rows)) && ResultsDiffer(levels);
  }

  bool VariesInPart(const Factor& factor) const {
    std::map<std::size_t, std::pair<View, std::size_t>> firsts;  // And how many have that value.
    for (const auto& [place, value] : factor.values) {
      if (all_[place]->failed) continue;
      auto& [first, count] = firsts.try_emplace(parts_[place], value, 0).first->second;
      count += first == value;
    }
    return std::ranges::any_of(
        firsts, [&](const auto& part) { return part.second.second < part_sizes_.at(part.first); });
  }

  bool DividesFurther(const Factor& factor) const {
    if (!VariesInPart(factor)) return false;
    if (factor.kind != KeyKind::kUnclear) return true;
    std::map<std::size_t, FactorLevels> parts = LevelsOf(factor);
    std::erase_if(parts, [](const auto& part) { return part.second.size() < 2; });
    if (parts.empty()) return false;
    // In a long history, a few commits look like a design by chance.
    const std::set<View> recurring = RecurringValues(factor);
    const auto designs = std::ranges::count_if(
        parts, [&](const auto& part) { return IsDesign(factor, part.second, recurring); });
    return 2 * designs >= std::ssize(parts);
  }

  std::vector<Observation*> all_;
  // For each observation, a number that it shares with those that are its repeats so far. They
  // start as the groups, and new ones count down from the top.
  std::vector<std::size_t> parts_;
  std::map<std::size_t, std::size_t> part_sizes_;  // Without those that failed.
  std::size_t last_part_ = SIZE_MAX;
};

void FindByName(std::vector<Observation>& observations, bool stated_only) {
  std::map<View, std::vector<Observation*>> by_name;
  for (Observation& seen : observations) by_name[seen.name].push_back(&seen);
  for (auto& [name, own] : by_name) CaseFinder(std::move(own)).Run(stated_only);
}

}  // namespace

std::string Observation::FullName() const {
  std::string full = name;
  for (const Parameter& one : parameters) full += fmt::format("/{}={}", one.name, one.value);
  return full;
}

void Observation::Rename(pb::BenchmarkEntry& entry) const {
  if (parameters.empty()) return;
  for (const Parameter& parameter : parameters) RemoveParameter(entry, parameter.name);
  SetName(entry, FullName());
}

void FindCases(std::vector<Observation>& observations) { FindByName(observations, false); }

void KeepVarying(std::vector<Observation>& observations) { FindByName(observations, true); }

}  // namespace xplainer::bench
