#include "cli/arguments.h"

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <filesystem>
#include <map>
#include <string_view>

#include "base/strings.h"
#include "commands/present.h"
#include "xplainer/error.h"

namespace xplainer {
namespace {

std::string_view FirstWord(const Command& command) { return Split(command.name, ' ').front(); }

std::string Placeholder(const Option& option) {
  static const std::map<OptionType, std::string> placeholders = {
      {OptionType::kInteger, "N"},     {OptionType::kReal, "NUMBER"},
      {OptionType::kFraction, "N%"},   {OptionType::kDuration, "TIME"},
      {OptionType::kPattern, "REGEX"},
  };
  if (!option.choices.empty()) return CLI::detail::join(option.choices, "|");
  if (option.names_input || WritesFile(option)) return "FILE";
  const auto found = placeholders.find(option.type);
  return found == placeholders.end() ? "TEXT" : found->second;
}

void DeclareOption(CLI::App& app, const Option& option, Options& given) {
  std::string names = "--" + option.name;
  if (option.letter != 0) names = fmt::format("-{},{}", option.letter, names);
  if (option.type == OptionType::kFlag) {
    app.add_flag_callback(
        names, [&given, name = option.name] { given.emplace(name, "true"); }, option.help);
    return;
  }
  const auto keep = [&given, name = option.name](const CLI::results_t& values) {
    for (const std::string& value : values) given.emplace(name, value);
    return true;
  };
  CLI::Option* declared = app.add_option(names, keep, option.help);
  declared->type_name(Placeholder(option))->default_str(option.fallback);
  if (option.type == OptionType::kList) {
    declared->expected(1, CLI::detail::expected_max_vector_size)->take_all();
    declared->allow_extra_args(option.greedy);
  }
}

std::string TablesHelp(const Command& command) {
  if (command.tables.empty()) return "";
  const std::string more =
      command.optional_tables.empty()
          ? ""
          : "\n  Where they apply: " + CLI::detail::join(command.optional_tables, ", ");
  return fmt::format("Tables:\n  {}{}\n\n", CLI::detail::join(command.tables, ", "), more);
}

void DeclareCommand(CLI::App& app, const Command& command, Invocation& invocation) {
  app.footer(fmt::format("{}Example:\n  xplainer {} {}", TablesHelp(command), command.name,
                         command.example));
  app.callback([&] { invocation.command = &command; });
  if (command.arguments.most > 0) {
    const auto keep = [&](const CLI::results_t& paths) {
      for (const std::string& path : paths) invocation.inputs.push_back({path});
      return true;
    };
    app.add_option(command.arguments.name, keep, command.arguments.help)
        ->expected(0, CLI::detail::expected_max_vector_size)
        ->allow_extra_args()
        ->take_all();
  }
  for (const Option& option : command.options) DeclareOption(app, option, invocation.options);
  for (const Option& option : CommonOptions()) DeclareOption(app, option, invocation.options);
  app.option_defaults()->group("Output");
  for (const Option& option : PresentationOptions(command))
    DeclareOption(app, option, invocation.options);
}

// The parent of "topo ring" is a group "topo", which lists its members as its summary.
CLI::App& ParentOf(CLI::App& root, const Command& command,
                   std::map<std::string, CLI::App*>& groups) {
  const std::string group(FirstWord(command));
  if (group == command.name) return root;
  CLI::App*& parent = groups[group];
  if (parent == nullptr) parent = root.add_subcommand(group)->require_subcommand(1);
  const std::string so_far = parent->get_description();
  parent->description((so_far.empty() ? "With a second word: " : so_far + ", ") +
                      command.name.substr(group.size() + 1));
  return *parent;
}

// `xplainer PATH` is `xplainer summary PATH`.
void ImplySummary(const std::vector<Command>& commands, std::vector<std::string>& arguments) {
  const std::string& first = arguments.front();
  if (first == "-h" || first == "--help" || first == "--version" ||
      std::ranges::find(commands, first, FirstWord) != commands.end()) {
    return;
  }
  std::error_code ignored;
  if (first.find_first_of("-./") == std::string::npos && !std::filesystem::exists(first, ignored)) {
    std::vector<std::string> names;
    names.reserve(commands.size());
    for (const Command& command : commands) names.emplace_back(FirstWord(command));
    throw UsageError(fmt::format("'{}' is neither a command nor a file{}; see xplainer --help",
                                 first, Suggestion(first, names)));
  }
  arguments.insert(arguments.begin(), "summary");
}

// Throws UsageError if a word that the chosen command does not know is close to one that it does.
void SuggestWord(CLI::App& root) {
  CLI::App* app = &root;
  std::string name;
  while (!app->get_subcommands().empty()) {
    app = app->get_subcommands().front();
    name += " " + app->get_name();
  }
  std::vector<std::string> known;
  for (const CLI::App* member : app->get_subcommands({})) known.push_back(member->get_name());
  for (const CLI::Option* option : app->get_options()) {
    for (const std::string& spelling : option->get_lnames()) known.push_back("--" + spelling);
  }
  for (const std::string& given : root.remaining(true)) {
    const std::string_view word = Split(given, '=').front();
    const std::string suggestion = Suggestion(word, known);
    if (suggestion.empty()) continue;
    throw UsageError(fmt::format("{} has no {} {}{}; see xplainer{} --help", Trim(name),
                                 word.starts_with('-') ? "option" : "command", word, suggestion,
                                 name));
  }
}

}  // namespace

std::optional<Invocation> ParseArguments(const std::vector<Command>& commands,
                                         std::vector<std::string> arguments) {
  if (arguments.empty() || arguments == std::vector<std::string>{"help"}) arguments = {"--help"};
  ImplySummary(commands, arguments);

  CLI::App root("Says where a JAX, PyTorch or TensorFlow step's time went, and why it changed.",
                "xplainer");
  root.set_version_flag("--version", "xplainer " XPLAINER_VERSION);
  root.footer("`xplainer PATH` is `xplainer summary PATH`. Each command has its own --help.");
  root.require_subcommand(0, 1);
  Invocation invocation;
  std::map<std::string, CLI::App*> groups;
  for (const Command& command : commands) {
    // Declaring every command would cost a millisecond of every start.
    const bool chosen = FirstWord(command) == arguments.front();
    if (!chosen && arguments.front() != "--help" && arguments.front() != "-h") continue;
    const std::string last_word(Split(command.name, ' ').back());
    CLI::App* app = ParentOf(root, command, groups).add_subcommand(last_word, command.summary);
    if (chosen) DeclareCommand(*app, command, invocation);
  }

  // CLI11 would hand what follows "--" to the parent of the command.
  const auto mark = std::find(arguments.begin() + 1, arguments.end(), "--");
  const std::vector<std::string> verbatim(mark == arguments.end() ? mark : mark + 1,
                                          arguments.end());
  arguments.erase(mark, arguments.end());

  const std::string first = arguments.front();
  std::ranges::reverse(arguments);
  try {
    root.parse(arguments);
  } catch (const CLI::Success& request) {
    root.exit(request);
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    SuggestWord(root);
    throw UsageError(fmt::format("{}; see xplainer {} --help", error.what(), first));
  }
  for (const std::string& word : verbatim) invocation.inputs.push_back({word});
  return invocation;
}

}  // namespace xplainer
