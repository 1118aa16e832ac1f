#include "advice/rule.h"

namespace xplainer::advice {
namespace {

std::optional<Waste> FindUnfusedOptimizer(const DeviceOp& work) {
  if (!work.op.optimizer) return {};
  return kUnfusedElementwise.find_waste(work);
}

}  // namespace

const Rule kUnfusedOptimizer = {
    .code = "unfused_optimizer",
    .meaning = "The optimizer launches kernels for each parameter.",
    .command = "ops",
    .find_waste = FindUnfusedOptimizer,
    .what = "the optimizer's small kernels run",
    .remedies = {{kAlways, "use a fused optimizer"},
                 {kPyTorch, "give the optimizer fused=True or foreach=True"}},
};

}  // namespace xplainer::advice
