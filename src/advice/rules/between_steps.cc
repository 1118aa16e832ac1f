#include <algorithm>
#include <vector>

#include "advice/rules/input_bound.h"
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

namespace {

// Gives advice on time that the whole loop spends, if there is enough of it.
class WholeLoop {
 public:
  WholeLoop(const Job& job, std::vector<Advice>& all)
      : job_(job), run_(job.run.whole), loop_ps_(LoopPs(run_)), all_(all) {}

  void AddPhase(Code code, std::string_view name, activity::Recurring phase, Facts inside) {
    if (phase.count == 0) return;
    // A last one does not recur, nor does what only the first one does.
    const double later_ps = phase.count > 1 ? Ratio(phase.ps - phase.first_ps, phase.count - 1) : 0;
    const double each_ps = std::min(later_ps, Ratio(phase.ps, phase.count));
    const bool recurs =
        each_ps * static_cast<double>(phase.count) >= kHalved * static_cast<double>(phase.ps);
    const bool added =
        recurs && Add(code, name, phase.ps,
                      fmt::format("{} between the steps take",
                                  Counted(static_cast<std::size_t>(phase.count), name)));
    // One that falls in the capture by chance says nothing of how often they come, only of why.
    const auto is_part = [&](const Advice& each) {
      return !each.share && (each.name == name || (each.facts & inside) != 0);
    };
    for (const Advice& each : all_) {
      if (added && is_part(each) && each.name != name &&
          each.ps * job_.counted_steps > kHalved * each_ps)
        all_.back().evidence += ", mostly in " + each.name;
    }
    if (added || Ratio(phase.ps, loop_ps_) < kLeastShare) std::erase_if(all_, is_part);
  }

  void AddRecompiles() {
    if (std::ranges::count(all_, Code::kRecompile, &Advice::code) > 0) return;
    Add(Code::kRecompile, run_.recompiled, run_.recompiling.ps,
        fmt::format("compiling again after the warm-up ({}, mostly of {}) takes",
                    Counted(static_cast<std::size_t>(run_.recompiling.count), "compile"),
                    run_.recompiled));
  }

  void AddSlowerSteps() {
    // A server's pace is that of its clients.
    if (!job_.Has(kTraining) || job_.run.threads > 1) return;
    const Typicality typicality = TypicalityOf(run_, job_.traced_period_ps);
    // A loader fills its queue while a capture starts. A wait that the capture has too may be
    // hidden.
    const double more_waits_ps = static_cast<double>(run_.waits.untraced_ps) -
                                 static_cast<double>(run_.waits.captured_median_ps) *
                                     static_cast<double>(run_.untraced.count);
    const auto waits_ps = static_cast<std::int64_t>(
        std::clamp(more_waits_ps, 0.0, static_cast<double>(typicality.uncaptured_ps)));
    const std::string where = WhereItLoads(job_.run);
    if (Add(Code::kInputBound, "input", waits_ps,
            fmt::format("the steps outside the capture wait longer for input{}, which adds",
                        where.empty() ? "" : " (" + where + ")"))) {
      if (std::string action = RemedyByLoadersSettings(job_); !action.empty())
        all_.back().action = std::move(action);
      std::erase_if(
          all_, [](const Advice& each) { return each.code == Code::kInputBound && !each.share; });
    }
    // So that the capture's own warm-up is over by then.
    constexpr std::int64_t kStepsBefore = 5;
    if (Add(Code::kSlowerElsewhere, "other steps", typicality.uncaptured_ps - waits_ps,
            typicality.reason + ". That adds")) {
      all_.back().action = fmt::format("capture that step, with --skip {}",
                                       std::max<std::int64_t>(run_.slowest_step - kStepsBefore, 1));
    }
  }

 private:
  bool Add(Code code, std::string_view name, std::int64_t ps, const std::string& what) {
    // A shorter time is no reason to change a job, whatever its share.
    constexpr std::int64_t kLeastPs = 1000 * kPsPerMs;
    if (ps < kLeastPs || Ratio(ps, loop_ps_) < kLeastCommonShare) return false;
    const double per_step_ps = Ratio(ps, run_.steps.count);
    all_.push_back(
        {.code = code,
         .name = std::string(name),
         .ps = per_step_ps,
         .removable_ps = per_step_ps,
         .evidence = fmt::format("{} {} of the {} that the whole loop {}", what, FormatPs(ps),
                                 FormatPs(loop_ps_), run_.ended ? "ran" : "has run so far"),
         .action = job_.RemedyOf(RuleOf(code)),
         .share = Ratio(ps, loop_ps_)});
    return true;
  }

  const Job& job_;
  const activity::WholeRun& run_;
  std::int64_t loop_ps_;
  std::vector<Advice>& all_;
};

}  // namespace

void AddBetweenSteps(const Job& job, std::vector<Advice>& all) {
  const activity::WholeRun& run = job.run.whole;
  if (run.steps.count == 0 || LoopPs(run) == 0) return;
  WholeLoop loop(job, all);
  loop.AddPhase(Code::kFrequentEvaluation, activity::kEvaluation, run.evaluation, kInEvaluation);
  loop.AddPhase(Code::kFrequentCheckpoints, activity::kCheckpoint, run.checkpoints, kInCheckpoint);
  loop.AddRecompiles();
  loop.AddSlowerSteps();
}

}  // namespace xplainer::advice
