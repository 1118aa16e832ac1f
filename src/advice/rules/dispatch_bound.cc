#include "advice/rule.h"

namespace xplainer::advice {
namespace {

std::optional<Evidence> CheckDispatchBound(const Topic& topic, const Job& job) {
  // No launch takes this long by itself.
  constexpr double kLongestLaunchPs = kPsPerMs;
  if (topic.cause != Cause::kDispatch || job.Has(kDistortedLaunches)) return {};
  const bool slow = topic.ps > kLongestLaunchPs * job.PerStep(job.kernels);
  return Evidence{.what = "wait for launches",
                  .sign = job.About(job.kernels, "kernels or ops"),
                  .facts = slow ? kSlowLaunches : kAlways};
}

}  // namespace

const Rule kDispatchBound = {
    .code = "dispatch_bound",
    .meaning = "The host cannot launch work as fast as the devices finish it.",
    .command = "idle",
    .least_share = kLeastCommonShare,
    .check = CheckDispatchBound,
    .remedies =
        {{kAlways, "put more work in each launch, with a larger batch or a compiled step"},
         {kJax,
          "put more work in each jitted call, with a larger batch or lax.scan over several steps"},
         {kPyTorch, "use torch.compile, or a larger batch"},
         {kPyTorch | kCuda,
          "use torch.compile(mode=\"reduce-overhead\") or a CUDA graph, or a larger batch"},
         {kPyTorch | kGraphs,
          "most kernels are already replayed together, so cut the host's work around the replay, "
          "or overlap it with the one before"},
         {kTensorFlow, "use tf.function(jit_compile=True), or raise Keras's steps_per_execution"},
         {kGapsInGraphs,
          "these gaps lie between the kernels of one graph, so only fewer, larger kernels close "
          "them; fuse its ops, or use a larger batch"},
         {kSlowLaunches,
          "these launches take too long to be mere overhead, so see in `xplainer events` what the "
          "runtime does in them, and capture after the warm-up"}},
};

}  // namespace xplainer::advice
