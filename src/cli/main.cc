#include <unistd.h>

#include <cstdio>
#include <exception>
#include <string>
#include <utility>
#include <vector>

#include "base/file.h"
#include "base/unicode.h"
#include "base/urls.h"
#include "cli/arguments.h"
#include "cli/completion.h"
#include "cli/help_command.h"
#include "cli/interrupt.h"
#include "cli/progress.h"
#include "cli/python.h"
#include "cli/run_command.h"
#include "cli/settings.h"
#include "commands/outputs.h"
#include "commands/present.h"
#include "commands/profile/python_commands.h"
#include "commands/registry.h"
#include "rpc/rpc_commands.h"
#include "serve/serve_commands.h"
#include "xplainer/error.h"

namespace xplainer {
namespace {

constexpr int kUnusable = 2;

// The report must not mix with a file that the command itself writes to standard output.
OutputFile OpenReportFile(const Options& options, const Presentation& presentation) {
  const auto own = options.find("output");
  if (own != options.end() && DescriptorNamed(own->second) == STDOUT_FILENO) {
    return OutputFile(File(dup(STDERR_FILENO), "standard error"));
  }
  return OutputFile(presentation.output);
}

int RunCommand(const Invocation& given) {
  const Command& command = *given.command;
  Options own = given.options;
  const Presentation presentation = TakePresentation(command, own);
  const Request checked(command, given.inputs, own);
  // What can be refused now is, before any download or work. Execute and Python claim the files
  // again.
  ClaimOutputs(command, checked, presentation.output);
  if (command.needs_python && command.needs_python(checked)) HandToPython(given);

  const std::stop_token stop = StopOnInterrupt(command.finishes_on_stop);
  const auto claim = ClaimResultFile(presentation.output, checked.Flag("force"));
  OutputFile out = OpenReportFile(own, presentation);
  Invocation local = given;
  const Downloads downloads(local, stop);
  TakePresentation(command, local.options);
  Report report = downloads.copies().Named([&] {
    const Progress progress(command);
    Request request(command, local.inputs, local.options, stop);
    request.ShowOnly(presentation.RowsShown());
    return Execute(command, request);
  });
  const Outcome outcome = report.outcome;
  Present(command, presentation, std::move(report), out);
  return static_cast<int>(outcome);
}

int Main(std::vector<std::string> arguments) {
  std::vector<Command> commands = CoreCommands();
  AddPythonCommands(commands);
  AddServeCommands(commands);
  AddRpcCommands(commands);
  AddRunCommand(commands);
  AddHelpCommand(commands);
  AddCompletionCommand(commands);
  if (AnswerCompletion(commands, arguments)) return 0;
  std::optional<Invocation> invocation = ParseArguments(commands, std::move(arguments));
  if (!invocation) return 0;
  ApplySettings(*invocation);
  const std::optional<int> status_of_script = AnswerRun(*invocation);
  return status_of_script ? *status_of_script : RunCommand(*invocation);
}

}  // namespace
}  // namespace xplainer

int main(int argc, char** argv) {
  try {
    return xplainer::Main({argv + 1, argv + argc});
  } catch (const xplainer::Cancelled&) {
    xplainer::ExitInterrupted();
  } catch (const std::bad_alloc&) {
    std::fputs("xplainer: out of memory\n", stderr);
  } catch (const std::exception& error) {
    const std::string said = xplainer::Printable(xplainer::WithoutUrlSecrets(error.what()));
    std::fprintf(stderr, "xplainer: %s\n", said.c_str());
  }
  return xplainer::kUnusable;
}
