#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/findings.h"
#include "base/pattern.h"
#include "bench/direction.h"
#include "bench/machine.h"
#include "bench/results.h"
#include "bench/settings.h"
#include "stats/verdict.h"

namespace xplainer::bench {

// A file that values came from.
struct Origin {
  std::string file;
  std::string commit;
  Machine machine;
  std::int64_t start_time = 0;
  std::string harness;
  std::size_t devices = 0;          // As far as it lists them.
  std::vector<Parameter> settings;  // That may hold for all its results.

  // Its repeats are not independent runs.
  bool one_process() const {
    return harness == kGoogleBenchmark || harness == kPytestBenchmark || harness == kGoTest;
  }
};

// Of the rounds behind a mean.
struct Spread {
  double deviation = 0;
  std::size_t rounds = 0;
};

// The repeats of one metric of one benchmark.
struct Series {
  std::string metric;
  std::string unit;
  stats::Direction direction = stats::Direction::kUnknown;
  Quantity quantity = Quantity::kUnknown;
  // Finite. If the direction is known they are positive too, or 0 for memory.
  std::vector<double> values;
  std::vector<std::uint32_t> origins;  // Of each value, in rising order.
  bool incomplete = false;             // Some results were unusable.
  std::optional<Spread> spread;        // If its only value is the mean of rounds.
  std::optional<double> lower_bound;
  std::optional<double> upper_bound;
};

struct Benchmark {
  std::string name;
  std::vector<Series> series;       // At least one, though it may have no values.
  bool skipped = false;             // The harness left out every repeat, on purpose.
  std::vector<Parameter> settings;  // What its entries state, each value at least once.

  const Series* Find(std::string_view metric) const;
};

// What the user said about which results count, and how.
struct Selection {
  Pattern names;
  // By the name of a metric, or of a benchmark that has only one.
  std::map<std::string, stats::Direction, std::less<>> directions;
  // Those of them that a project's settings give, which not all of its results need have.
  std::set<std::string> from_settings;
};

class WaitingEntries;

// Results grouped by benchmark and metric, in the order in which they came.
class Suite : public ResultSink {
 public:
  explicit Suite(Selection selection);
  Suite(const Suite& other);
  Suite(Suite&& other) noexcept;
  ~Suite() override;

  void AddEntry(const pb::BenchmarkEntry& entry) override;
  void EndFile(const std::string& file, const pb::TestResults& header) override;
  // After their last files, gives each case of a sweep its name, and each sealed name its plain
  // form if one of the suites has that. Finish does so for a suite that stands alone.
  static void SettleNames(std::initializer_list<Suite*> suites);
  // Where `other` skipped a benchmark, having no result for it is no failure here either.
  void ExcuseSkipsOf(const Suite& other);
  // Call once, after the last file. `side` starts the messages about unusable results.
  void Finish(std::string_view side, Findings& findings);

  // Throws UsageError if a direction was given for a name that none of these finished suites has.
  static void CheckDirections(std::initializer_list<const Suite*> suites, Findings& findings);

  const Selection& selection() const { return selection_; }
  const std::deque<Benchmark>& benchmarks() const { return benchmarks_; }
  const Benchmark* Find(std::string_view name) const;
  const std::vector<Origin>& origins() const { return origins_; }
  bool has_values_out_of_bounds() const { return has_values_out_of_bounds_; }

 private:
  // What only matters until Finish, for each benchmark.
  struct Flaws {
    std::optional<std::string> failure;
    bool failed = false;  // As opposed to skipped.
    bool untimed = false;
    bool empty = false;
    std::unordered_map<std::string, std::size_t> places;  // Of its series, once there are many.
    std::map<std::size_t, std::string> other_units;       // By the series' place.
    std::map<std::size_t, std::string> out_of_bounds;
  };
  struct Complaints;
  class Namer;

  std::size_t PlaceOf(const std::string& name);
  std::size_t Add(std::string_view metric, std::string_view unit, double value);
  void AddNamed(const pb::BenchmarkEntry& entry);
  void AddMetrics(const pb::BenchmarkEntry& entry);
  void AddExtras(const pb::BenchmarkEntry& entry);
  void Direct(Benchmark& benchmark, Complaints& complaints);
  static void Clean(Benchmark& benchmark, const Flaws& flaws, Complaints& complaints);

  Selection selection_;
  std::deque<Benchmark> benchmarks_;
  std::deque<Flaws> flaws_;
  std::unordered_map<std::string_view, std::size_t> places_;
  std::size_t current_ = 0;
  bool has_values_out_of_bounds_ = false;
  std::size_t current_origin_ = 0;
  std::vector<Origin> origins_;
  // From the first entry with a parameter or a sealed name on, entries wait here.
  std::unique_ptr<WaitingEntries> waiting_;
  std::string mark_;
  bool settled_ = false;
  std::set<std::string> directed_;
  std::map<std::pair<std::string, std::string>, Quantity> quantities_;  // By metric and unit.
  bool has_failures_ = false;
};

// The id that results give for their commit; empty if none.
std::string CommitOf(const pb::TestResults& results);

// "name" for a wall time, else "name (metric)".
std::string SeriesLabel(const Benchmark& benchmark, const Series& series);

// "lower", "higher", or nothing.
std::optional<std::string_view> BetterName(stats::Direction direction);

}  // namespace xplainer::bench
