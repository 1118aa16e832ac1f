#include "activity/stated_run.h"

#include <algorithm>

namespace xplainer::activity {

void StatedRun::Add(const StatedRun& other) {
  present = present || other.present;
  put_off = put_off || other.put_off;
  threads = std::max(threads, other.threads);
  settings.insert(other.settings.begin(), other.settings.end());
  if (other.processes > 0) {
    if (processes == 0) intake = other.intake;
    processes += other.processes;
    const double weight = static_cast<double>(other.processes) / static_cast<double>(processes);
    intake.samples += (other.intake.samples - intake.samples) * weight;
    intake.tokens += (other.intake.tokens - intake.tokens) * weight;
  }
  const auto slowness = [](const Loading& each) {
    return std::pair(each.batches.ps / std::max<std::int64_t>(each.batches.count, 1), each.cores);
  };
  if (slowness(other.loading) > slowness(loading)) loading = other.loading;
  // One rank often saves or evaluates for all, and the others wait for that inside their steps.
  const auto aside = [](const WholeRun& run) {
    return std::pair(run.wall_ps > 0, run.evaluation.ps + run.checkpoints.ps);
  };
  if (aside(other.whole) > aside(whole)) whole = other.whole;
}

std::string_view StatedRun::Setting(std::string_view name) const {
  const auto found = settings.find(name);
  return found == settings.end() ? std::string_view() : found->second;
}

}  // namespace xplainer::activity
