#include <algorithm>
#include <vector>

#include "advice/rules/whole_job.h"

namespace xplainer::advice {

const Rule kPipelineBubble = {
    .code = "pipeline_bubble",
    .meaning = "A pipeline's stages wait for each other's results.",
    .command = "collectives",
    .remedies =
        {{kTraining, "use more micro-batches in a step, or interleave the stages"},
         {kTraining | kPyTorch,
          "raise n_microbatches, or take a schedule with a smaller bubble, such as "
          "ScheduleInterleaved1F1B"},
         {kTraining | kDeepSpeed,
          "raise gradient_accumulation_steps, which is the number of micro-batches"},
         {kTraining | kMegatron,
          "raise --global-batch-size or lower --micro-batch-size for more micro-batches, or set "
          "--num-layers-per-virtual-pipeline-stage"},
         {kInference, "keep a batch in flight for each stage, or use fewer stages"},
         {kVllm,
          "send enough requests at once to fill each stage, or lower --pipeline-parallel-size"}},
};

void AddPipelineBubble(const Job& job, const JobTopics& topics, std::vector<Advice>& all) {
  if (!job.kind.splits.contains(Parallelism::kPipeline)) return;
  double sending_ps = 0;
  double unexplained_ps = 0;
  for (const Topic& topic : topics.all()) {
    // A stage that has nothing to do records nothing.
    if (topic.cause == Cause::kUnexplained) unexplained_ps += topic.ps;
    if ((topic.facts & kPipelineParallel) == 0) continue;
    sending_ps += topic.ps;
  }
  // A receive that is posted early runs beside the stage's own work, and is no bubble then.
  const double exposed_ps = std::min(sending_ps, job.PerCountedStep(job.exposed_sends_ps));
  // Nor is the time of the transfers themselves.
  const auto waiting = job.waiting.find("send-recv");
  const double transfer_ps = waiting == job.waiting.end() ? 0 : (1 - waiting->second) * exposed_ps;
  const double ps = exposed_ps - transfer_ps + unexplained_ps;
  if (ps < kLeastCommonShare * topics.period_ps() || sending_ps < kLeastShare * topics.period_ps())
    return;
  const bool slow_links = transfer_ps >= kLeastCommonShare * topics.period_ps();
  std::erase_if(all, [&](const Advice& each) {
    return each.code == Code::kUnexplainedIdle ||
           (!slow_links && (each.facts & kPipelineParallel) != 0);
  });
  all.push_back({.code = Code::kPipelineBubble,
                 .name = "pipeline bubble",
                 .ps = ps,
                 .removable_ps = ps,
                 .evidence = fmt::format(
                     "the pipeline's bubble, in which a stage waits for the others, takes {} ({})",
                     topics.Of(ps, job.has_steps), FormatFraction(ps / topics.period_ps())),
                 .action = job.RemedyOf(kPipelineBubble)});
}

}  // namespace xplainer::advice
