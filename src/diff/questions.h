// What a comparison asks of each host.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "analysis/capture.h"
#include "analysis/grouping.h"
#include "diff/record.h"
#include "diff/units.h"
#include "merge/host_result.h"

namespace xplainer::diff {

struct StepsOfHost {
  Tallied tallied;
  Timing timing;  // Only its name and its works.
  // A row carries its unit where others have a program's id. Its name is only for findings.
  merge::HostResult result;
};

struct StepWorkQuestion {
  static constexpr activity::Detail kDetail = activity::Detail::kTimeline;
  static constexpr analysis::Clipping kClipping = analysis::Clipping::kWhole;
  analysis::Grouping by = analysis::Grouping::kScope;

  StepsOfHost operator()(const analysis::Capture& capture, const activity::Activity& activity,
                         TimeRange time) const;
};

// The calls of one program, or of one scope in it, on every device so far.
struct Callee {
  using Key = std::tuple<std::string, std::string, std::optional<std::uint64_t>>;
  Key key;
  // Its `numbers` are those that the devices share.
  Timing timing;
  HashMap<std::int64_t, std::size_t> place_of_call;
  double longest_cut_ps = 0;

  void Add(std::int64_t number, double ps, steps::Parts parts);
  Timing Finish();
};

struct CallsOfHost {
  Tallied tallied;
  std::vector<Callee> callees;  // In the order of their first calls.
};

struct CallsQuestion {
  static constexpr activity::Detail kDetail = activity::Detail::kTimeline;
  static constexpr analysis::Clipping kClipping = analysis::Clipping::kWhole;
  analysis::Grouping by = analysis::Grouping::kScope;
  Pattern calls;
  TimeRange chosen_time;

  CallsOfHost operator()(const analysis::Capture& capture, const activity::Activity& activity,
                         TimeRange time) const;
};

struct OpTimesQuestion {
  static constexpr activity::Detail kDetail = activity::Detail::kTotals;
  static constexpr analysis::Clipping kClipping = analysis::Clipping::kClipped;
  bool by_kernel = false;

  std::map<std::string, OpTime> operator()(const analysis::Capture& capture,
                                           const activity::Activity& activity,
                                           TimeRange time) const;
};

}  // namespace xplainer::diff
