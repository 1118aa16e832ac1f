#include "commands/bench/bench_commands.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <set>

#include "base/parallel.h"
#include "base/strings.h"
#include "bench/compare.h"
#include "bench/history.h"
#include "bench/runner.h"
#include "bench/show.h"
#include "bench/trend.h"
#include "commands/bench/bench_views.h"
#include "commands/gate_options.h"

namespace xplainer::bench {
namespace {

constexpr std::string_view kSecondCommand = "--versus";

std::vector<Option> WithSelectionOptions(std::vector<Option> options) {
  options.insert(options.end(), {{.name = "match",
                                  .type = OptionType::kPattern,
                                  .help = "Only the benchmarks whose names match"},
                                 {.name = "higher-is-better",
                                  .type = OptionType::kList,
                                  .help = "A metric, such as accuracy, that should not fall"},
                                 {.name = "lower-is-better",
                                  .type = OptionType::kList,
                                  .help = "A metric, such as loss, that should not rise"}});
  return options;
}

Selection SelectionOf(const Request& request) {
  Selection selection{.names = request.Regex("match")};
  // A name that ends in "?" is one that not all results need have.
  const auto plain = [&](std::string name) {
    if (name.ends_with('?')) {
      name.pop_back();
      selection.from_settings.insert(name);
    }
    return name;
  };
  for (const std::string& name : request.List("higher-is-better")) {
    selection.directions[plain(name)] = stats::Direction::kHigherIsBetter;
  }
  for (const std::string& name : request.List("lower-is-better")) {
    const auto [given, added] =
        selection.directions.emplace(plain(name), stats::Direction::kLowerIsBetter);
    if (given->second != stats::Direction::kLowerIsBetter) {
      throw UsageError(fmt::format("{} cannot be better both higher and lower; choose one", name));
    }
  }
  return selection;
}

void RefuseWholeHistory(const Input& input, const Suite& suite) {
  std::set<std::string_view> commits;
  for (const Origin& origin : suite.origins()) {
    if (SequenceOf(origin.file)) commits.insert(origin.commit);
  }
  if (commits.size() < 2) return;
  throw UsageError(fmt::format(
      "{}: this is a history of {} commits; give it as the base, and pick one with --base-commit",
      input.path, commits.size()));
}

Report CompareCommand(const Request& request) {
  const stats::Policy policy = PolicyOf(request);
  const Selection selection = SelectionOf(request);
  const std::vector<Input>& inputs = request.inputs();
  if (inputs[0].path == "-" && inputs[1].path == "-" && !inputs[0].bytes) {
    throw UsageError("only one side can come from standard input; give the other as a file");
  }
  const std::optional<std::string> commit = request.Text("base-commit");
  std::array<Suite, 2> suites = {Suite(selection), Suite(selection)};
  std::array<Findings, 2> findings;
  ParallelFor(2, [&](std::size_t side) {
    if (side == 0 && commit) return;
    ReadResults(inputs[side], suites[side], findings[side], request.stop());
    RefuseWholeHistory(inputs[side], suites[side]);
  });
  const auto is_filed = [](const Origin& origin) { return SequenceOf(origin.file).has_value(); };
  const bool itself =
      commit ? !ReadCommit(inputs[0], *commit, suites[1], suites[0], findings[0], request.stop())
             : std::ranges::any_of(suites[0].origins(), is_filed) &&
                   HoldsResultsOf(suites[0], suites[1]);
  if (itself) {
    findings[0].Fail(FindingCode::kSameResults,
                     "the base holds the candidate's own results; compare with an earlier commit");
  }
  findings[0].Add(findings[1].list());
  return Compare(suites[0], suites[1], policy, findings[0]);
}

// Either programs with their arguments, or whole command lines for the shell.
std::vector<std::vector<std::string>> CommandsOf(const Request& request) {
  std::vector<std::vector<std::string>> commands(1);
  for (const Input& word : request.inputs()) {
    if (word.path == kSecondCommand) {
      commands.emplace_back();
    } else {
      commands.back().push_back(word.path);
    }
  }
  const auto is_line = [](const std::vector<std::string>& words) {
    std::error_code missing;
    return !words.empty() && words[0].find_first_of(" \t\n;|&<>$") != std::string::npos &&
           !std::filesystem::exists(words[0], missing);
  };
  if (commands.size() == 1 && is_line(commands[0])) {
    const std::vector<std::string> lines = std::move(commands[0]);
    commands.clear();
    for (const std::string& line : lines) commands.push_back({line});
  }
  for (std::vector<std::string>& words : commands) {
    if (words.empty() || commands.size() > 2) {
      throw UsageError("give one command after --, or two with --versus between them");
    }
    if (words.size() == 1 && is_line(words)) words = {"/bin/sh", "-c", words[0]};
  }
  return commands;
}

std::size_t RunCount(const Request& request, std::string_view option, std::int64_t least) {
  constexpr std::int64_t kMostRuns = 10'000;
  const std::int64_t count = *request.Integer(option);
  if (count < least || count > kMostRuns) {
    throw UsageError(fmt::format("--{} takes {} to {}, not {}", option, least, kMostRuns, count));
  }
  return static_cast<std::size_t>(count);
}

Report RunCommand(const Request& request) {
  const stats::Policy policy = PolicyOf(request);
  const RunPlan plan{.commands = CommandsOf(request),
                     .name = *request.Text("name"),
                     .repeats = RunCount(request, "repeats", 1),
                     .warmups = RunCount(request, "warmup", 0),
                     .save_folder = request.Text("save")};
  if (policy.gate && plan.commands.size() == 1) {
    throw UsageError("--fail-above needs two commands to compare; put --versus between them");
  }
  return RunBenchmarks(plan, SelectionOf(request), policy, request.stop());
}

Report AddCommand(const Request& request) {
  const std::vector<Input>& inputs = request.inputs();
  return AddToHistory(inputs[0].path, {inputs.begin() + 1, inputs.end()},
                      {*request.Text("commit"), request.Text("machine")}, request.stop());
}

}  // namespace
}  // namespace xplainer::bench

