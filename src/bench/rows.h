#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/findings.h"
#include "bench/direction.h"
#include "bench/entry.h"
#include "bench/failures.h"
#include "bench/sweep_columns.h"

namespace xplainer::bench {

// What a column of a CSV file, or a key of a JSON row, holds.
struct Heading {
  enum class Role : std::uint8_t {
    kName,
    kCommand,  // The name, if there is no other.
    kMetric,
    kUnit,
    kValue,
    kTime,
    kIterations,
    kRunType,
    kFailed,
    kFailure,
    kStatus,
    kLabel,
    kBookkeeping,
    kOther,  // A metric of this name, if it holds numbers.
  };

  explicit Heading(std::string_view heading);

  bool holds_numbers() const {
    return role == Role::kValue || role == Role::kTime || role == Role::kOther ||
           role == Role::kIterations;
  }

  // Beside a `value`, what looks like a time is often a time stamp.
  bool counts_beside_value() const {
    return role != Role::kOther || tally == Tally::kErrorRate ||
           (directed && quantity != Quantity::kTime);
  }

  std::string text;
  Role role = Role::kOther;
  std::string metric;
  std::string unit;                        // As in "time (ms)".
  std::string statistic;                   // In lower case, as "mean" and "rounds" are looked for.
  Quantity quantity = Quantity::kUnknown;  // As far as its name and unit tell.
  bool directed = false;                   // It is a measure that should be low, or high.
  Tally tally = Tally::kNone;
  // Its bit among the fields that Google Benchmark itself writes; 0 for any other.
  std::uint32_t harness_bit = 0;
};

// Reads decimal numbers, NaN and Infinity.
std::optional<double> ParseReal(std::string_view text);

// Turns rows of named fields into entries: those of CSV, JSON Lines and Google Benchmark.
class RowReader {
 public:
  RowReader(std::string file, const EntryVisitor& visit, Findings& findings);
  ~RowReader();

  // `text` must last until EndRow.
  void Field(std::string_view heading, std::string_view text);
  // A member of an object in the row, which is no metric but may be a setting.
  void NestedField(std::string path, std::string_view text);
  // Returns false if the row has no name.
  bool EndRow();
  void DropRow();
  // Raises the findings of the whole file.
  void Finish();

  // The harness that wrote the rows; empty if they do not tell.
  std::string_view harness() const;

 private:
  struct Row {
    std::string_view name;
    std::string_view command;
    std::string_view metric;
    std::string_view unit;
    std::string_view run_type;
    std::string_view label;
    std::optional<std::string_view> failure;
    std::optional<double> sent;  // These two count requests.
    std::optional<double> completed;
    bool skipped = false;
    bool of_harness = false;
    std::int64_t iterations = 0;
    bool has_value = false;
    const Heading* wall_time_from = nullptr;
    const Heading* cpu_time_from = nullptr;
  };

  const Heading& HeadingAt(std::size_t place, std::string_view heading);
  void SortFields();
  void SortField(const Heading& known, std::string_view text);
  void ReadTally(const Heading& heading, std::string_view text);
  bool SkipsAggregate();
  bool ReadSummary();
  // Gives the row's first measure.
  double OfferParameters();
  void AddUnmeasured();
  void AddCounter(const Heading& heading, std::string_view text);
  void AddFigure(const Heading& heading, std::string_view text);
  std::string_view MetricOfValue(std::string_view& unit);
  void ClaimTime(std::string_view metric, const Heading& heading);

  std::string file_;
  Findings& findings_;
  SweepColumns sweep_;
  std::unique_ptr<pb::BenchmarkEntry> entry_;

  std::map<std::string, Heading, std::less<>> headings_;
  // Rows mostly repeat the headings of the row before, in the same order.
  std::vector<const Heading*> recent_;
  Row row_;
  using Fields = std::vector<std::pair<const Heading*, std::string_view>>;
  Fields fields_;
  Fields figures_;
  Fields counters_;   // Google Benchmark's, which are metrics whatever they are called.
  Fields arguments_;  // hyperfine's parameters.
  std::vector<std::pair<std::string, std::string_view>> nested_;

  std::set<std::string, std::less<>> repeated_;  // Names that have had a row of their own.
  std::string last_name_;
  std::unordered_map<std::string, Quantity> quantities_;  // By a row's name and unit.
  std::set<std::string> ignored_;
  std::set<std::string> units_from_names_;
  std::size_t means_only_ = 0;
  bool assumed_seconds_ = false;
  bool saw_harness_ = false;
  bool saw_pytest_ = false;
};

}  // namespace xplainer::bench
