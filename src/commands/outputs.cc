#include "commands/outputs.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <optional>
#include <utility>

#include "base/file_notes.h"
#include "base/urls.h"
#include "commands/record_kinds.h"
#include "replay/tfrecord.h"
#include "xplainer/error.h"

namespace xplainer {
namespace {

// Why the file at `path` must stay, unless it is `writer`'s own earlier output.
std::optional<std::string> ReasonToKeep(const std::string& path, const std::string& writer,
                                        bool force) {
  if (IsUrl(path)) {
    throw UsageError(
        fmt::format("{}: -o writes only to this machine; give a path", ShownUrl(path)));
  }
  const std::optional<std::string> target = FileToReplace(path);
  if (!target || !VersionOf(*target)) return std::nullopt;
  CheckWritable(path);
  const File file(open(target->c_str(), O_RDONLY | O_CLOEXEC), path);
  replay::CheckNotRecording(file);
  if (force || NoteOn(*target, kWriterNote) == writer) return std::nullopt;
  const std::optional<std::string_view> kind =
      file.descriptor() < 0 ? "a file that cannot be read" : KindOfRecord(file, *target);
  if (!kind) return std::nullopt;
  return fmt::format(
      "{}: this is {}, which would be lost; give the output another name. --force replaces a file "
      "that is not an input",
      path, *kind);
}

// Readers would refuse these too, but some are read late, or by another process.
void CheckNamedInputs(const Command& command, const Request& request) {
  const auto check = [](const std::string& path) {
    OutputClaim::CheckInput(path == "-" ? VersionOf(STDIN_FILENO) : VersionOf(path));
  };
  for (const Input& input : request.inputs()) check(input.path);
  for (const Option& option : command.options) {
    if (!option.names_input) continue;
    for (const std::string& path : request.List(option.name)) check(path);
  }
}

}  // namespace

std::unique_ptr<OutputClaim> ClaimResultFile(const std::string& path, bool force) {
  if (const auto reason = ReasonToKeep(path, "", force)) throw UsageError(*reason);
  return std::make_unique<OutputClaim>(OutputClaim::Terms{path});
}

OutputClaims ClaimOutputs(const Command& command, const Request& request,
                          const std::string& report_path) {
  // Each of these two writes what the other would.
  const std::string writer = command.name == "trim" ? "merge" : command.name;
  OutputClaims claims;
  std::optional<std::string> refusal;
  const auto claim = [&](OutputClaim::Terms terms, bool may_repeat_itself) {
    terms.refusal = ReasonToKeep(terms.path, terms.writer, request.Flag("force"));
    if (!may_repeat_itself && !refusal) refusal = terms.refusal;
    claims.push_back(std::make_unique<OutputClaim>(std::move(terms)));
  };
  if (report_path != "-") claim({report_path}, false);
  for (const Option& option : command.options) {
    if (!WritesFile(option)) continue;
    // Writing the same bytes again loses nothing, so a rerun works where no note is kept.
    for (const std::string& path : request.List(option.name)) {
      claim({path, writer}, option.name == "output");
    }
  }
  if (!claims.empty()) CheckNamedInputs(command, request);
  if (refusal) throw UsageError(*refusal);
  return claims;
}

}  // namespace xplainer
