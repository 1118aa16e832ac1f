#include "steps/compiles.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/strings.h"
#include "hlo/dataflow.h"

namespace xplainer::steps {
namespace {

using activity::Run;

// Each with its name and its shape.
using Arguments = std::vector<std::pair<std::string, std::string>>;

Arguments ParametersOf(const hlo::Module& program) {
  std::map<std::int64_t, const hlo::Instruction*> parameters;
  if (const hlo::Computation* entry = program.Entry()) {
    for (const hlo::Instruction& each : entry->instructions) {
      if (each.opcode == "parameter") parameters[hlo::ParameterNumber(each)] = &each;
    }
  }
  Arguments arguments;
  for (const auto& [number, parameter] : parameters) {
    arguments.emplace_back(parameter->op_name().empty() ? fmt::format("argument {}", number)
                                                        : hlo::ArgumentName(*parameter),
                           parameter->shape().ToString());
  }
  return arguments;
}

// XLA names a module after its function, and PyTorch numbers the versions of a region.
std::string FunctionOf(std::string_view module) {
  if (module.starts_with("jit_")) module.remove_prefix(4);
  std::string function(module.substr(0, module.rfind('/')));
  std::erase_if(function, [](char c) { return c == '_' || c == '<' || c == '>'; });
  return function;
}

class ProgramsThatRan {
 public:
  explicit ProgramsThatRan(const activity::Activity& activity) {
    for (const activity::Op& op : activity.ops) {
      const activity::Op*& example = ops_[{op.module, op.program_id}];
      if (example == nullptr || (example->program == nullptr && example->operands_text.empty()))
        example = &op;
    }
    const auto device =
        std::ranges::find_if(activity.devices, [](const auto& each) { return !each.runs.empty(); });
    if (device == activity.devices.end()) return;
    std::map<std::string_view, std::vector<const Run*>*> by_module;
    for (const Run& run : device->runs) {
      std::vector<const Run*>*& runs = by_module[run.program->module];
      if (runs == nullptr) runs = &runs_[FunctionOf(run.program->module)];
      runs->push_back(&run);
    }
  }

  // The function's last run before the compile, and its first after it. Either may be null.
  std::pair<const Run*, const Run*> Around(const activity::Compile& compile) const {
    const auto found = runs_.find(FunctionOf(compile.function));
    if (found == runs_.end()) return {};
    const std::vector<const Run*>& runs = found->second;
    const auto next = std::ranges::partition_point(runs, [&](const Run* run) {
      return run->launch_ps.value_or(run->range.start_ps) < compile.range.end_ps;
    });
    return {next == runs.begin() ? nullptr : next[-1], next == runs.end() ? nullptr : *next};
  }

  Arguments ArgumentsOf(const Run* run) const {
    const auto found =
        run == nullptr ? ops_.end() : ops_.find({run->program->module, run->program->id});
    if (found == ops_.end()) return {};
    const activity::Op& op = *found->second;
    if (op.program != nullptr) return ParametersOf(*op.program);
    if (op.operands_text.empty()) return {};
    return {{fmt::format("the inputs of {}", op.name), std::string(op.operands_text)}};
  }

 private:
  std::map<std::pair<std::string_view, std::optional<std::uint64_t>>, const activity::Op*> ops_;
  std::map<std::string, std::vector<const Run*>> runs_;
};

std::string Difference(const Arguments& before, const Arguments& after) {
  if (before.empty() || after.empty()) return "the profile lacks the arguments' shapes";
  if (before.size() != after.size())
    return fmt::format("the number of arguments: {} → {}", before.size(), after.size());
  std::vector<std::string> changes;
  for (std::size_t i = 0; i < after.size(); ++i) {
    if (before[i].second != after[i].second)
      changes.push_back(
          fmt::format("{}: {} → {}", after[i].first, before[i].second, after[i].second));
  }
  return changes.empty() ? "the shapes are the same, so a static argument, a sharding or the "
                           "function object differs"
                         : Listed(changes, 3);
}

}  // namespace

std::vector<CompiledFor> ExplainCompiles(const activity::Activity& activity) {
  std::vector<CompiledFor> explained;
  if (activity.host.compiles.empty()) return explained;
  const ProgramsThatRan programs(activity);
  for (const activity::Compile& compile : activity.host.compiles) {
    const auto [before, after] = programs.Around(compile);
    const Arguments arguments = programs.ArgumentsOf(after);
    CompiledFor& each = explained.emplace_back();
    for (const auto& [name, shape] : arguments)
      each.shapes.append(each.shapes.empty() ? "" : ", ").append(shape);
    if (compile.repeated) each.reason = Difference(programs.ArgumentsOf(before), arguments);
  }
  return explained;
}

}  // namespace xplainer::steps
