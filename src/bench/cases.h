#pragma once

#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include "bench/settings.h"

// A sweep runs one benchmark at several sizes or settings. Each is a case, and no repeat of
// another.
namespace xplainer::bench {

// Repeats with a counter that happens to flicker evenly do not differ by so much.
inline constexpr double kClearRatio = 1.25;

// One result, or several that are alike in all their parameters.
struct Observation {
  std::string name;
  std::vector<Parameter> parameters;
  std::vector<std::pair<std::string, double>> measures;  // Those of known direction, by metric.
  // Only what varies within a group, such as a commit or a side, makes cases.
  std::size_t group = 0;
  std::size_t file = 0;
  std::size_t repeats = 1;
  bool failed = false;  // So it may lack parameters that it ran with.

  // The name with the parameters: "gemm/M=1024".
  std::string FullName() const;
  // Moves the parameters from the entry's metrics and extras into its name.
  void Rename(pb::BenchmarkEntry& entry) const;
};

// Leaves each only the parameters that tell the cases of its name apart.
void FindCases(std::vector<Observation>& observations);
// The same where all are known to be parameters, and only those that state two values count.
void KeepVarying(std::vector<Observation>& observations);

}  // namespace xplainer::bench
