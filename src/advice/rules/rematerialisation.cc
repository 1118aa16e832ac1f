#include "advice/rule.h"

namespace xplainer::advice {
namespace {

std::optional<Waste> FindRematerialisation(const DeviceOp& work) {
  if (!work.op.remat) return {};
  return Waste{work.op.scope.empty() ? work.op.label : work.op.scope};
}

std::optional<Evidence> CheckRematerialisation(const Topic& topic, const Job& job) {
  // What is left above this goes to fragmentation, so there is no room for more activations.
  constexpr double kFullShare = 0.8;
  const std::string what = "activations are computed again";
  const JobFacts::Memory& memory = job.memory;
  if (topic.waste != Code::kRematerialisation) return {};
  if (memory.share() >= kFullShare) return {};
  if (memory.capacity_bytes == 0)
    return Evidence{what, "the profile does not say how much memory is free"};
  return Evidence{what, fmt::format("{} of {} of memory stay free",
                                    FormatBytes(memory.capacity_bytes - memory.peak_bytes),
                                    FormatBytes(memory.capacity_bytes))};
}

}  // namespace

const Rule kRematerialisation = {
    .code = "rematerialisation",
    .meaning = "The backward pass computes activations again, though memory may be free.",
    .command = "memory",
    .find_waste = FindRematerialisation,
    .check = CheckRematerialisation,
    .remedies =
        {{kAlways, "keep more activations, as far as memory allows"},
         {kJax, "give jax.checkpoint a policy such as dots_saveable, or apply it to fewer layers"},
         {kPyTorch, "apply torch.utils.checkpoint to fewer layers"},
         {kTensorFlow, "apply tf.recompute_grad to fewer layers"},
         {kTrainer, "set gradient_checkpointing=False in TrainingArguments, if memory allows"},
         {kTrainer | kActivationCheckpointing,
          "set activation_checkpointing=False in TrainingArguments, if memory allows"}},
};

}  // namespace xplainer::advice
