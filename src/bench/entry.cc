#include "bench/entry.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/strings.h"
#include "base/unicode.h"
#include "xplainer/test_log.pb.h"

namespace xplainer::bench {

std::optional<double> UnitsPerSecond(std::string_view unit) {
  static constexpr auto kUnits = std::to_array<std::pair<std::string_view, double>>({
      {"ns", 1e9},           {"us", 1e6},           {"ms", 1e3},           {"s", 1},
      {"µs", 1e6},           {"μs", 1e6},           {"ps", 1e12},          {"sec", 1},
      {"secs", 1},           {"second", 1},         {"seconds", 1},        {"msec", 1e3},
      {"usec", 1e6},         {"nsec", 1e9},         {"millis", 1e3},       {"micros", 1e6},
      {"nanos", 1e9},        {"milliseconds", 1e3}, {"microseconds", 1e6}, {"nanoseconds", 1e9},
      {"minutes", 1.0 / 60}, {"hours", 1.0 / 3600},
  });
  if (unit.empty()) return std::nullopt;
  const std::string lower = Lower(unit);
  const std::size_t slash = std::min(lower.find('/'), lower.size());
  const std::string_view per = std::string_view(lower).substr(slash);
  if (!per.empty() && per != "/op" && per != "/it" && per != "/iter" && per != "/step")
    return std::nullopt;
  for (const auto& [name, count] : kUnits) {
    if (name == std::string_view(lower).substr(0, slash)) return count;
  }
  return std::nullopt;
}

void SetName(pb::BenchmarkEntry& entry, std::string_view name) {
  entry.mutable_name()->assign(name);
  // Protobuf refuses to read back a string that is not UTF-8.
  unsigned bits = 0;
  for (const char c : name) bits |= static_cast<unsigned char>(c);
  if (bits >= 0x80) entry.set_name(ValidUtf8(name));
}

void AddMeasure(pb::BenchmarkEntry& entry, std::string_view metric, double value,
                std::string_view unit) {
  const bool own_field = metric == kWallTime || metric == kCpuTime;
  if (const std::optional<double> per_second = UnitsPerSecond(unit)) {
    value /= *per_second;
    unit = own_field ? "" : kSeconds;
  }
  if (own_field && value != 0 && unit.empty()) {
    metric == kWallTime ? entry.set_wall_time(value) : entry.set_cpu_time(value);
    return;
  }
  pb::MetricEntry& added = *entry.add_metrics();
  added.set_name(ValidUtf8(metric));
  added.set_value(value);
  if (!unit.empty()) AddText(entry, std::string(kUnitKeyPrefix).append(metric), unit);
}

void AddText(pb::BenchmarkEntry& entry, std::string_view key, std::string_view text) {
  (*entry.mutable_extras())[ValidUtf8(key)].set_string_value(ValidUtf8(text));
}

std::string_view TextExtra(const pb::BenchmarkEntry& entry, std::string_view key) {
  if (entry.extras().empty()) return "";
  const auto found = entry.extras().find(std::string(key));
  return found == entry.extras().end() ? std::string_view() : found->second.string_value();
}

std::string_view UnitOf(const pb::BenchmarkEntry& entry, std::string_view metric) {
  if (entry.extras().empty()) return "";
  return TextExtra(entry, std::string(kUnitKeyPrefix).append(metric));
}

void AddSkip(pb::BenchmarkEntry& entry, std::string_view reason) {
  AddText(entry, kFailureKey, reason.empty() ? kSkippedKey : reason);
  AddText(entry, kSkippedKey, "true");
}

void AddSummary(pb::BenchmarkEntry& entry, double mean_s, double deviation_s, double rounds) {
  AddMeasure(entry, kWallTime, mean_s);
  const bool has_spread = rounds >= 2 && deviation_s >= 0;
  if (!has_spread) return;
  (*entry.mutable_extras())[std::string(kRoundsKey)].set_double_value(rounds);
  (*entry.mutable_extras())[std::string(kDeviationKey)].set_double_value(deviation_s);
}

}  // namespace xplainer::bench
