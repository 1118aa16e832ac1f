#include "activity/costs.h"
#include "advice/rule.h"
#include "producers/reading/name_patterns.h"

namespace xplainer::advice {
namespace {

std::optional<Waste> FindFp32Products(const DeviceOp& work) {
  using producers::MatchesAny;
  // Fewer FLOPs for each byte are not those of a product that a faster type would help.
  constexpr double kLeastIntensity = 16;
  const hardware::Chip& chip = work.device.chip;
  if (work.device.on_host) return {};
  if (IsTpu(chip)) {
    if (!Contains(work.op.hlo_text, "operand_precision={high")) return {};
    return Waste{fmt::format("{} at a raised precision", work.op.name), kHalved};
  }
  if (!MatchesAny(work.kernel, "*_sgemm*|*_scudnn*|*f32f32_f32*|*tf32*|*_sb_mt*|*_s_b_bias*")) {
    const activity::Cost cost = CostOf(work.op);
    if (cost.element_type != "f32" || cost.flops <= kLeastIntensity * cost.bytes.value_or(0))
      return {};
  }
  const std::optional<double> fast = PeakFlops(chip, "f16");
  const bool has_faster = fast ? *fast > 1.5 * PeakFlops(chip, "f32").value_or(*fast)
                               : MatchesAny(work.kernel, "volta_*|turing_*|ampere_*|sm8*|sm9*");
  if (!has_faster) return {};
  return Waste{work.Name(), kHalved};
}

}  // namespace

constinit const Rule kFp32Products = {
    .code = "fp32_products",
    .meaning = "Matrix products run in 32 bits on a chip that has faster types.",
    .command = "roofline",
    .least_share = kLeastCommonShare,
    .find_waste = FindFp32Products,
    .what = "32-bit matrix products run",
    .remedies =
        {{kAlways, "compute them in bfloat16, if the model's accuracy allows"},
         {kJax,
          "compute them in jnp.bfloat16 at the default precision, if the model's accuracy allows"},
         {kPyTorch, "wrap the forward pass in torch.autocast, if the model's accuracy allows"},
         {kTensorFlow,
          "set Keras's mixed_float16 or mixed_bfloat16 policy, if the model's accuracy allows"},
         {kNoBfloat16,
          "compute them in float16, the only fast type of this GPU, if the model's accuracy "
          "allows"},
         {kPyTorch | kNoBfloat16,
          "wrap the forward pass in torch.autocast with dtype=torch.float16, the only fast type of "
          "this GPU, if the model's accuracy allows"},
         {kTensorFlow | kNoBfloat16,
          "set Keras's mixed_float16 policy, if the model's accuracy allows"}},
};

}  // namespace xplainer::advice
