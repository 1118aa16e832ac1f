#pragma once

#include <set>
#include <string>
#include <vector>

#include "analysis/capture.h"
#include "analysis/job_graph.h"
#include "analysis/whatif/scales.h"
#include "merge/host_result.h"

namespace xplainer::analysis {

struct WhatIfQuestion {
  std::vector<std::string> scales;  // Each NAME=FACTOR.
  bool no_stragglers = false;
  bool overlap = false;
};

// A row of the budget by scope, or what the host does under one name.
struct Lever {
  std::string name;
  std::string_view kind;
  std::string_view cause;

  auto operator<=>(const Lever&) const = default;
};

// Work that is scaled as one.
struct ScaledWork {
  Lever lever;
  std::string op;
  Scales::Matches matches;

  auto operator<=>(const ScaledWork&) const = default;
};

struct HostLevers {
  Scales scales;
  merge::HostResult result;
  std::set<Lever> slowed;  // By tracing.
  GraphSource<ScaledWork> graph;
};

struct LeversQuestion {
  static constexpr activity::Detail kDetail = activity::Detail::kTimeline;
  static constexpr Clipping kClipping = Clipping::kWhole;
  Scales scales;

  HostLevers operator()(const Capture& capture, const activity::Activity& activity,
                        TimeRange time) const;
};

// Tables `levers`, `critical_path` and `prediction`.
Report WhatIf(Capture& capture, const WhatIfQuestion& question);

}  // namespace xplainer::analysis
