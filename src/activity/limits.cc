#include "activity/limits.h"

#include <algorithm>
#include <array>

#include "activity/costs.h"
#include "base/parallel.h"
#include "base/strings.h"
#include "wire/fields.h"

namespace xplainer::activity {
namespace {

using kernels::Category;

// Looking a board up is slow, and a model has few types.
class PeaksByType {
 public:
  explicit PeaksByType(const Device& device) : device_(device) {}

  const Peaks& Of(std::string_view type) {
    const auto known = std::ranges::find(all_, type, [](const auto& each) { return each.first; });
    return known != all_.end() ? known->second
                               : all_.emplace_back(type, PeaksOf(device_, type)).second;
  }

 private:
  const Device& device_;
  std::vector<std::pair<std::string_view, Peaks>> all_;
};

// An op that only streams through its tensors reads each once, and most write one as large as the
// largest. A compiler's kernel lists its results among its operands.
std::optional<double> StreamedBytes(const Op& op) {
  const bool generated = kernels::IsGenerated(op.name);
  const bool writes =
      op.category == Category::kElementwise || op.category == Category::kNormalisation;
  if ((op.custom && !generated) ||
      (!writes && op.category != Category::kReduction && op.name != "aten::copy_"))
    return std::nullopt;
  double bytes = 0;
  double largest_bytes = 0;
  for (const hlo::Shape& shape : StatedOperandsOf(op)) {
    bytes += shape.Bytes().value_or(0);
    largest_bytes = std::max(largest_bytes, shape.Bytes().value_or(0));
  }
  if (bytes == 0) return std::nullopt;
  return bytes + (writes && !generated && op.name != "aten::fill_" ? largest_bytes : 0);
}

std::string_view MathTypeOf(const Op& op, const Cost& cost, const Device& device) {
  if (op.math_type == kernels::MathType::kF32 || op.math_type == kernels::MathType::kTf32)
    return MathTypeName(op.math_type);
  // Its matrix units round wider inputs, unless they are told not to.
  if (IsTpu(device.chip) && (cost.element_type.empty() || cost.element_type == "f32")) {
    if (Contains(op.hlo_text, "operand_precision={high")) return "f32";
    return Contains(op.hlo_text, "s8[") || Contains(op.hlo_text, "f8e") ? "" : "bf16";
  }
  if (cost.element_type.starts_with("f8")) return "f8";
  if (cost.element_type.empty() && op.calls_ops) {
    const std::vector<hlo::Shape> operands = StatedOperandsOf(op);
    if (!operands.empty()) return operands.front().element_type;
  }
  return cost.element_type.empty() ? MathTypeName(op.math_type) : cost.element_type;
}

double PsAt(std::optional<double> work, std::optional<double> peak) {
  return work == 0 ? 0 : work.value_or(NAN) / peak.value_or(NAN) * 1e12;
}

Limit LimitOf(const Op& op, const Device& device, std::optional<double> peak_flops,
              PeaksByType& by_type) try {
  const bool multiplies = Multiplies(op.category);
  const bool has_peaks = peak_flops || by_type.Of("").bytes;
  if (op.control_flow || op.kind != Kind::kCompute || (!multiplies && !has_peaks)) return {};
  const Cost cost = CostOf(op);
  const Peaks& peaks = by_type.Of(cost.math_type);
  Limit limit{
      .flops = cost.flops.value_or(NAN),
      .at_peak_rate_ps = PsAt(cost.flops_at_peak_precision, peak_flops ? peak_flops : peaks.flops),
      .math_type = multiplies ? MathTypeOf(op, cost, device) : "",
      .f32_flops_per_byte =
          cost.element_type == "f32" ? cost.flops.value_or(0) / cost.bytes.value_or(0) : 0};
  const double memory_ps =
      PsAt(cost.source.empty() ? StreamedBytes(op) : cost.main_memory_bytes, peaks.bytes);
  const double vector_ps = std::fmax(PsAt(cost.vector_read_bytes, peaks.vector_read_bytes),
                                     PsAt(cost.vector_write_bytes, peaks.vector_write_bytes));
  if (!std::isnan(multiplies ? limit.at_peak_rate_ps : memory_ps))
    limit.ideal_ps = std::fmax(std::fmax(limit.at_peak_rate_ps, memory_ps), vector_ps);
  return limit;
} catch (const wire::Malformed&) {
  return {};
}

}  // namespace

std::vector<Limit> LimitsOf(const Activity& activity, std::optional<double> peak_flops) {
  constexpr std::size_t kOpsInBlock = 1024;
  std::vector<Limit> limits(activity.ops.size());
  // A host's devices are of one kind.
  const auto device = std::ranges::find_if(
      activity.devices, [](const Device& each) { return each.has_ops() && !each.auxiliary; });
  if (device == activity.devices.end()) return limits;
  ParallelForBlocks(limits.size(), kOpsInBlock, [&](std::size_t from, std::size_t to) {
    PeaksByType peaks(*device);
    for (std::size_t i = from; i < to; ++i)
      limits[i] = LimitOf(activity.ops[i], *device, peak_flops, peaks);
  });
  return limits;
}

}  // namespace xplainer::activity
