#include "advice/rule.h"
#include "producers/reading/name_patterns.h"

namespace xplainer::advice {
namespace {

std::optional<Waste> FindLayoutCopies(const DeviceOp& work) {
  using producers::MatchesAny;
  const Op& op = work.op;
  if (work.copy && work.copy->ChangesLayout())
    return Waste{fmt::format("{} of {}", op.name, work.copy->to.ToString())};
  if (work.copy && work.copy->ChangesMemory()) return {};
  const bool reorders =
      op.category == "data formatting" ||
      MatchesAny(work.kernel, "*nchwtonhwc*|*nhwctonchw*|batched_transpose*|*swapdimension*") ||
      (op.name == "aten::copy_" && MatchesAny(op.framework, "aten::contiguous|aten::reshape"));
  if (!reorders) return {};
  return Waste{work.Name()};
}

}  // namespace

constinit const Rule kLayoutCopies = {
    .code = "layout_copies",
    .meaning = "Arrays are copied only to change the order of their elements.",
    .command = "ops",
    .find_waste = FindLayoutCopies,
    .what = "layout copies run",
    .remedies = {{kAlways,
                  "keep arrays in the order that their users need; `xplainer hlo --instruction` "
                  "shows what each copy serves"},
                 {kPyTorch,
                  "use memory_format=torch.channels_last for convolutions, and avoid .contiguous() "
                  "or .reshape() after a transpose"},
                 {kTensorFlow,
                  "use the data format that the chip prefers, NHWC with 16-bit types"}},
};

}  // namespace xplainer::advice
