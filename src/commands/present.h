#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "base/file.h"
#include "commands/command.h"

namespace xplainer {

// How and where a report is written.
struct Presentation {
  std::string format = "text";
  std::string output = "-";
  std::optional<std::string> table;
  std::optional<std::size_t> top;
  int threads = 0;  // As for WithThreads.

  // The most rows of a table that the command's own view shows; nothing if all may be needed.
  std::optional<std::size_t> RowsShown() const;
};

std::vector<Option> PresentationOptions(const Command& command);

// Removes those options from `options`. Throws UsageError.
Presentation TakePresentation(const Command& command, Options& options);

// Writes the report, and commits the file.
void Present(const Command& command, const Presentation& presentation, Report report,
             OutputFile& out);

}  // namespace xplainer
