#include <algorithm>

#include "advice/rule.h"

namespace xplainer::advice {
namespace {

std::optional<Evidence> CheckSyncEachStep(const Topic& topic, const Job& job) {
  constexpr double kMostSteps = 0.75;
  const std::string what = "devices run dry after the host waits for them";
  if (topic.cause == Cause::kSync) return Evidence{what, topic.largest_row};
  // XLA's first launch after a wait has the idle time.
  if (topic.cause != Cause::kDispatch || job.Has(kPyTorch) || job.Has(kDistortedLaunches))
    return {};
  const auto most = std::ranges::max_element(job.draining_waits, {},
                                             [](const auto& each) { return each.second; });
  if (most == job.draining_waits.end() ||
      most->second < kMostSteps * (job.device_steps - job.devices))
    return {};
  return Evidence{what, most->first, most->first};
}

}  // namespace

constinit const Rule kSyncEachStep = {
    .code = "sync_each_step",
    .meaning =
        "The host waits for a result in each step, so the devices run dry until its next launch.",
    .command = "idle",
    .check = CheckSyncEachStep,
    .remedies = {{kAlways, "fetch results less often, or one step late"},
                 {kJax,
                  "drop block_until_ready, float() and np.asarray from the loop, or apply them to "
                  "the previous step's result"},
                 {kPyTorch,
                  "keep running values on the device, and call .item(), .cpu() or synchronize() "
                  "only every few steps"},
                 {kTensorFlow,
                  "call .numpy() only every few steps, or raise Keras's steps_per_execution"}},
};

}  // namespace xplainer::advice
