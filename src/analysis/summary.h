#pragma once

#include <set>
#include <string>
#include <vector>

#include "analysis/advice.h"
#include "analysis/capture.h"
#include "analysis/devices.h"
#include "analysis/headroom.h"
#include "analysis/ops.h"

namespace xplainer::analysis {

struct OpTotals {
  OpCollector scopes{Grouping::kScope};
  OpCollector ops{Grouping::kOp};

  void Add(OpTotals host);
};

struct OpTotalsQuestion {
  static constexpr activity::Detail kDetail = activity::Detail::kTotals;
  static constexpr Clipping kClipping = Clipping::kClipped;
  std::optional<std::size_t> rows_shown;

  OpTotals operator()(const Capture& capture, const activity::Activity& activity,
                      TimeRange time) const;
};

struct HostSummary {
  HostAdvice advice;
  std::vector<DeviceTimes> devices;
  // Empty under a time filter, since steps and gaps are found among whole ops.
  OpTotals totals;
  std::int64_t devices_at_work = 0;
  std::set<std::string> chips;
  std::int64_t events = 0;
  TimeRange events_range;
};

struct SummaryQuestion {
  static constexpr activity::Detail kDetail = activity::Detail::kTimeline;
  static constexpr Clipping kClipping = Clipping::kWhole;
  GivenWork given;
  OpTotalsQuestion totals;

  HostSummary operator()(const Capture& capture, const activity::Activity& activity,
                         TimeRange time) const;
};

// Tables `summary`, `devices`, `step_time`, `budget`, `advice`, `scopes`, `ops`, `step_kinds`,
// `job`, `outline`, `headroom`, `efficiency`, `whole_run` and `settings`.
// With `rows_shown`, it is only for the first screen: `ops` is cut, and `budget` and `scopes` are
// empty.
Report Summary(Capture& capture, const GivenWork& given = {},
               std::optional<std::size_t> rows_shown = std::nullopt);

}  // namespace xplainer::analysis
