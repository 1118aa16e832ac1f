#pragma once

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/scratch_folder.h"
#include "commands/profile/python_commands.h"
#include "commands/registry.h"
#include "serve/routes.h"
#include "serve/serve_commands.h"
#include "table/json.h"
#include "xplainer/error.h"
#include "xplainer/run.h"

// All that can be asked of a profile, for the fuzzer, the search for data races and the large jobs.
namespace xplainer::serve {

inline Input WriteInput(const std::string& path, std::string_view bytes) {
  std::filesystem::remove(path);
  std::ofstream(path, std::ios::binary) << bytes;
  return {path};
}

inline const Command& AnyCommand(std::string_view name) {
  static const std::vector<Command> commands = [] {
    std::vector<Command> all = CoreCommands();
    AddPythonCommands(all);
    AddServeCommands(all);
    return all;
  }();
  return *std::ranges::find(commands, name, &Command::name);
}

struct Question {
  std::string command;
  std::vector<Input> inputs;
  Options options;
};

// Analyses are taken from the list of commands, so a new one is asked too.
inline std::vector<Question> EveryQuestion(const std::vector<Input>& hosts, const Input& other,
                                           const ScratchFolder& scratch) {
  const Options::value_type output("output", scratch.path() + "/output");
  std::vector<Question> questions = {
      {"events", hosts, {{"list", "true"}}},
      {"hlo", hosts, {{"instruction", "fusion"}}},
      {"ops", hosts, {{"step", "1"}}},
      {"diff", {hosts.front(), other}, {}},
      {"diff", {other, hosts.front()}, {{"calls", "."}}},
      {"merge", hosts, {output}},
      {"trim", hosts, {output, {"min-duration", "1ns"}}},
      {"export", hosts, {output, {"as", "folded"}, {"stacks", "events"}}},
  };
  for (const char* format : {"perfetto", "chrome", "pprof", "folded", "pgle"})
    questions.push_back({"export", hosts, {output, {"as", format}}});
  for (const Command& command : CoreCommands()) {
    if (IsAnalysis(command, Record::kProfile) &&
        std::ranges::none_of(command.options, &Option::required))
      questions.push_back({command.name, hosts, {}});
  }
  return questions;
}

// False if the command refuses. Of `shared`, it is given the options that it has.
inline bool Answer(Question question, const Options& shared) {
  const Command& command = AnyCommand(question.command);
  for (const auto& option : shared) {
    if (std::ranges::count(command.options, option.first, &Option::name) > 0)
      question.options.insert(option);
  }
  question.options.emplace("force", "true");
  try {
    WriteJson(Execute(command, Request(command, question.inputs, question.options)),
              [](std::string_view) {});
    return true;
  } catch (const Error&) {
    return false;
  }
}

inline Router Viewing(const std::vector<Input>& inputs) {
  const Request request(AnyCommand("view"), inputs, {{"salvage", "true"}});
  return Router([request] { return std::make_shared<Session>(request, std::vector<Option>()); });
}

inline std::vector<HttpRequest> EveryRoute() {
  return {
      {"GET", "/api/session"},
      {"GET", "/api/layout"},
      {"GET", "/api/frame"},
      {"GET", "/api/frame", {{"from", "1000000"}, {"to", "90000000"}, {"find", "fusion"}}},
      {"GET", "/api/search", {{"find", "e"}}},
      {"GET", "/api/search", {{"find", "e"}, {"row", "0"}, {"index", "0"}, {"backwards", "1"}}},
      {"GET", "/api/pick", {{"row", "0"}}},
      {"GET", "/api/event", {{"row", "0"}, {"index", "0"}}},
      {"GET", "/api/event", {{"row", "2"}, {"index", "1"}}},
      {"GET", "/api/totals"},
      {"GET", "/api/derived"},
      {"GET", "/api/counters"},
      {"GET", "/api/analysis", {{"command", "ops"}}},
      {"GET", "/api/changed"},
      {"GET", "/api/reload"},
  };
}

}  // namespace xplainer::serve
