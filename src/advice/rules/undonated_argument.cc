#include "advice/rule.h"
#include "hlo/dataflow.h"

namespace xplainer::advice {
namespace {

std::optional<Waste> FindUndonatedArgument(const DeviceOp& work) {
  const std::optional<hlo::Copy>& copy = work.copy;
  if (!copy || copy->argument == nullptr || copy->ChangesLayout() || copy->ChangesMemory())
    return {};
  // All the leaves of "cache[0]['k']" are one argument.
  const std::string name = hlo::ArgumentName(*copy->argument);
  return Waste{.example = fmt::format("{} in {}", copy->to.ToString(), work.op.module),
               .subject = name.substr(0, name.find('['))};
}

std::optional<Evidence> CheckUndonatedArgument(const Topic& topic, const Job&) {
  if (topic.waste != Code::kUndonatedArgument) return {};
  return Evidence{"the argument " + topic.subject + " is copied", topic.example, topic.subject};
}

}  // namespace

const Rule kUndonatedArgument = {
    .code = "undonated_argument",
    .meaning = "A program copies an argument in each call, so that it can update it.",
    .command = "memory",
    .find_waste = FindUndonatedArgument,
    .check = CheckUndonatedArgument,
    .remedies = {{kAlways, "donate that argument"}, {kJax, "pass it in jax.jit's donate_argnums"}},
};

}  // namespace xplainer::advice
