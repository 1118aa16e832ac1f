#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "bench/settings.h"
#include "xplainer/test_log.pb.h"

namespace xplainer::bench {

// Entries that differ only in their figures. Whatever names one names them all.
struct AlikeEntries {
  pb::BenchmarkEntry entry;  // Its figures are those of no particular one.
  std::vector<Parameter> parameters;
  std::size_t origin = 0;
  std::size_t count = 0;
};

// Holds entries back until their full names are known. Repeats share one message.
class WaitingEntries {
 public:
  // Gives the place of the entry's group. Only entries with the same `mark` share one.
  std::size_t Add(const pb::BenchmarkEntry& entry, std::string_view mark);

  bool empty() const { return groups_.empty(); }
  // In the order of their first entries.
  std::deque<AlikeEntries>& groups() { return groups_; }

  using Visitor = std::function<void(std::size_t group, const pb::BenchmarkEntry& entry)>;
  // Gives each entry in the order added, with the changes made to its group. Those may take metrics
  // away, but must leave the values of the rest.
  void ForEach(const Visitor& visit);

 private:
  struct Row {
    std::size_t group;
    std::size_t first_metric;  // Its place in `metrics_`.
    std::int64_t iterations;
    double wall_time_s;
    double cpu_time_s;
    double throughput;
  };

  std::deque<AlikeEntries> groups_;
  std::unordered_map<std::string, std::size_t> places_;
  std::string key_;
  std::deque<Row> rows_;
  std::deque<double> metrics_;
};

}  // namespace xplainer::bench
