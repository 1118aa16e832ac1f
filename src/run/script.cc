#include "run/script.h"

#include <fmt/format.h>

#include <cstdlib>
#include <fstream>
#include <optional>

#include "base/file.h"
#include "base/scratch_folder.h"
#include "run/agent.h"
#include "run/on_demand.h"
#include "run/run_folder.h"
#include "xplainer/error.h"

namespace xplainer::run {
namespace {

namespace fs = std::filesystem;

void InstallAgent(const fs::path& folder) {
  const fs::path package = folder / "xplainer_agent";
  fs::create_directory(package);
  for (const AgentFile& file : AgentFiles()) {
    OutputFile out((file.name == "sitecustomize.py" ? folder : package) / file.name);
    out.Write(file.text);
    out.Commit();
  }
}

Variables VariablesFor(const fs::path& agent) {
  const char* path = std::getenv("PYTHONPATH");
  const bool has_path = path != nullptr && *path != 0;
  return {{"PYTHONPATH", has_path ? fmt::format("{}:{}", agent.string(), path) : agent.string()},
          {"XPLAINER_INSTALLED_PYTHON", std::nullopt}};  // Our own launcher set it.
}

constexpr const char* kNoAgent =
    "the command started no Python 3.9 or later that heeds PYTHONPATH; python's -E, -I and -S "
    "ignore it, a wrapper must add to it, as in PYTHONPATH=.:$PYTHONPATH, and a container or "
    "another machine needs xplainer run inside it";

}  // namespace

ScriptRun RunScript(const std::vector<std::string>& command, const Window& window,
                    const fs::path& log_folder) {
  const ScratchFolder scratch;
  const fs::path agent = fs::absolute(scratch.path()).lexically_normal();
  InstallAgent(agent);
  const RunFolder folder(log_folder);
  std::optional<File> offer;
  Ending ending;
  try {
    Order::Now(window, window.on_demand ? log_folder : folder.path()).Write(agent / "order");
    if (window.on_demand) {
      folder.RemoveIfEmpty();  // It has shown that the requests can make theirs.
      offer = OfferOnDemand(agent);
    }
    ending =
        RunChild(command, VariablesFor(agent), [&] { std::ofstream(agent / "signal") << '\n'; });
  } catch (const Error&) {
    folder.RemoveIfEmptyAndAlone();
    throw;
  }
  ScriptRun run{ReadAllNotes(agent).Result(folder.path(), kNoAgent), ending};
  if (window.on_demand) return run;
  folder.RemoveDrafts();
  if (!run.why_nothing.empty()) folder.RemoveIfEmptyAndAlone();
  return run;
}

}  // namespace xplainer::run
