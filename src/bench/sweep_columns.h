#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "bench/entry.h"
#include "bench/waiting_entries.h"

namespace xplainer::bench {

// Tells which columns of one file are a sweep's parameters, by their names, places and values.
// That takes all the rows, so it holds them back from the first one that may have a parameter.
class SweepColumns {
 public:
  explicit SweepColumns(const EntryVisitor& visit) : visit_(visit) {}

  // A cell of the next row, in a column that is not known to be a measure. `leading` says that it
  // stands before those that are.
  void AddCell(const std::string& column, std::string_view text, bool leading);
  // `measure` is the row's first.
  void AddRow(const pb::BenchmarkEntry& entry, std::string_view metric, double measure);
  // Hands over the rows that it held, and gives the columns that are parameters.
  std::set<std::string> Finish();

 private:
  struct Level {
    std::size_t rows = 0;
    double sum = 0;
  };
  using Levels = std::map<std::string, Level>;
  struct Column {
    bool named = false;
    bool leading = false;
    bool ruled_out = false;
    std::unordered_map<std::string, std::string> values;              // By their spellings.
    std::map<std::pair<std::string, std::string>, Levels> by_series;  // By name and metric.
  };

  // Of the rows in one of `held_`'s groups.
  struct Total {
    std::string metric;
    double sum = 0;
  };

  void CountLevels();
  static bool IsParameter(const Column& column);

  const EntryVisitor& visit_;
  std::map<std::string, Column> columns_;
  std::vector<Parameter> row_;
  std::string mark_;
  WaitingEntries held_;
  std::vector<Total> totals_;
};

}  // namespace xplainer::bench
