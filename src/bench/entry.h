#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "xplainer/error.h"

namespace xplainer::pb {
class BenchmarkEntry;
class MetricEntry;
class TestResults;
}  // namespace xplainer::pb

// Every format is read into TensorFlow's messages. This is how they hold what has no field there.
namespace xplainer::bench {

inline constexpr std::string_view kWallTime = "wall_time";
inline constexpr std::string_view kCpuTime = "cpu_time";
inline constexpr std::string_view kThroughput = "throughput";
inline constexpr std::string_view kSeconds = "s";

// Starts the metrics that are parts of a profile's step. They explain a change and never gate.
inline constexpr std::string_view kBudgetPrefix = "budget/";

// The extra that says why an entry has no result.
inline constexpr std::string_view kFailureKey = "error_message";
// The extra that is there too if the harness left the benchmark out on purpose.
inline constexpr std::string_view kSkippedKey = "skipped";
// The extras of an entry whose wall time is the mean of rounds that were not kept.
inline constexpr std::string_view kRoundsKey = "summary:rounds";
inline constexpr std::string_view kDeviationKey = "summary:stddev";
// Followed by a metric's name, the extra that holds its unit.
inline constexpr std::string_view kUnitKeyPrefix = "unit:";

// Followed by a name, the extras that hold a command's parameter, and a cell that may be a setting.
inline constexpr std::string_view kArgumentPrefix = "argument:";
inline constexpr std::string_view kColumnPrefix = "column:";
// The extra of an entry whose name is a command line.
inline constexpr std::string_view kCommandKey = "named_by_command";

// TestResults.name for the harnesses that make all of a file's repeats in one process.
inline constexpr std::string_view kGoogleBenchmark = "Google Benchmark";
inline constexpr std::string_view kPytestBenchmark = "pytest-benchmark";
inline constexpr std::string_view kGoTest = "go test";

// The entry lasts only for the call.
using EntryVisitor = std::function<void(const pb::BenchmarkEntry&)>;

// A file that is not benchmark results at all, as opposed to damaged ones.
class ForeignFile : public InputError {
 public:
  using InputError::InputError;
};

// How many of a unit such as "ms" make a second; nothing if it is not a time.
std::optional<double> UnitsPerSecond(std::string_view unit);

void SetName(pb::BenchmarkEntry& entry, std::string_view name);
// Times become seconds. A time of 0 goes among the metrics, since in its field it would mean unset.
void AddMeasure(pb::BenchmarkEntry& entry, std::string_view metric, double value,
                std::string_view unit = {});
void AddText(pb::BenchmarkEntry& entry, std::string_view key, std::string_view text);
// These two are empty if the entry states none.
std::string_view TextExtra(const pb::BenchmarkEntry& entry, std::string_view key);
std::string_view UnitOf(const pb::BenchmarkEntry& entry, std::string_view metric);
void AddSkip(pb::BenchmarkEntry& entry, std::string_view reason);
// The mean is the wall time. It stands alone unless the rest is known, of two rounds or more.
void AddSummary(pb::BenchmarkEntry& entry, double mean_s, double deviation_s, double rounds);

}  // namespace xplainer::bench
