#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "run/child.h"
#include "run/order.h"

// Profiles an unmodified script, through an agent that its Python loads at the start.
namespace xplainer::run {

struct ScriptRun : Captured {
  Ending ending;
};

// Adds a run to the log folder. On demand it adds none itself, and says only why none was taken.
ScriptRun RunScript(const std::vector<std::string>& command, const Window& window,
                    const std::filesystem::path& log_folder);

}  // namespace xplainer::run
