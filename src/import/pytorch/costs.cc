#include "import/pytorch/costs.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "base/strings.h"
#include "base/wildcards.h"

namespace xplainer::imports::pytorch {
namespace {

using Arguments = std::span<const Argument>;

bool AreTensors(Arguments arguments, std::size_t first, std::size_t count, std::size_t least_rank) {
  return first + count <= arguments.size() &&
         std::ranges::all_of(arguments.subspan(first, count), [&](const Argument& argument) {
           return argument.type && argument.dims.size() >= least_rank &&
                  argument.dims.size() == arguments[first].dims.size() &&
                  std::ranges::min(argument.dims) > 0;
         });
}

// Counted from the last dimension, which is 1.
double FromEnd(const Argument& tensor, std::size_t place) {
  return static_cast<double>(tensor.dims[tensor.dims.size() - place]);
}

// The arguments before `first` are added to the product.
std::optional<OpCost> ProductCost(std::string_view op, Arguments arguments, std::size_t first) {
  if (!AreTensors(arguments, first, 1, 2) || !AreTensors(arguments, first + 1, 1, 2))
    return std::nullopt;
  const Argument& left = arguments[first];
  const Argument& right = arguments[first + 1];
  if (FromEnd(left, 1) != FromEnd(right, 2)) return std::nullopt;
  // In a grouped product, a plain matrix is cut into a part for each matrix of the other operand.
  const double matrices =
      right.dims.size() > 2 ? left.elements() / FromEnd(left, 1) / FromEnd(left, 2) : 1;
  const double results = matrices * FromEnd(left, 2) * FromEnd(right, 1);
  // Products of bytes are wider than their inputs.
  const int result_bytes = op == "_int_mm" ? 4 : std::max(left.type->bytes, 2);
  return OpCost{2 * results * FromEnd(left, 1),
                left.bytes() + right.bytes() + results * result_bytes +
                    (first > 0 ? arguments[0].bytes() : 0),
                left.type->name};
}

// A list with one entry stands for all dimensions.
std::int64_t InDimension(const std::vector<std::int64_t>& list, std::size_t dimension) {
  return list[std::min(dimension, list.size() - 1)];
}

// Weights take part once for each position of the output; or of the input, if it is transposed.
double ConvolutionFlops(const Argument& walked, const Argument& weight) {
  return 2 * walked.elements() / static_cast<double>(walked.dims[1]) * weight.elements();
}

// (input, weight, bias, stride, padding, dilation, transposed, output_padding, groups)
std::optional<OpCost> ConvolutionCost(Arguments arguments) {
  if (!AreTensors(arguments, 0, 2, 3) || arguments.size() < 9) return std::nullopt;
  const Argument& input = arguments[0];
  const Argument& weight = arguments[1];
  const std::vector<std::int64_t> stride = IntegersIn(arguments[3].value);
  const std::vector<std::int64_t> padding = IntegersIn(arguments[4].value);
  const std::vector<std::int64_t> dilation = IntegersIn(arguments[5].value);
  if (stride.empty() || padding.empty() || dilation.empty() || std::ranges::min(stride) < 1)
    return std::nullopt;
  const bool transposed = arguments[6].value == "True";
  const double groups = ParseNumber<double>(arguments[8].value).value_or(1);
  double positions = static_cast<double>(input.dims[0]);
  for (std::size_t i = 0; i + 2 < input.dims.size(); ++i) {
    const auto size = static_cast<double>(input.dims[i + 2]);
    const auto step = static_cast<double>(InDimension(stride, i));
    const double reach = static_cast<double>(InDimension(dilation, i)) *
                             static_cast<double>(weight.dims[i + 2] - 1) +
                         1 - 2 * static_cast<double>(InDimension(padding, i));
    positions *= transposed ? (size - 1) * step + reach : std::floor((size - reach) / step) + 1;
  }
  const double channels = transposed ? static_cast<double>(weight.dims[1]) * groups
                                     : static_cast<double>(weight.dims[0]);
  return OpCost{transposed ? ConvolutionFlops(input, weight) : 2 * positions * weight.elements(),
                input.bytes() + weight.bytes() + positions * channels * input.type->bytes,
                input.type->name};
}

// (grad_output, input, weight, bias_sizes, stride, padding, dilation, transposed, output_padding,
// groups, output_mask)
std::optional<OpCost> ConvolutionGradientCost(Arguments arguments) {
  if (!AreTensors(arguments, 0, 3, 3) || arguments.size() < 11) return std::nullopt;
  const std::vector<std::string_view> wanted = Split(arguments[10].value, ',');
  if (wanted.size() != 3) return std::nullopt;
  const double gradients =
      (Contains(wanted[0], "True") ? 1 : 0) + (Contains(wanted[1], "True") ? 1 : 0);
  const Argument& walked = arguments[arguments[7].value == "True" ? 1 : 0];
  return OpCost{gradients * ConvolutionFlops(walked, arguments[2]),
                arguments[0].bytes() + gradients * (arguments[1].bytes() + arguments[2].bytes()),
                arguments[1].type->name};
}

// In every variant, is_causal is the first flag after the dropout rate.
std::optional<bool> IsCausal(Arguments arguments) {
  const auto dropout = std::ranges::find_if(
      arguments, [](const Argument& argument) { return Contains(argument.value, "."); });
  const auto flag = std::find_if(dropout, arguments.end(), [](const Argument& argument) {
    return argument.value == "True" || argument.value == "False";
  });
  return flag == arguments.end() ? std::nullopt : std::optional(flag->value == "True");
}

// ([grad_output,] query, key, value, ...), each of (batch, heads, sequence, width).
std::optional<OpCost> AttentionCost(Arguments arguments, bool backward) {
  const std::size_t first = backward ? 1 : 0;
  const std::optional<bool> causal = IsCausal(arguments);
  if (!AreTensors(arguments, first, 3, 4) || !causal) return std::nullopt;
  const Argument& query = arguments[first];
  const Argument& key = arguments[first + 1];
  const Argument& value = arguments[first + 2];
  const double queries = FromEnd(query, 2);
  const double keys = FromEnd(key, 2);
  // Fused kernels skip what the causal mask hides.
  const double hidden = std::min(queries, keys) * std::min(queries, keys) / 2 +
                        queries * std::max(keys - queries, 0.0);
  const double rows = query.elements() / FromEnd(query, 1);
  const double scores = rows / queries * (queries * keys - (*causal ? hidden : 0));
  const double tensors_bytes =
      query.bytes() + key.bytes() + value.bytes() + rows * FromEnd(value, 1) * query.type->bytes;
  // The backward pass computes the scores again, and then four gradients.
  const double width = backward ? 3 * FromEnd(query, 1) + 2 * FromEnd(value, 1)
                                : FromEnd(query, 1) + FromEnd(value, 1);
  return OpCost{2 * scores * width, tensors_bytes * (backward ? 2 : 1), query.type->name};
}

}  // namespace

std::optional<OpCost> CostOf(std::string_view op, const std::vector<Argument>& arguments) {
  constexpr std::string_view kAten = "aten::";
  if (arguments.empty() || !op.starts_with(kAten)) return std::nullopt;
  op.remove_prefix(kAten.size());
  if (op.ends_with('_')) op.remove_suffix(1);
  if (MatchesAny(op, "mm|bmm|_int_mm|_scaled_mm*|_grouped_mm*|_scaled_grouped_mm*"))
    return ProductCost(op, arguments, 0);
  if (MatchesAny(op, "addmm|baddbmm|_addmm_activation")) return ProductCost(op, arguments, 1);
  if (op == "convolution" || op == "_convolution") return ConvolutionCost(arguments);
  if (op == "convolution_backward") return ConvolutionGradientCost(arguments);
  if (op.starts_with("_scaled_dot_product_") && !Contains(op, "_math"))
    return AttentionCost(arguments, op.ends_with("_backward"));
  return std::nullopt;
}

OpFamily FamilyOf(std::string_view op) {
  if (!op.starts_with("aten::")) return OpFamily::kNone;
  if (Contains(op, "conv") && !Contains(op, "convert")) return OpFamily::kConvolution;
  return Contains(op, "attention") ? OpFamily::kAttention : OpFamily::kNone;
}

}  // namespace xplainer::imports::pytorch
