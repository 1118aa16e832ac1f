#include "cli/run_command.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdio>
#include <filesystem>
#include <string>
#include <string_view>
#include <utility>

#include "base/findings.h"
#include "base/strings.h"
#include "base/unicode.h"
#include "base/urls.h"
#include "cli/interrupt.h"
#include "commands/gate_options.h"
#include "commands/present.h"
#include "commands/registry.h"
#include "diff/totals_gate.h"
#include "run/on_demand.h"
#include "run/run_folder.h"
#include "run/script.h"
#include "xplainer/error.h"

namespace xplainer {
namespace {

constexpr std::string_view kRunCommand = "run";
constexpr std::string_view kCaptureCommand = "capture";
constexpr const char* kDefaultLogFolder = "xplainer-logs";
constexpr std::int64_t kRepeatsOfVersus = 3;
// The options of `diff` that `run --versus` takes too.
constexpr std::array<std::string_view, 4> kGateOptions = {"fail-above", "fail-on", "strict",
                                                          "threshold"};

using Words = std::vector<std::string>;

struct RunPlan {
  std::vector<Words> commands;  // One, or the base and the candidate.
  run::Window window;
  std::int64_t repeats = 1;
  std::filesystem::path folder;
  Options gate;

  bool several() const { return commands.size() > 1 || repeats > 1; }
};

bool IsGateOption(std::string_view name) {
  return std::ranges::find(kGateOptions, name) != kGateOptions.end();
}

void Tell(std::string_view message) {
  std::fputs(fmt::format("xplainer: {}\n", Printable(message)).c_str(), stderr);
}

// 0 if it was not given.
std::int64_t PositiveCount(const Request& request, std::string_view option) {
  const std::optional<std::int64_t> count = request.Integer(option);
  if (count && *count < 1) {
    throw UsageError(fmt::format("--{} takes 1 or more, not {}", option, *count));
  }
  return count.value_or(0);
}

// 0 if it was not given.
std::int64_t MemoryBytes(const Request& request) {
  constexpr double kLeastGb = 0.01;
  constexpr double kMostGb = 1e6;
  const std::optional<double> gb = request.Real("max-memory-gb");
  if (gb && (*gb < kLeastGb || *gb > kMostGb)) {
    throw UsageError(
        fmt::format("--max-memory-gb takes {} to {:.0f}, not {}", kLeastGb, kMostGb, *gb));
  }
  return static_cast<std::int64_t>(gb.value_or(0) * 1e9);
}

Words InShell(const std::string& line) { return {"/bin/sh", "-c", line}; }

std::vector<Words> CommandsToRun(const Request& request) {
  Words words(request.inputs().size());
  std::ranges::transform(request.inputs(), words.begin(), &Input::path);
  std::error_code missing;
  const bool is_line = words.size() == 1 && words[0].find(' ') != std::string::npos &&
                       !std::filesystem::exists(words[0], missing);
  std::vector<Words> commands = {is_line ? InShell(words[0]) : words};
  if (const std::optional<std::string> other = request.Text("versus")) {
    if (Trim(*other).empty()) throw UsageError("--versus takes the other command, in quotes");
    commands.push_back(InShell(*other));
  }
  return commands;
}

std::filesystem::path FolderOfRuns(const Request& request, bool several) {
  const std::optional<std::string> given = request.Text("output");
  if (!given) return several ? run::NewStampedPath(kDefaultLogFolder) : kDefaultLogFolder;
  if (given->empty() || *given == "-" || IsUrl(*given)) {
    throw UsageError(fmt::format("-o takes a folder on this machine, not '{}'", *given));
  }
  std::error_code missing;
  if (several && !std::filesystem::is_empty(*given, missing) && !missing) {
    throw UsageError(fmt::format(
        "{}: it is not empty, and older runs would mix with these; give -o a new folder", *given));
  }
  return *given;
}

// 0 if it was not given.
std::int64_t PositivePs(const Request& request, const Options& given, const std::string& option) {
  if (!given.contains(option)) return 0;
  const std::int64_t ps = request.DurationPs(option).value_or(0);
  if (ps <= 0) throw UsageError(fmt::format("--{} takes a time above 0", option));
  return ps;
}

void RefuseBeside(std::string_view option, std::initializer_list<const char*> others,
                  const Options& given) {
  for (const char* other : others) {
    if (given.contains(other))
      throw UsageError(fmt::format("--{} cannot be given with --{}", other, option));
  }
}

RunPlan PlanOf(const Request& request, const Options& given) {
  RunPlan plan{
      .commands = CommandsToRun(request),
      .window = {PositiveCount(request, "skip"), PositiveCount(request, "steps"),
                 PositivePs(request, given, "duration"), MemoryBytes(request), request.Flag("stop"),
                 request.Flag("on-demand"), PositivePs(request, given, "after")}};
  if (plan.window.on_demand)
    RefuseBeside("on-demand", {"skip", "after", "stop", "versus", "repeats"}, given);
  const bool versus = plan.commands.size() > 1;
  plan.repeats = PositiveCount(request, "repeats");
  if (plan.repeats == 0) plan.repeats = versus ? kRepeatsOfVersus : 1;
  for (const auto& [name, value] : given) {
    if (!IsGateOption(name)) continue;
    if (!versus) {
      throw UsageError(
          fmt::format("--{} needs two commands to compare; give the other with --versus", name));
    }
    plan.gate.emplace(name, value);
  }
  PolicyOf(request);  // A bad threshold is refused before the scripts run, not after.
  diff::ParseAllowances(request.List("fail-on"));
  plan.folder = FolderOfRuns(request, plan.several());
  return plan;
}

Outcome ShowAnswer(std::string_view name, std::vector<Input> inputs, const Options& options,
                   const Findings& own, const Presentation& presentation) {
  const Command& command = FindCommand(name);
  Report report = Execute(command, Request(command, std::move(inputs), options));
  report.findings.insert(report.findings.end(), own.list().begin(), own.list().end());
  const Outcome outcome = report.outcome;
  OutputFile out("-");
  Present(command, presentation, std::move(report), out);
  return outcome;
}

void ShowCaptured(const run::Captured& captured, const Presentation& presentation) {
  Findings findings;
  findings.Add(captured.findings);
  // A summary would take whatever repeats inside the step for the steps.
  ShowAnswer(captured.has_steps ? "summary" : "ops", {{captured.folder}}, {}, findings,
             presentation);
}

int CaptureOnDemand(const Request& request, const Options& given,
                    const Presentation& presentation) {
  if (!request.inputs().empty()) throw UsageError("give either --pid or HOST:PORT, not both");
  RefuseBeside("pid", {"python"}, given);
  run::Demand demand{.pid = PositiveCount(request, "pid"),
                     .window = {.steps = PositiveCount(request, "steps"),
                                .duration_ps = PositivePs(request, given, "duration")},
                     .timeout_ps = *request.DurationPs("timeout")};
  PositivePs(request, given, "timeout");
  if (request.Text("output")) demand.log_folder = FolderOfRuns(request, false);
  const run::Captured captured = AskForCapture(demand, StopOnInterrupt(true));
  if (!captured.why_nothing.empty())
    throw InputError("nothing was captured: " + captured.why_nothing);
  Tell(fmt::format("the profile is in {}", captured.folder.string()));
  ShowCaptured(captured, presentation);
  return 0;
}

int RunAlone(const RunPlan& plan, const Presentation& presentation) {
  if (plan.window.on_demand)
    Tell(fmt::format("to capture it: xplainer capture --pid {}", getpid()));
  const run::ScriptRun done = run::RunScript(plan.commands.front(), plan.window, plan.folder);
  // The status is the script's, whatever becomes of the summary or of its reader.
  std::signal(SIGPIPE, SIG_IGN);
  if (done.ending.status != 0) Tell("the script " + done.ending.InWords());
  if (!done.why_nothing.empty()) Tell("nothing was captured: " + done.why_nothing);
  if (!done.why_nothing.empty() || plan.window.on_demand) return run::EndAlike(done.ending);
  Tell(fmt::format("the profile is in {}", plan.folder.string()));
  try {
    ShowCaptured(done, presentation);
  } catch (const std::exception& error) {
    Tell(error.what());
  }
  return run::EndAlike(done.ending);
}

int RunInTurns(const RunPlan& plan, const Presentation& presentation) {
  constexpr std::array<const char*, 2> kSides = {"base", "candidate"};
  const bool versus = plan.commands.size() > 1;
  Options options = plan.gate;
  Findings findings;
  std::filesystem::path last;
  for (std::int64_t round = 0; round < plan.repeats; ++round) {
    for (std::size_t turn = 0; turn < plan.commands.size(); ++turn) {
      // The order AB BA shares out a steady drift, and any edge in going second.
      const std::size_t side = (static_cast<std::size_t>(round) + turn) % plan.commands.size();
      const std::string name =
          fmt::format("{}run {}", versus ? fmt::format("{} ", kSides[side]) : "", round + 1);
      Tell(fmt::format("{} of {}", name, plan.repeats));
      const run::ScriptRun done = run::RunScript(
          plan.commands[side], plan.window,
          (versus ? plan.folder / kSides[side] : plan.folder) / std::to_string(round + 1));
      if (done.ending.status != 0 || done.ending.interrupted) {
        Tell(fmt::format("{} {}, so no more are made", name,
                         done.ending.status != 0 ? done.ending.InWords() : "was interrupted"));
        return done.ending.status != 0 ? run::EndAlike(done.ending)
                                       : static_cast<int>(Outcome::kCannotTell);
      }
      if (!done.why_nothing.empty()) {
        throw InputError(fmt::format("nothing was captured of {}: {}", name, done.why_nothing));
      }
      if (!done.has_steps) {
        throw InputError(fmt::format(
            "one step of {} is more than a capture may hold; raise --max-memory-gb", name));
      }
      findings.Add(done.findings);
      options.emplace(kSides[side], done.folder);
      last = done.folder;
    }
  }
  Tell(fmt::format("the profiles are in {}{}", plan.folder.string(),
                   versus ? "" : "; this is the last one's summary"));
  if (versus) return static_cast<int>(ShowAnswer("diff", {}, options, findings, presentation));
  ShowAnswer("summary", {{last}}, {}, findings, presentation);
  return 0;
}

}  // namespace

void AddRunCommand(std::vector<Command>& commands) {
  Command command{
      .name = std::string(kRunCommand),
      .summary = "Profile a JAX, PyTorch or TensorFlow script as it is, and print the summary",
      .example = "-- python train.py --batch 64",
      .arguments = {.name = "COMMAND",
                    .help = "After --, the command that runs the script",
                    .first_input = Arguments::kAny},
      .options = {
          {.name = "output",
           .help = fmt::format("The folder for the profiles (default: {})", kDefaultLogFolder),
           .letter = 'o'},
          {"skip", OptionType::kInteger,
           "Steps before the capture (default: 32, or 2 in a shorter script)"},
          {"after", OptionType::kDuration, "Capture once this time has passed since the launch"},
          {"on-demand", OptionType::kFlag, "Capture only when `xplainer capture --pid` asks"},
          {"steps", OptionType::kInteger, "Steps to capture (default: 10)"},
          {"duration", OptionType::kDuration, "Capture whole steps for this long"},
          {"max-memory-gb", OptionType::kReal,
           "The memory that a capture may add to each process (default: 1 for every 10 steps)"},
          {"stop", OptionType::kFlag, "End the script once the capture is saved"},
          {"versus", OptionType::kText,
           "The candidate's command, in quotes: run the two in turns, and print the diff"},
          {.name = "repeats",
           .type = OptionType::kInteger,
           .help = "Runs of each command (default: 1, or 3 with --versus)",
           .letter = 'n'},
      }};
  for (const Option& option : FindCommand("diff").options) {
    if (IsGateOption(option.name)) command.options.push_back(option);
  }
  commands.insert(commands.begin(), std::move(command));
}

std::optional<int> AnswerRun(const Invocation& invocation) {
  const Command& command = *invocation.command;
  const bool asks = command.name == kCaptureCommand && invocation.options.contains("pid");
  if (command.name != kRunCommand && !asks) return std::nullopt;
  Options options = invocation.options;
  const Presentation presentation = TakePresentation(command, options);
  const Request request(command, invocation.inputs, options);
  if (asks) return CaptureOnDemand(request, options, presentation);
  const RunPlan plan = PlanOf(request, options);
  return plan.several() ? RunInTurns(plan, presentation) : RunAlone(plan, presentation);
}

}  // namespace xplainer
