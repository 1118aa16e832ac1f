#include "replay/run.h"

#include <fmt/format.h>

#include <chrono>
#include <optional>
#include <utility>

#include "base/file.h"
#include "base/strings.h"
#include "replay/log_devices.h"
#include "replay/log_summary.h"
#include "replay/master.h"
#include "replay/mismatches.h"
#include "replay/replayer.h"
#include "replay/step_profile.h"
#include "replay/timings.h"
#include "table/columns.h"
#include "xplainer/error.h"

namespace xplainer::replay {
namespace {

void ReportCounts(const PassCounts& counts, const LogSummary& summary, Findings& findings) {
  if (counts.unreplayable > 0) {
    findings.Fail(FindingCode::kCallsNotReplayed,
                  fmt::format("{} could not be replayed, for want of a session or a handle: the "
                              "call that made it failed, or came before the recording began.",
                              Counted(counts.unreplayable, "record")));
  }
  if (counts.resets_skipped > 0) {
    findings.Warn(FindingCode::kResetSkipped,
                  fmt::format("Skipped {}: it would end every client's sessions and drop the "
                              "master's variables. --allow-reset sends it.",
                              Counted(counts.resets_skipped, "Reset")));
  }
  if (counts.file_writes_skipped > 0) {
    findings.Warn(FindingCode::kFileWritesSkipped,
                  fmt::format("Skipped {} that would overwrite files on the target, such as a "
                              "checkpoint. --allow-file-writes sends them.",
                              Counted(counts.file_writes_skipped, "step")));
  }
  if (counts.moot > 0) {
    findings.Info(FindingCode::kFailedCallsSkipped,
                  fmt::format("Skipped {} that had found no master, session or handle, or whose "
                              "client had left, when recorded.",
                              Counted(counts.moot, "call")));
  }
  if (counts.abandoned > 0) {
    findings.Warn(FindingCode::kAbandonedSteps,
                  fmt::format("The client gave up on {}. The replay gave each the same time and "
                              "compared nothing, so their effects may differ.",
                              Counted(counts.abandoned, "step")));
  }
  if (summary.overlapping_calls > 0) {
    findings.Info(
        FindingCode::kConcurrentCalls,
        fmt::format("{} overlapped others when recorded, so shared state may be changed in another "
                    "order. {} went ahead of a blocked step, whose time was not counted.",
                    Counted(static_cast<std::size_t>(summary.overlapping_calls), "call"),
                    Counted(counts.reordered, "call")));
  }
}

const pb::StepStats& TraceOf(const Answer& answer) {
  return (answer.op.has_run_step_response() ? answer.op.run_step_response().metadata()
                                            : answer.op.run_callable_response().metadata())
      .step_stats();
}

// All the passes of one replay.
class Replay {
 public:
  Replay(std::shared_ptr<const Source> log, const Master& master, const Settings& settings)
      : log_(std::move(log)),
        master_(master),
        settings_(settings),
        summary_(Summarize(log_, master.stop())),
        findings_(summary_.findings),
        mismatches_(settings.tolerance),
        timings_(summary_) {
    // A path that cannot be written should fail before the work, not after it.
    if (settings.bench_path) bench_file_.emplace(*settings.bench_path);
    if (settings.profile_path) profile_.emplace(*settings.profile_path);
  }

  Report Run() {
    Table device_differences = CompareDevices(summary_, master_.ListDevices(), findings_);
    const auto began = std::chrono::steady_clock::now();
    const PassCounts counts = RunPass(true);
    for (std::int64_t pass = 1; pass < settings_.passes; ++pass) RunPass(false);
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - began;

    ReportCounts(counts, summary_, findings_);
    if (later_endings_ > 0) {
      findings_.Warn(FindingCode::kRepeatDiffers,
                     fmt::format("In later passes, {} did not end as recorded, and went untimed. "
                                 "The master keeps variables and queues between sessions.",
                                 Counted(later_endings_, "call")));
    }
    WriteFiles();
    Report report{.tables = {mismatches_.ToTable(findings_), timings_.ToTable(),
                             std::move(device_differences), Totals(counts, elapsed)}};
    // What a cut log has lost might have differed.
    if (counts.unreplayable > 0 || counts.replayed == 0 ||
        findings_.Has(FindingCode::kTruncatedLog)) {
      report.outcome = Outcome::kCannotTell;
    }
    if (mismatches_.size() > 0) report.outcome = Outcome::kFailed;
    report.findings = findings_.list();
    return report;
  }

 private:
  PassCounts RunPass(bool first) {
    const auto observe = [&](const Call& call, const Answer& answer, bool timed) {
      // Variables outlive sessions, so only the first pass starts where the recording did.
      if (first) mismatches_.Check(call, answer);
      if (!first && !SameEnding(call, answer)) ++later_endings_;
      if (call.signature == nullptr || call.failed() || answer.code != 0) return;
      if (timed) timings_.Add(*call.signature, answer.duration_us);
      if (profile_) profile_->AddStep(call.signature->name, TraceOf(answer), findings_);
    };
    try {
      const PassCounts counts = Replayer(log_, master_, settings_, findings_, observe).Run();
      timings_.EndPass();
      return counts;
    } catch (const Cancelled&) {
      throw;
    } catch (const Error& error) {
      if (mismatches_.size() == 0) throw;
      throw Error(fmt::format("{} (before that, results differed from call {} on)", error.what(),
                              mismatches_.first_index()));
    }
  }

  void WriteFiles() {
    if (bench_file_) {
      bench_file_->Write(timings_.entries().SerializeAsString());
      bench_file_->Commit();
      if (timings_.entries().entry().empty()) {
        findings_.Warn(FindingCode::kNoTimedSteps,
                       "No step succeeded, so the benchmark file is empty.");
      }
    }
    if (!profile_) return;
    if (profile_->steps() == 0) {
      findings_.Fail(FindingCode::kNoTracedSteps,
                     "No step gave a trace, so no profile was written.");
      return;
    }
    profile_->Finish();
    findings_.Info(FindingCode::kTracedTimes, "The replayed times include the cost of tracing.");
  }

  Table Totals(const PassCounts& counts, std::chrono::duration<double> elapsed) const {
    Table table("totals",
                {column::Text("target"), column::Integer("records"),
                 column::Integer("calls_replayed"), column::Integer("calls_skipped"),
                 column::Integer("tensors_compared"), column::Integer("mismatches"),
                 column::Integer("passes"), column::Integer("elapsed_us", Unit::kMicroseconds)});
    table.AddRow(
        {master_.address(), summary_.records, counts.replayed,
         counts.resets_skipped + counts.file_writes_skipped + counts.moot + counts.unreplayable,
         mismatches_.tensors_compared(), mismatches_.size(), settings_.passes,
         std::chrono::round<std::chrono::microseconds>(elapsed).count()});
    return table;
  }

  std::shared_ptr<const Source> log_;
  const Master& master_;
  const Settings& settings_;
  LogSummary summary_;
  Findings findings_;
  Mismatches mismatches_;
  Timings timings_;
  std::size_t later_endings_ = 0;
  std::optional<OutputFile> bench_file_;
  std::optional<StepProfile> profile_;
};

}  // namespace

Report RunLog(const Input& input, Channel& channel, const Settings& settings,
              const std::stop_token& stop) {
  const Master master(channel, settings.target, settings.timeout, stop);
  return Replay(OpenLog(input, stop), master, settings).Run();
}

}  // namespace xplainer::replay
