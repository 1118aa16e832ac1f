#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "base/big_memory.h"
#include "base/findings.h"
#include "merge/arrivals.h"
#include "merge/budget_rows.h"
#include "steps/host_steps.h"
#include "steps/parts.h"

namespace xplainer::merge {

// The arithmetic that ops do, for utilisation.
struct Arithmetic {
  double flops = 0;
  double ps_at_peak = 0;
};

struct HostStep {
  std::int64_t number = 0;
  TimeRange range;
  // Sums over the host's devices.
  steps::PartStore::Place parts;
  Arithmetic arithmetic;
  std::uint32_t kind = 0;  // In HostResult::kinds.
  // As in JobStep.
  bool chosen = true;
  bool partial = false;
  bool aside = false;
  bool empty = false;
  bool first_compile = false;
  bool own_pace = false;
  bool generates = false;
  std::int64_t tokens = 0;
};

struct Recompile {
  std::size_t step;
  std::string function;
  std::int64_t ps;
};

// What one device has to do by itself: its ops other than communication, however they overlap, and
// the idle time in which its host does not wait.
struct RankWork {
  std::string device;
  std::vector<float> by_step_ps;
  // Means over the counted steps. Small rows are left out.
  steps::Parts by_row;
  // The part of `by_step_ps` in which it waits for its host.
  std::vector<float> idle_by_step_ps;
};

// Those just before the capture.
struct UntracedSteps {
  std::int64_t period_ps = 0;  // 0 if the profile does not state it.
  bool on_accelerator = false;
};

// All that the merge needs of one host. It holds no view of the host's model or its file, and its
// size follows steps and rows, not events.
struct HostResult {
  HostPlace place;
  std::int64_t devices = 0;
  std::int64_t device_shift_ps = 0;  // As in activity::Activity.
  // As in steps::HostSteps.
  bool numbered = false;
  bool inferred = false;
  UntracedSteps untraced;
  BigVector<HostStep> steps;
  StringPool kinds;
  std::vector<Recompile> recompiles;
  BudgetRows rows;
  steps::PartStore parts;
  // The first few, where only they can tell which steps go with another host's.
  HostArrivals arrivals;
  // Empty unless it was asked for, and ranks may wait for each other.
  std::vector<RankWork> work;
  Findings findings;
};

struct HostQuestion {
  enum class Work : std::uint8_t { kNone, kOfPeers, kAlways };

  // Steps outside it are not chosen, and have no parts.
  TimeRange time;
  // The budget row of a site's time, whose kind is filled in. Without it, steps have no parts.
  std::function<BudgetRow(std::uint32_t site)> row_of;
  // By site, if it is wanted.
  std::span<const Arithmetic> per_execution;
  // Whose work is measured. That needs `row_of`, and what CountedOnHost gives.
  Work work = Work::kNone;
  std::span<const std::size_t> counted;
};

// `activity` must have its whole timeline. Hosts may be measured side by side.
HostResult MeasureHost(const activity::Activity& activity, const steps::HostSteps& steps,
                       const HostPlace& place, const HostQuestion& question);

}  // namespace xplainer::merge
