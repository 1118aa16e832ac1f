#include "bench/direction.h"

#include <algorithm>
#include <cctype>
#include <initializer_list>

#include "base/strings.h"
#include "bench/entry.h"

namespace xplainer::bench {
namespace {

bool EndsWithAny(std::string_view words, std::initializer_list<std::string_view> endings) {
  return std::ranges::any_of(endings, [&](auto ending) { return words.ends_with(ending); });
}

bool HasAnyWord(std::string_view words, std::string_view wanted) {
  const std::vector<std::string_view> all = Split(words, '_');
  return std::ranges::any_of(Words(wanted),
                             [&](auto word) { return std::ranges::count(all, word) > 0; });
}

// As in "latency_p99". A spread is left on, since it is not the thing measured.
std::string_view WithoutStatistic(std::string_view words) {
  const std::size_t last = words.rfind('_');
  const std::string_view word = words.substr(last + 1);
  const bool percentile = word.starts_with('p') && ParseNumber<int>(word.substr(1));
  const bool statistic =
      percentile || EndsWithAny(words, {"_mean", "_avg", "_median", "_min", "_max"});
  return statistic && last > 0 && !words.substr(0, last).ends_with("_per") ? words.substr(0, last)
                                                                           : words;
}

// As in "latency_stddev" or "throughput_count", which are not the thing measured.
bool IsAside(std::string_view words) {
  return EndsWithAny(words, {"_std", "_stddev", "_stdev", "_sd", "_var", "_variance", "_cv", "_iqr",
                             "_error", "_err", "_count", "_samples", "_target", "_limit"});
}

bool IsRate(std::string_view words) {
  // What is counted for each device or user is still a rate.
  const std::string ended = std::string(words) + "_";
  const bool per_time = std::ranges::any_of(Words("second sec s min minute hour"), [&](auto time) {
    return words.ends_with("_per_" + std::string(time)) ||
           Contains(ended, "_per_" + std::string(time) + "_per_");
  });
  return per_time || EndsWithAny(words, {"_hz", "_gbps", "_mbps", "_bandwidth"}) ||
         HasAnyWord(words,
                    "throughput goodput qps rps fps tflops gflops mfu hfu busbw algbw speedup") ||
         Contains(ended, "_speed_up_");
}

// A time for each of something, as "ms/token" is, counts too.
bool IsTime(std::string_view words) {
  return EndsWithAny(words.substr(0, words.find("_per_")),
                     {"_time", "_time_s", "_runtime", "_duration", "_duration_s", "_seconds",
                      "_sec", "_ms", "_us", "_ns"}) ||
         Contains(words, "_time_to_") || HasAnyWord(words, "latency ttft tpot itl slowdown");
}

// What a job uses, as opposed to what a machine has, what it was allowed, or a change of either.
Quantity MemoryIn(std::string_view words) {
  if (HasAnyWord(words,
                 "free available avail capacity limit budget fraction frac utilization util clock "
                 "freq speed bw saved saving savings reduction growth delta diff efficiency "
                 "efficient hit hits type format pin pinned id ratio installed quota headroom "
                 "remaining spare unused") ||
      (HasAnyWord(words, "total size cache kv kvcache pool") &&
       !HasAnyWord(words, "peak max used usage allocated"))) {
    return Quantity::kUnknown;
  }
  if (words.ends_with("_b_per_op") || HasAnyWord(words, "allocs allocations mallocs"))
    return Quantity::kAllocations;
  const bool bytes = HasAnyWord(words, "b bytes kb kib mb mib gb gib");
  const bool memory = HasAnyWord(words, "memory mem vram hbm rss maxrss heap footprint") ||
                      (bytes && HasAnyWord(words, "peak used alloc allocated allocator reserved"));
  return memory ? Quantity::kMemory : Quantity::kUnknown;
}

// As in "stepTime", "memoryMB", "p99Latency" and "GPUMemory", but not "GiB", "vRAM" or "TFLOPs".
bool StartsCamelWord(std::string_view text, std::size_t i) {
  const auto lower = [&](std::size_t at) {
    return at < text.size() && std::islower(static_cast<unsigned char>(text[at])) != 0;
  };
  const auto upper = [&](std::size_t at) {
    return at < text.size() && std::isupper(static_cast<unsigned char>(text[at])) != 0;
  };
  if (i == 0 || !upper(i)) return false;
  if (lower(i - 1)) return lower(i + 1) || (i > 1 && lower(i - 2) && upper(i + 1));
  const bool after_word = std::isdigit(static_cast<unsigned char>(text[i - 1])) != 0 ||
                          (i > 1 && upper(i - 1) && upper(i - 2));
  return after_word && lower(i + 1) && lower(i + 2);
}

}  // namespace

std::string AsWords(std::string_view text) {
  std::string spaced = "_";
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (StartsCamelWord(text, i)) spaced += '_';
    if (c == '/') {
      spaced += "_per_";
    } else {
      spaced += Contains(" -.:", {&c, 1}) ? '_' : c;
    }
  }
  return Lower(spaced);
}

Quantity QuantityOf(std::string_view metric, std::string_view unit) {
  if (unit == kSeconds || metric == kWallTime || metric == kCpuTime) return Quantity::kTime;
  const std::string words = AsWords(metric);
  const std::string_view name = WithoutStatistic(words);
  const std::string unit_words = AsWords(unit);
  if (IsRate(unit_words)) return Quantity::kRate;
  if (UnitsPerSecond(unit.substr(0, unit.find('/')))) return Quantity::kTime;
  if (IsAside(name)) return Quantity::kUnknown;
  // The end of a name says most, as in "throughput_test_time".
  const bool timed = IsTime(name.substr(name.rfind('_'))) && !Contains(name, "_per_");
  if (!timed && IsRate(name)) return Quantity::kRate;
  if (IsTime(name)) return Quantity::kTime;
  return MemoryIn(unit.empty() ? words : words + unit_words);
}

stats::Direction DirectionOf(Quantity quantity) {
  if (quantity == Quantity::kUnknown) return stats::Direction::kUnknown;
  return quantity == Quantity::kRate ? stats::Direction::kHigherIsBetter
                                     : stats::Direction::kLowerIsBetter;
}

bool IsStandardMetric(std::string_view metric) {
  return metric == kWallTime || metric == kCpuTime || metric == kThroughput ||
         metric == "items_per_second" || metric == "bytes_per_second" || metric == "B/op" ||
         metric == "allocs/op";
}

}  // namespace xplainer::bench
