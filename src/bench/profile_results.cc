#include "bench/profile_results.h"

#include <fmt/format.h>

#include <cmath>
#include <map>

#include "base/strings.h"
#include "base/unicode.h"
#include "diff/record.h"
#include "stats/estimate.h"
#include "xplainer/test_log.pb.h"

namespace xplainer::bench {

void ReadProfileResults(const Input& profile, ResultSink& sink, Findings& findings,
                        const std::stop_token& stop) {
  analysis::Capture capture(profile::Job({profile}, {.stop = stop}), {});
  diff::RunRecord run = diff::RecordSteps(capture, analysis::Grouping::kScope);
  if (run.timings.empty()) {
    throw ForeignFile(fmt::format(
        "{}: this profile has no whole step to time; `xplainer steps` says why", profile.path));
  }
  for (Finding finding : run.findings.list()) {
    // These commands have no --run.
    if (const std::size_t at = finding.message.find("--run picks"); at != std::string::npos) {
      finding.message.replace(at, std::string::npos, "give a run's own folder for another");
    }
    findings.Add(std::move(finding));
  }
  const diff::Timing& steps = run.timings.front();
  pb::TestResults results;
  pb::BenchmarkEntry& entry = *results.mutable_entries()->add_entry();
  SetName(entry, steps.name.empty() ? "step" : steps.name);
  std::vector<double> periods_ps = steps.periods_ps;
  std::map<std::string_view, double> budget_ps;
  // A result stands alone, so a stall that `diff` would weigh against the other side counts here.
  for (const diff::UncountedOutlier& outlier : steps.uncounted_outliers) {
    if (outlier.warm_up) continue;
    periods_ps.push_back(outlier.ps);
    budget_ps["uncounted steps"] += outlier.ps;
    findings.Warn(
        FindingCode::kUncountedOutlier,
        fmt::format("{}: {} is not whole, but an outlier already, so it counts in the mean",
                    profile.path, outlier.name));
  }
  entry.set_iters(std::ssize(periods_ps));
  // As in `diff`, a lone run's spread is that of its steps, as far as they are independent.
  const stats::Estimate logarithm = stats::LogOfMeanStep({periods_ps});
  const double mean_s = stats::Mean(periods_ps) / 1e12;
  const double rounds = std::floor(logarithm.degrees + 1);
  AddSummary(entry, mean_s, mean_s * std::sqrt(logarithm.variance.value_or(NAN) * rounds), rounds);
  for (const steps::Parts& parts : steps.parts) {
    for (const steps::Part& part : parts) budget_ps[run.units[part.row].name] += part.ps;
  }
  for (const auto& [name, ps] : budget_ps) {
    if (ps <= 0) continue;
    AddMeasure(entry, std::string(kBudgetPrefix).append(name),
               ps / static_cast<double>(entry.iters()), "ps");
  }
  // Whoever reads the history later must not take these figures for whole.
  for (const Finding& finding : run.findings.list()) {
    if (finding.severity == Severity::kError) AddText(entry, kFailureKey, finding.code);
  }

  pb::MachineConfiguration& machine = *results.mutable_machine_configuration();
  machine.set_hostname(ValidUtf8(run.hosts.front()));
  const std::set<std::string>& hardware = run.settings["hardware"];
  const std::string model = ValidUtf8(Listed({hardware.begin(), hardware.end()}));
  for (int i = ParseNumber<int>(*run.settings["devices"].begin()).value_or(0); i > 0; --i) {
    machine.add_available_device_info()->set_type(model);
  }
  Feed(profile.path, results, sink);
}

}  // namespace xplainer::bench
