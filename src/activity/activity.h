#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "activity/allocations.h"
#include "activity/device.h"
#include "activity/host_timeline.h"
#include "activity/input_pipeline.h"
#include "activity/op.h"
#include "activity/programs.h"
#include "activity/stated_run.h"
#include "activity/tools.h"
#include "base/findings.h"
#include "base/string_pool.h"
#include "base/time.h"
#include "kernels/names.h"
#include "kernels/traits.h"

// One host's profile in terms that are the same for every producer: devices, ops and their times.
namespace xplainer::activity {

// One op, or one of its kernels, on one stream of one device, with its totals in the chosen time.
struct Site {
  std::uint32_t op = 0;
  std::uint32_t device = 0;
  std::string_view kernel;  // The op's name where there are no kernels.
  Kind kind = Kind::kCompute;
  bool is_kernel = false;
  kernels::Traits traits;
  kernels::Category category = kernels::Category::kOther;
  // The thread blocks that its kernel is launched with, or 0 if that is not stated.
  std::uint32_t blocks = 0;
  // Numbers the device's streams from 1, each of which runs its work in order. 0 is none.
  std::uint32_t stream = 0;
  std::int64_t events = 0;
  // Those of its events that begin an execution of the op.
  std::int64_t executions = 0;
  Sum total_ps = 0;
  Sum self_ps = 0;
};

// A copy that a collective makes is communication, but one that feeds an input op is a copy.
inline Kind KindOf(const Site& site, const Op& op) {
  return site.kind == Kind::kCompute || op.kind == Kind::kCommunication ? op.kind : site.kind;
}

inline std::string_view CategoryOf(const Site& site, const Op& op) {
  if (op.control_flow) return CategoryOf(op);
  if (KindOf(site, op) != Kind::kCommunication) return CategoryName(site.category);
  return op.collective.empty() ? kernels::kUnknownCollective : op.collective;
}

// Versions and profiler options, by name.
using Settings = std::map<std::string, std::set<std::string>>;

// The file behind an activity. It keeps the model's text alive, and reads on request what few
// questions need.
class Recording {
 public:
  virtual ~Recording() = default;

  virtual Allocations ReadAllocations() const = 0;
  // Each stage is followed by its inputs.
  virtual std::vector<Stage> ReadInputPipeline(TimeRange time) const = 0;
  virtual Settings ReadSettings(Findings& findings) const = 0;
  virtual Stacks ReadStacks(const Programs& programs) const = 0;
  // Gives back the memory of the pages that were looked at.
  virtual void Release() const = 0;
};

enum class Detail : std::uint8_t {
  kTotals,    // Memory follows the number of distinct ops.
  kTimeline,  // It also keeps each of their executions.
};

enum class Framework : std::uint8_t { kUnknown, kJax, kPyTorch, kTensorFlow };

struct Activity {
  std::unique_ptr<const Recording> recording;
  std::string host_name;
  // Its rank in the job, their number, and the name of its machine, where the profile states them.
  std::optional<std::int64_t> rank;
  std::optional<std::int64_t> world_size;
  std::string machine;
  Framework framework = Framework::kUnknown;
  Programs programs;
  StringPool strings;
  std::vector<Op> ops;
  std::vector<std::unique_ptr<const StatedCosts>> stated_costs;  // Those that `ops` point to.
  std::deque<hlo::Collective> stated_collectives;                // The same.
  std::vector<Site> sites;
  std::vector<Device> devices;
  // Only for Detail::kTimeline.
  HostTimeline host;
  Tracers tracers;
  // What was added to the devices' recorded times, so that no work precedes its launch.
  std::int64_t device_shift_ps = 0;
  // The period of the steps just before the capture, where the profile states it, or 0.
  std::int64_t untraced_step_ps = 0;
  StatedRun run;
  // When the profiler ran, or all time if it does not say.
  TimeRange capture_range;
  // From the first event of any kind to the last.
  TimeRange events_range = kNoTime;
  std::int64_t events = 0;
  Findings findings;

  const Op& OpOf(const Interval& interval) const { return ops[sites[interval.site].op]; }
};

}  // namespace xplainer::activity