namespace xplainer {

void AddBenchCommands(std::vector<Command>& commands) {
  using bench::SelectionOf;
  using bench::WithSelectionOptions;
  commands.push_back({
      .name = "bench show",
      .summary = "List benchmark results",
      .example = "results/",
      .arguments = {.help = "Files or folders of results"},
      .options = WithSelectionOptions({{.name = "env",
                                        .type = OptionType::kFlag,
                                        .help = "Show the environment variables in the files",
                                        .in_viewer = false}}),
      .run =
          [](const Request& request) {
            return bench::ShowResults(request.inputs(), SelectionOf(request), request.Flag("env"),
                                      request.stop());
          },
      .show = bench::ViewResults,
      .record = Record::kResults,
      .tables = {"benchmarks", "extras", "context"},
  });
  commands.push_back({
      .name = "bench compare",
      .summary = "Tell a regression from noise",
      .example = "base/ candidate/ --fail-above 3%",
      .arguments = {.help = "The base's results, then the candidate's", .least = 2, .most = 2},
      .options = WithGateOptions(
          WithSelectionOptions({{.name = "base-commit",
                                 .help = "The base is a history: use this commit, or `latest`"}})),
      .run = bench::CompareCommand,
      .show = bench::ViewResults,
      .record = Record::kComparison,
      .tables = {"comparison", "suite", "unmatched", "wild_repeats"},
  });
  commands.push_back({
      .name = "bench run",
      .summary = "Repeat a command, or two in turns, and collect the results",
      .example = "--repeats 10 -- python old.py --versus python new.py",
      .arguments = {.name = "COMMAND",
                    .help = "After --, a command, or two around --versus",
                    .first_input = Arguments::kAny},
      .options = WithGateOptions(WithSelectionOptions({
          {.name = "repeats",
           .type = OptionType::kInteger,
           .help = "Runs of each command",
           .fallback = "10",
           .letter = 'n'},
          {.name = "warmup",
           .type = OptionType::kInteger,
           .help = "Runs before those, which do not count",
           .fallback = "0"},
          {.name = "name",
           .help = "The benchmark's name, if the command reports none",
           .fallback = "command"},
          {.name = "save", .help = "A new folder to keep each run's results in"},
      })),
      .run = bench::RunCommand,
      .show = bench::ViewResults,
      .tables = {"benchmarks"},
      .optional_tables = {"comparison", "suite", "unmatched", "wild_repeats"},
  });
  commands.push_back({
      .name = "bench add",
      .summary = "File results, or a profile's step time, in a history",
      .example = "history/ results/ --commit $(git rev-parse HEAD)",
      .arguments = {.help = "The history's folder, then results or profiles",
                    .least = 2,
                    .first_input = 1},
      .options = {{.name = "commit", .help = "The commit that was measured", .required = true},
                  {.name = "machine", .help = "The machine's name, in place of its host name"}},
      .run = bench::AddCommand,
      .tables = {"added"},
  });
  commands.push_back({
      .name = "bench history",
      .summary = "Find the commits at which results changed",
      .example = "history/",
      .arguments = {.name = "HISTORY", .help = "A folder that `bench add` filled", .most = 1},
      .options = WithSelectionOptions({{.name = "min-change",
                                        .type = OptionType::kFraction,
                                        .help = "Look only for changes larger than this",
                                        .fallback = "2%"}}),
      .run =
          [](const Request& request) {
            return bench::FindChanges(request.inputs()[0], SelectionOf(request),
                                      *request.Fraction("min-change"), request.stop());
          },
      .show = bench::ViewHistory,
      .record = Record::kHistory,
      .tables = {"changes", "series", "commits"},
  });
}

}  // namespace xplainer
