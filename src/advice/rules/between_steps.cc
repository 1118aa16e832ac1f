#include <algorithm>
#include <vector>

#include "advice/rules/whole_job.h"
#include "advice/whole_run.h"

namespace xplainer::advice {

const Rule kFrequentEvaluation = {
    .code = "frequent_evaluation",
    .meaning = "Evaluation takes much of the whole run, beside the steps.",
    .command = "summary",
    .remedies = {{kAlways, "evaluate less often, on fewer samples, or in larger batches"},
                 {kTrainer, "evaluate on fewer samples, or raise per_device_eval_batch_size"},
                 {kTrainer | kEvaluatesBySteps,
                  "raise eval_steps, or per_device_eval_batch_size, or evaluate on fewer samples"},
                 {kLightning, "raise check_val_every_n_epoch, or lower limit_val_batches"},
                 {kLightning | kEvaluatesBySteps,
                  "raise val_check_interval, or lower limit_val_batches"},
                 {kKeras, "give fit a larger validation_freq, or fewer validation_steps"}},
};

const Rule kFrequentCheckpoints = {
    .code = "frequent_checkpoints",
    .meaning = "Saving checkpoints takes much of the whole run, beside the steps.",
    .command = "summary",
    .remedies = {{kAlways, "save less often, or in the background"},
                 {kJax, "save less often, or with Orbax's AsyncCheckpointer"},
                 {kPyTorch, "save less often, or with torch.distributed.checkpoint.async_save"},
                 {kTensorFlow, "save less often, or with CheckpointOptions(enable_async=True)"},
                 {kTrainer, "set save_strategy=\"steps\", with a large save_steps"},
                 {kTrainer | kSavesBySteps, "raise save_steps"},
                 {kLightning, "raise ModelCheckpoint's every_n_epochs, or use AsyncCheckpointIO"},
                 {kLightning | kSavesBySteps,
                  "raise ModelCheckpoint's every_n_train_steps, or use AsyncCheckpointIO"},
                 {kKeras, "give ModelCheckpoint a larger save_freq, or save only the weights"}},
};

const Rule kSlowerElsewhere = {
    .code = "slower_elsewhere",
    .meaning = "The run's steps are slower on average than the few that were captured.",
    .command = "summary",
    .remedies = {{kAlways, "capture the slow steps, with a --skip just under their number"}},
};

void AddBetweenSteps(const Job& job, std::vector<Advice>& all) {
  // A shorter time is no reason to change a job, whatever its share.
  constexpr std::int64_t kLeastPs = 1000 * kPsPerMs;
  const activity::WholeRun& run = job.run.whole;
  const std::int64_t loop_ps = LoopPs(run);
  if (run.steps.count == 0 || loop_ps == 0) return;
  const auto add = [&](Code code, std::string_view name, std::int64_t ps, const std::string& what) {
    if (ps < kLeastPs || Ratio(ps, loop_ps) < kLeastCommonShare) return false;
    const double per_step_ps = Ratio(ps, run.steps.count);
    all.push_back(
        {.code = code,
         .name = std::string(name),
         .ps = per_step_ps,
         .removable_ps = per_step_ps,
         .evidence = fmt::format("{} {} of the {} that the whole loop {}", what, FormatPs(ps),
                                 FormatPs(loop_ps), run.ended ? "ran" : "has run so far"),
         .action = job.RemedyOf(RuleOf(code)),
         .share = Ratio(ps, loop_ps)});
    return true;
  };
  const auto add_phase = [&](Code code, std::string_view name, activity::Spent spent,
                             Facts inside) {
    // The last one of a run does not recur.
    const bool added =
        spent.count > 1 && add(code, name, spent.ps,
                               fmt::format("{} between the steps take",
                                           Counted(static_cast<std::size_t>(spent.count), name)));
    // One that falls in the capture by chance says nothing of how often they come, only of why.
    const auto is_part = [&](const Advice& each) {
      return !each.share && (each.name == name || (each.facts & inside) != 0);
    };
    for (const Advice& each : all) {
      const double of_one = each.ps * job.counted_steps / Ratio(spent.ps, spent.count);
      if (added && is_part(each) && each.name != name && of_one > kHalved)
        all.back().evidence += ", mostly in " + each.name;
    }
    if (added || (spent.count > 0 && Ratio(spent.ps, loop_ps) < kLeastShare))
      std::erase_if(all, is_part);
  };
  add_phase(Code::kFrequentEvaluation, activity::kEvaluation, run.evaluation, kInEvaluation);
  add_phase(Code::kFrequentCheckpoints, activity::kCheckpoint, run.checkpoints, kAlways);
  if (std::ranges::count(all, Code::kRecompile, &Advice::code) == 0) {
    add(Code::kRecompile, run.recompiled, run.recompiling.ps,
        fmt::format("compiling again after the warm-up ({}, mostly of {}) takes",
                    Counted(static_cast<std::size_t>(run.recompiling.count), "compile"),
                    run.recompiled));
  }
  // A server's pace is that of its clients.
  const Typicality typicality = TypicalityOf(run);
  if (job.Has(kTraining) && job.run.threads <= 1 &&
      add(Code::kSlowerElsewhere, "other steps", typicality.uncaptured_ps,
          typicality.reason + ". That adds")) {
    all.back().action = fmt::format("capture that step, with --skip {}",
                                    std::max<std::int64_t>(run.slowest_step - 5, 1));
  }
}

}  // namespace xplainer::advice
