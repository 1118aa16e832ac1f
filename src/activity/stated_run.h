#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

// What `xplainer run` states in a profile, from inside the job. Other profiles have none of it.
namespace xplainer::activity {

// The annotations that it gives a library's phases.
inline constexpr std::string_view kEvaluation = "evaluation";
inline constexpr std::string_view kCheckpoint = "checkpoint";
inline constexpr std::string_view kLogging = "logging";
// And the module inside which Lightning runs the user's whole step.
inline constexpr std::string_view kDataParallelModel = "DistributedDataParallel";

// By the names and in the spelling that the user's code has for them.
using JobSettings = std::map<std::string, std::string, std::less<>>;

struct Spent {
  std::int64_t ps = 0;
  std::int64_t count = 0;
};

// What comes again and again between the steps. The first may also import, or fill a cache.
struct Recurring {
  std::int64_t ps = 0;
  std::int64_t count = 0;
  std::int64_t first_ps = 0;
};

// How long the loop waited for its loader, after the warm-up.
struct LoaderWaits {
  std::int64_t all_ps = 0;
  std::int64_t first_batches_ps = 0;  // Of its epochs.
  std::int64_t untraced_ps = 0;
  std::int64_t captured_median_ps = 0;  // In one step.
};

struct Periods {
  std::int64_t mean_ps = 0;  // Both are 0 if there were none.
  std::int64_t median_ps = 0;
};

// One process's wall time. The phases do not overlap, and no step's period includes one.
struct WholeRun {
  std::int64_t wall_ps = 0;  // 0 if it is not stated.
  // Otherwise it is the run up to the capture.
  bool ended = false;
  std::int64_t start_up_ps = 0;
  Spent compiling;
  Spent steps;
  Recurring evaluation;
  Recurring checkpoints;
  Spent profiler;
  // The part of compiling that was for functions which had run in the steps, and the slowest one.
  Spent recompiling;
  std::string recompiled;
  // The steps after the warm-up that no profiler slowed, and the slowest of them.
  Spent untraced;
  std::int64_t slowest_step = 0;
  std::int64_t slowest_step_ps = 0;
  Periods captured;
  Periods nearby;  // The untraced steps on both sides of the capture.
  LoaderWaits waits;
};

// What one process takes in a mean step. A count is 0 if it is not known.
struct Intake {
  double samples = 0;
  double tokens = 0;
  std::string basis;
  // Empty where a loader has counted the samples. Otherwise they are a guess from this shape.
  std::string sample_shape;
};

// What the loader did to make a few batches, in the loop's process or in its workers.
struct Loading {
  Spent batches;
  std::int64_t cpu_ps = 0;
  std::int64_t cores = 0;  // That the process may use.
  // The user's functions, each without those that it calls.
  std::map<std::string, std::int64_t> ps_by_function;
  // For a loader that is one function of the user's, and was not timed.
  std::string only_function;
};

struct StatedRun {
  bool present = false;
  bool put_off = false;      // The user chose the capture's moment.
  std::int64_t threads = 0;  // That have taken steps.
  JobSettings settings;
  Intake intake;
  Loading loading;  // The slowest process's.
  WholeRun whole;
  std::int64_t processes = 0;  // Those that `intake` is the mean of.

  // Takes in another process of the job.
  void Add(const StatedRun& other);
  // Empty if it was not recorded.
  std::string_view Setting(std::string_view name) const;
};

}  // namespace xplainer::activity
