#include "advice/rules/input_bound.h"

#include <algorithm>
#include <vector>

namespace xplainer::advice {
namespace {

double NumberOf(const Job& job, std::string_view setting) {
  return static_cast<double>(ParseNumber<std::int64_t>(job.run.Setting(setting)).value_or(0));
}

std::string RemedyForDataLoader(const Job& job) {
  // Other work needs a part of the cores.
  constexpr double kMostOfCores = 0.7;
  const activity::StatedRun& run = job.run;
  const activity::Loading& loading = run.loading;
  // A subclass of Trainer may make a loader of its own.
  const bool of_trainer = run.Setting("dataloader_num_workers") == run.Setting("num_workers");
  const std::string_view prefix = of_trainer ? "dataloader_" : "";
  const std::string_view owner = of_trainer ? "in TrainingArguments" : "in the DataLoader";
  const bool persists = run.Setting("persistent_workers") == "True";
  const double workers = NumberOf(job, "num_workers");
  const double batch_size = NumberOf(job, "batch_size");
  const activity::LoaderWaits& waits = run.whole.waits;
  if (workers > 0 && !persists && waits.first_batches_ps > waits.all_ps / 2) {
    return fmt::format(
        "most of the wait is for each epoch's first batch, so set {}persistent_workers=True {}",
        prefix, owner);
  }
  if (workers > 0 && loading.batches.count > 0 && loading.batches.ps > 0) {
    if (workers * Ratio(loading.cpu_ps, loading.batches.ps) >=
        kMostOfCores * static_cast<double>(loading.cores)) {
      return fmt::format(
          "its workers keep all {} cores busy, so a higher {}num_workers cannot help; make that "
          "code cheaper, or compute its results ahead of the run",
          loading.cores, prefix);
    }
    const double step_ps = Ratio(loading.batches.ps, loading.batches.count) / workers *
                           run.intake.samples / batch_size;
    if (batch_size > 0 && step_ps > 0 && step_ps < kHalved * job.period_ps) {
      return "its workers keep up, so this is the time to take their batches over; put fewer or "
             "smaller arrays in each";
    }
  }
  std::vector<std::string> also;
  if (job.Has(kCuda) && run.Setting("pin_memory") != "True")
    also.push_back(fmt::format("{}pin_memory=True", prefix));
  if (!persists) also.push_back(fmt::format("{}persistent_workers=True", prefix));
  // Each worker has its own copy of a stream.
  const char* caution =
      run.Setting("dataset_kind") == "iterable"
          ? "; each worker must then read its own part of the IterableDataset, or samples repeat"
          : "";
  return fmt::format("raise {}num_workers {}{}{}{}", prefix, owner,
                     also.empty() ? "" : ", and set ", Listed(also), caution);
}

std::optional<Evidence> CheckInputBound(const Topic& topic, const Job& job) {
  if (topic.cause != Cause::kInput) return {};
  const std::string& row = topic.largest_row;
  Evidence evidence{.what = "wait for input",
                    .sign = row == CauseName(Cause::kInput) ? "" : row,
                    .facts = Contains(row, "Loader") ? kDataLoader : kAlways,
                    .action = RemedyByLoadersSettings(job)};
  std::string where = WhereItLoads(job.run);
  if (where.empty() && !job.slowest_stage.empty())
    where = "tf.data's slowest stage is " + job.slowest_stage;
  if (!where.empty()) evidence.sign += (evidence.sign.empty() ? "" : "; ") + where;
  return evidence;
}

}  // namespace

std::string WhereItLoads(const activity::StatedRun& run) {
  const activity::Loading& loading = run.loading;
  constexpr double kLeastNamedShare = 0.2;
  if (!loading.only_function.empty()) return "its batches come from " + loading.only_function;
  if (loading.batches.count == 0 || loading.batches.ps == 0) return "";
  std::vector<std::pair<std::string, std::int64_t>> functions(loading.ps_by_function.begin(),
                                                              loading.ps_by_function.end());
  std::ranges::sort(functions, std::greater(), [](const auto& each) { return each.second; });
  std::vector<std::string> parts;
  for (const auto& [name, ps] : functions) {
    const double share = std::min(Ratio(ps, loading.batches.ps), 1.0);
    if (share >= kLeastNamedShare) parts.push_back(fmt::format("{:.0f}% in {}", 100 * share, name));
  }
  return fmt::format("{}a batch takes {}{}{}", run.processes > 1 ? "on the slowest rank " : "",
                     FormatPs(loading.batches.ps / loading.batches.count),
                     parts.empty() ? "" : ", ", Listed(parts));
}

std::string RemedyByLoadersSettings(const Job& job) {
  if (!job.run.Setting("num_workers").empty()) return RemedyForDataLoader(job);
  if (job.run.Setting("workers").empty()) return "";
  return fmt::format("give the PyDataset's own __init__ a higher workers={}",
                     job.run.Setting("use_multiprocessing") == "True"
                         ? ""
                         : ", and use_multiprocessing=True if its code holds the GIL");
}

const Rule kInputBound = {
    .code = "input_bound",
    .meaning = "The devices wait for the next batch.",
    .command = "idle",
    .check = CheckInputBound,
    .remedies =
        {{kAlways, "load batches ahead of the step, on more threads or processes"},
         {kJax,
          "load batches ahead in worker threads or processes, and jax.device_put the next "
          "one while this step runs"},
         {kPyTorch | kDataLoader,
          "raise the DataLoader's num_workers, and set persistent_workers=True"},
         {kPyTorch | kCuda | kDataLoader,
          "raise the DataLoader's num_workers, and set pin_memory=True and "
          "persistent_workers=True"},
         {kTensorFlow,
          "add .prefetch(tf.data.AUTOTUNE), and num_parallel_calls to the stage that "
          "`xplainer idle` names; a Keras PyDataset takes workers= instead"},
         {kTensorFlow | kPrefetches,
          "it prefetches already, so give the slowest stage num_parallel_calls, or .cache() "
          "its results; a Keras PyDataset takes workers= instead"},
         {kTrainer | kDataLoader,
          "raise dataloader_num_workers in TrainingArguments, and set "
          "dataloader_persistent_workers=True"},
         {kMegatron | kDataLoader, "raise --num-workers"}},
};

}  // namespace xplainer::advice
