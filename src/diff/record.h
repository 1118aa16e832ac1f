#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "activity/op.h"
#include "activity/stated_run.h"
#include "analysis/capture.h"
#include "analysis/grouping.h"
#include "base/string_pool.h"
#include "diff/totals.h"
#include "steps/budget.h"

// What a comparison keeps of one run. Nothing in it refers to the profile's bytes.
namespace xplainer::diff {

// The ops that nothing lasting tells apart, or else a row of the budget.
struct Unit {
  std::string_view kind;
  // Empty for ops that have traits, since a compiler numbers them afresh each time.
  std::string_view name;
  // The rest is only set where rows are matched op by op.
  std::string_view module;
  std::string_view scope;
  std::string_view source;
  std::string_view opcode;
  std::string_view shape;
  activity::Pass pass = activity::Pass::kNone;
  bool is_op = false;

  bool operator==(const Unit&) const = default;
  std::size_t hash() const {
    return Hash()(std::tuple(name, module, scope, source, opcode, shape));
  }
};

// A host's place in its job, and a device's name.
using DeviceKey = std::pair<std::size_t, std::string>;

// What one site did in a mean step or call.
struct Work {
  // These are numbers in the run's `strings`, where 0 is none.
  struct Names {
    std::uint32_t op = 0;  // Only where rows are ops or kernels.
    std::uint32_t shape = 0;
    std::uint32_t operands = 0;
    std::uint32_t kernel = 0;
  };

  std::uint32_t unit = 0;
  std::uint32_t device = 0;  // Into the run's `device_keys`.
  Names names;
  double ps = 0;
  double executions = 0;  // In all of them.
};

// A step or a call that is not counted, though what was captured of it is an outlier already.
struct UncountedOutlier {
  std::string name;  // "step 21".
  double ps = 0;
  double usual_ps = 0;
  bool warm_up = false;
  // A job's start, or the profiler's, is reason enough for it.
  bool explained = false;
};

// A run's counted steps, or its calls of one program.
struct Timing {
  std::string name;
  // For a program, what tells it from others of its name: its parameters' shapes, if known.
  std::vector<std::string> traits;
  std::optional<std::uint64_t> program_id;
  std::vector<double> periods_ps;  // Positive, and in order.
  std::vector<std::int64_t> numbers;
  // The run's units that it may have. The next two go by their places here.
  std::vector<std::uint32_t> units;
  std::vector<steps::Parts> parts;  // For each period.
  std::vector<Work> works;
  // The steps or calls that those are of, counted on each device.
  std::size_t device_periods = 0;
  std::vector<UncountedOutlier> uncounted_outliers;
  // The periods of a language model's steps, by their kind.
  std::map<std::string, std::vector<double>> by_kind_ps;
  double tracing_cost_ps = 0;  // As in merge::JobSteps.
};

// All calls of the ops of one name.
struct OpTime {
  std::string_view kind;
  double ps = 0;
  double calls = 0;
};

struct RunRecord {
  std::vector<Timing> timings;             // For steps, one or none.
  std::map<std::string, OpTime> op_times;  // Only where they stand in for steps.
  std::vector<Unit> units;
  StringPool strings;  // It holds their texts too.
  std::vector<DeviceKey> device_keys;
  Totals totals;
  std::vector<std::string> hosts;
  std::size_t devices = 0;  // At work.
  // How and on what it was captured, such as "devices" and "4".
  std::map<std::string, std::set<std::string>> settings;
  activity::Intake intake;  // The first host's.
  Findings findings;        // With an error if data is missing.
};

RunRecord RecordSteps(analysis::Capture& capture, analysis::Grouping by);
RunRecord RecordCalls(analysis::Capture& capture, analysis::Grouping by, const Pattern& calls);

}  // namespace xplainer::diff
