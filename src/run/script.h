#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "run/child.h"
#include "xplainer/finding.h"

// Profiles an unmodified script, through an agent that its Python loads at the start.
namespace xplainer::run {

// What to capture. Zero leaves a choice to the agent.
struct Window {
  std::int64_t skip = 0;
  std::int64_t steps = 0;
  std::int64_t duration_ps = 0;
  std::int64_t memory_bytes = 0;
  bool stop_script = false;
};

struct ScriptRun {
  Ending ending;
  std::filesystem::path folder;  // With a file for each process that ran steps.
  std::vector<Finding> findings;
  bool has_steps = true;  // False if the bound on its size was met inside the first one.
  std::optional<std::string> why_nothing;  // Set if no file was written.
};

// Adds a run to the log folder, as the frameworks' profilers do, and overwrites nothing.
ScriptRun RunScript(const std::vector<std::string>& command, const Window& window,
                    const std::filesystem::path& log_folder);

// A name for a folder, from the time, that `parent` does not hold yet.
std::filesystem::path NewStampedPath(const std::filesystem::path& parent);

}  // namespace xplainer::run
