#include "bench/runner.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <ctime>
#include <filesystem>

#include "base/file.h"
#include "base/parallel.h"
#include "base/scratch_folder.h"
#include "base/strings.h"
#include "bench/compare.h"
#include "bench/private_data.h"
#include "bench/show.h"
#include "xplainer/test_log.pb.h"

namespace xplainer::bench {
namespace {

constexpr std::string_view kPrefixVariable = "TEST_REPORT_FILE_PREFIX=";

struct Exit {
  double seconds = 0;
  std::string failure;  // Empty after a success.
};

std::vector<char*> Pointers(std::vector<std::string>& strings) {
  std::vector<char*> pointers(strings.size() + 1, nullptr);
  std::ranges::transform(strings, pointers.begin(), [](std::string& text) { return text.data(); });
  return pointers;
}

std::string LastLine(const File& log) {
  constexpr off_t kMostBytes = 300;
  const off_t size = std::max<off_t>(0, lseek(log.descriptor(), 0, SEEK_END));
  std::string tail(static_cast<std::size_t>(std::min(size, kMostBytes)), '\0');
  log.ReadAt(static_cast<std::uint64_t>(size) - tail.size(), tail.data(), tail.size());
  return std::string(Split(Trim(tail), '\n').back());
}

Exit RunProcess(std::vector<std::string> arguments, const std::string& report_prefix,
                const std::stop_token& stop) {
  std::vector<std::string> variables = {std::string(kPrefixVariable) + report_prefix};
  for (char** variable = environ; *variable != nullptr; ++variable) {
    if (!std::string_view(*variable).starts_with(kPrefixVariable))
      variables.emplace_back(*variable);
  }
  const File log = File::Temporary();
  posix_spawn_file_actions_t streams;
  posix_spawn_file_actions_init(&streams);
  posix_spawn_file_actions_addopen(&streams, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&streams, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
  posix_spawn_file_actions_adddup2(&streams, log.descriptor(), STDERR_FILENO);
  const std::vector<char*> argv = Pointers(arguments);
  const std::vector<char*> envp = Pointers(variables);

  pid_t child = 0;
  const auto began = std::chrono::steady_clock::now();
  const int error = posix_spawnp(&child, argv[0], &streams, nullptr, argv.data(), envp.data());
  posix_spawn_file_actions_destroy(&streams);
  if (error != 0) {
    throw UsageError(fmt::format("{}: cannot run it: {}; check the command", arguments[0],
                                 std::generic_category().message(error)));
  }
  siginfo_t end{};
  {
    // The child is not reaped here, so its id cannot pass to another process while this may fire.
    const std::stop_callback on_stop(stop, [child] { kill(child, SIGTERM); });
    while (waitid(P_PID, static_cast<id_t>(child), &end, WEXITED | WNOWAIT) != 0 &&
           errno == EINTR) {
    }
  }
  const std::chrono::duration<double> took = std::chrono::steady_clock::now() - began;
  waitpid(child, nullptr, 0);
  CheckStop(stop);
  if (end.si_code == CLD_EXITED && end.si_status == 0) return {took.count()};
  const std::string said = LastLine(log);
  return {took.count(),
          fmt::format("{} {}{}{}", end.si_code == CLD_EXITED ? "exit status" : "signal",
                      end.si_status, said.empty() ? "" : ": ", said)};
}

pb::TestResults RunOnce(const std::vector<std::string>& command, const std::string& name,
                        Findings& findings, const std::stop_token& stop) {
  pb::TestResults run;
  run.set_start_time(std::time(nullptr));
  const ScratchFolder reports;
  // A report's name follows the prefix, and must not be taken for a hidden file's.
  const Exit exit = RunProcess(command, reports.path() + "/report.", stop);
  run.set_run_time(exit.seconds);
  DescribeThisMachine(run);
  if (exit.failure.empty() && !std::filesystem::is_empty(reports.path())) {
    WholeResults sink(
        [&](const std::string&, pb::TestResults& results) { run.MergeFrom(results); });
    ReadResults({reports.path()}, sink, findings, stop);
    return run;
  }
  pb::BenchmarkEntry& entry = *run.mutable_entries()->add_entry();
  SetName(entry, name);
  if (exit.failure.empty()) {
    entry.set_iters(1);
    entry.set_wall_time(exit.seconds);
  } else {
    AddText(entry, kFailureKey, exit.failure);
  }
  return run;
}

std::vector<std::string> MakeSaveFolders(const RunPlan& plan) {
  if (!plan.save_folder) return {};
  std::vector<std::string> folders = {*plan.save_folder};
  if (plan.commands.size() == 2) folders = {folders[0] + "/base", folders[0] + "/candidate"};
  for (const std::string& folder : folders) {
    std::error_code error;
    std::filesystem::create_directories(folder, error);
    if (error || !std::filesystem::is_empty(folder, error)) {
      throw UsageError(fmt::format("{}: {}; give --save a new folder", folder,
                                   error ? error.message() : "it is not empty"));
    }
  }
  return folders;
}

// A misspelt name is refused after one run, and not after all of them.
void CheckDirectionsEarly(pb::TestResults run, const Selection& selection) {
  Suite suite(selection);
  Findings unheard;
  Feed("", run, suite);
  suite.Finish("", unheard);
  Suite::CheckDirections({&suite}, unheard);
}

void ShowProgress(std::string_view text) {
  if (isatty(STDERR_FILENO) != 0) fmt::print(stderr, "\r\x1b[K{}", text);
}

}  // namespace

Report RunBenchmarks(const RunPlan& plan, const Selection& selection, const stats::Policy& policy,
                     const std::stop_token& stop) {
  const std::vector<std::string> folders = MakeSaveFolders(plan);
  const std::size_t sides = plan.commands.size();
  Findings findings;
  std::array<Suite, 2> suites = {Suite(selection), Suite(selection)};
  const std::size_t rounds = plan.warmups + plan.repeats;
  for (std::size_t round = 0; round < rounds; ++round) {
    ShowProgress(fmt::format("round {} of {}", round + 1, rounds));
    for (std::size_t turn = 0; turn < sides; ++turn) {
      // The order AB BA shares out a steady drift, and any edge in going second.
      const std::size_t side = (round + turn) % sides;
      pb::TestResults run = RunOnce(plan.commands[side], plan.name, findings, stop);
      if (round == 0 && turn == 0) CheckDirectionsEarly(run, selection);
      if (round < plan.warmups) continue;
      const std::string file = fmt::format("run{:05}.pb", round + 1 - plan.warmups);
      if (!folders.empty()) {
        pb::TestResults saved = run;
        DropPrivateData(saved, findings);
        SaveResults({{fmt::format("{}/{}", folders[side], file), &saved}}, findings);
      }
      Feed(file, run, suites[side]);
    }
  }
  ShowProgress("");

  Report report;
  if (sides == 2) {
    report = Compare(suites[0], suites[1], policy, findings);
  } else {
    suites[0].Finish("", findings);
    report = {{BenchmarksTable(suites[0])}, findings.list()};
  }
  if (report.outcome == Outcome::kFine && findings.Has(FindingCode::kFailedResult)) {
    report.outcome = Outcome::kFailed;
  }
  return report;
}

}  // namespace xplainer::bench
