#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "activity/activity.h"
#include "hlo/collective.h"

namespace xplainer::steps {

// One execution of a collective or a copy on one device, from its start to its completion.
struct Transfer {
  TimeRange range;
  std::uint32_t site;                           // Of the event that started it.
  float lead_ps = activity::Interval::kNoLead;  // As in that event.
  // The part with no compute running on the device.
  std::int64_t exposed_ps = 0;

  std::optional<std::int64_t> launch_ps() const {
    const activity::Interval event{.start_ps = range.start_ps, .lead_ps = lead_ps};
    return event.has_launch() ? std::optional(event.launch_ps()) : std::nullopt;
  }
};

// Whether an op is the first half of an asynchronous one, or the second.
bool StartsAnother(const activity::Op& op);
bool CompletesAnother(const activity::Op& op);
// The name of the op that a "-done" op completes.
std::string NameOfStart(const activity::Op& done);

// In order of start. `activity` must have its timeline.
std::vector<Transfer> TransfersOn(const activity::Activity& activity,
                                  const activity::Device& device);
// About the first `most` of them, without their exposed time.
std::vector<Transfer> FirstTransfersOn(const activity::Activity& activity,
                                       const activity::Device& device, std::size_t most);

// A collective's payload and groups, as far as the file says.
hlo::Collective DescribeCollective(const activity::Op& op);

}  // namespace xplainer::steps
