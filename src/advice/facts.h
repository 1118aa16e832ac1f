#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <span>
#include <string>

#include "activity/activity.h"

namespace xplainer::advice {

// What a remedy may need to be true. One that is absent is not known to hold.
enum Fact : std::uint32_t {
  kAlways = 0,
  // These are about the job.
  kJax = 1 << 0,
  kPyTorch = 1 << 1,
  kTensorFlow = 1 << 2,
  kCuda = 1 << 3,  // Or ROCm, which frameworks treat as CUDA.
  kTraining = 1 << 4,
  kGraphs = 1 << 5,
  // The profiler slows the launches, or loses op time that then looks like theirs.
  kDistortedLaunches = 1 << 6,
  // A rule finds these, about the thing that it gives advice on.
  kNoBfloat16 = 1 << 7,
  kSavesCheckpoint = 1 << 8,
  kLaunchesWork = 1 << 9,
  kSlowLaunches = 1 << 10,
  kReduces = 1 << 11,
  kOptimizer = 1 << 12,
  kMayBeStartUp = 1 << 13,
  kInOperator = 1 << 14,
  kInConvolution = 1 << 15,
  kGradientBuckets = 1 << 16,
  kDataLoader = 1 << 17,
  kKernelCompiler = 1 << 18,
  kCollectsGarbage = 1 << 19,
  kToHost = 1 << 20,
  kUnpinned = 1 << 21,
  kInF32 = 1 << 22,
  kInTf32 = 1 << 23,
  // About the job: its devices mostly idle ahead of work that is launched already.
  kHeldUp = 1 << 24,
  // Some of its devices are not the host's own CPU.
  kAccelerator = 1 << 25,
  // About the job: its devices mostly idle between the kernels of one graph.
  kGapsInGraphs = 1 << 26,
  // About the job: cuDNN computes its attention.
  kCudnnAttention = 1 << 27,
  kInAttention = 1 << 28,
};
using Facts = unsigned;

// "In PyTorch, on a CUDA GPU", or empty.
std::string DescribeFacts(Facts facts);

// What kind of job it is. It starts as one host's, and takes in the others' in any order.
struct JobFacts {
  Facts known = kAlways;

  double devices = 0;
  // The sum of their steps. Without any, the capture stands in for one.
  double device_steps = 0;
  // These are sums over all of those.
  double kernels = 0;
  std::map<std::string, double> runs_by_program;

  // The longest recompile, or else the longest compile.
  struct Compile {
    bool repeated = false;
    std::int64_t ps = 0;
    std::string function;
    std::string reason;
    bool of_kernels = false;

    auto operator<=>(const Compile&) const = default;
  } compile;

  // Of the fullest device. It is slow to read, so it is 0 unless activations are computed again.
  struct Memory {
    double peak_bytes = 0;
    double capacity_bytes = 0;

    double share() const { return capacity_bytes > 0 ? peak_bytes / capacity_bytes : 0; }
  } memory;

  bool Has(Facts facts) const { return (known & facts) == facts; }
  double PerStep(double count) const { return device_steps > 0 ? count / device_steps : 0; }
  void Add(const JobFacts& other);
};

// The middle of a long list tells a fact as well as all of it.
template <class T>
std::span<const T> SampleOf(const BigArray<T>& list) {
  constexpr std::size_t kMostSampled = 1 << 16;  // More events than most steps have.
  const std::size_t count = std::min(list.size(), kMostSampled);
  return {list.begin() + (list.size() - count) / 2, count};
}

// One host's. `activity` must have its timeline.
JobFacts FindFacts(const activity::Activity& activity, std::size_t steps);

}  // namespace xplainer::advice
