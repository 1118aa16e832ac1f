#include "run/script.h"

#include <fmt/chrono.h>
#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <ctime>
#include <fstream>
#include <map>
#include <utility>

#include "base/file.h"
#include "base/findings.h"
#include "base/scratch_folder.h"
#include "base/strings.h"
#include "run/agent.h"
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

// python/xplainer/_agent/order.py is the other end, of this, the notes and the sign of a signal.
void WriteOrder(const Window& window, const fs::path& agent, const fs::path& folder) {
  OutputFile out(agent / "order");
  out.Write(fmt::format("{}\n{}\n{}\n{}\n{:d}\n{}", window.skip, window.steps, window.duration_ps,
                        window.memory_bytes, window.stop_script, fs::absolute(folder).string()));
  out.Commit();
}

Variables VariablesFor(const fs::path& agent) {
  const char* path = std::getenv("PYTHONPATH");
  const bool has_path = path != nullptr && *path != 0;
  return {{"PYTHONPATH", has_path ? fmt::format("{}:{}", agent.string(), path) : agent.string()},
          {"XPLAINER_INSTALLED_PYTHON", std::nullopt}};  // Our own launcher set it.
}

// What a process was writing when it was killed.
void RemoveDrafts(const fs::path& folder) {
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    if (entry.path().extension() == ".draft") fs::remove(entry, ignored);
  }
}

// The last message of each process under each code. A code that is a digit is a stage.
using Notes = std::map<std::string, std::map<std::string, std::string>>;

Notes ReadNotes(const fs::path& path) {
  Notes notes;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    const std::vector<std::string_view> fields = Split(line, '\t');
    if (fields.size() == 3) notes[std::string(fields[1])][std::string(fields[0])] = fields[2];
  }
  return notes;
}

std::string WhyNothing(const Notes& notes) {
  for (const char* code : {"capture_failed", "profiles_itself", "3", "2", "1", "0"}) {
    if (const auto found = notes.find(code); found != notes.end())
      return found->second.begin()->second;
  }
  return "the command started no Python 3.9 or later that heeds PYTHONPATH; python's -E, -I and -S "
         "ignore it, a wrapper must add to it, as in PYTHONPATH=.:$PYTHONPATH, and a container or "
         "another machine needs xplainer run inside it";
}

std::vector<Finding> FindingsOf(Notes& notes) {
  Findings findings;
  for (const auto& [process, message] : notes["captured"])
    findings.Info(FindingCode::kCaptured, message);
  for (const auto& [process, message] : notes["short_capture"]) {
    if (!message.empty()) findings.Warn(FindingCode::kShortCapture, message);
  }
  for (const auto& [process, message] : notes["profiles_itself"])
    findings.Warn(FindingCode::kProfilesItself, message);
  for (const auto& [process, message] : notes["capture_failed"])
    findings.Warn(FindingCode::kCaptureFailed, message);
  if (const std::size_t saved = notes["captured"].size(); saved < notes["3"].size()) {
    findings.Warn(
        FindingCode::kCaptureFailed,
        fmt::format("only {} of {} processes saved their capture", saved, notes["3"].size()));
  }
  return findings.list();
}

// Makes the folder, and gives the outermost one that this made.
fs::path MakeFolder(const fs::path& folder) {
  fs::path outermost = folder;
  std::error_code error;
  while (outermost.has_parent_path() && !fs::exists(outermost.parent_path(), error) && !error)
    outermost = outermost.parent_path();
  fs::create_directories(folder, error);
  if (error) {
    throw UsageError(fmt::format("{}: cannot make this folder: {}; give -o another",
                                 folder.string(), error.message()));
  }
  return outermost;
}

// Beside older runs an empty one stays, so that no gate takes an old run for this one.
void RemoveEmptyRun(fs::path folder, const fs::path& outermost) {
  std::error_code not_empty;
  if (folder == outermost) return;
  while (fs::remove(folder, not_empty) && folder != outermost) folder = folder.parent_path();
}

}  // namespace

fs::path NewStampedPath(const fs::path& parent) {
  std::error_code missing;
  for (std::time_t time = std::time(nullptr);; ++time) {
    std::tm local{};
    localtime_r(&time, &local);
    fs::path path = parent / fmt::format("{:%Y_%m_%d_%H_%M_%S}", local);
    if (!fs::exists(path, missing)) return path;
  }
}

ScriptRun RunScript(const std::vector<std::string>& command, const Window& window,
                    const fs::path& log_folder) {
  const ScratchFolder scratch;
  const fs::path agent = fs::absolute(scratch.path()).lexically_normal();
  InstallAgent(agent);
  ScriptRun run{.folder = NewStampedPath(log_folder / "plugins" / "profile")};
  std::error_code missing;
  const bool holds_files = !fs::is_empty(log_folder, missing) && !missing;
  const fs::path made = MakeFolder(run.folder);
  const fs::path outermost = holds_files ? run.folder : made;
  try {
    WriteOrder(window, agent, run.folder);
    run.ending =
        RunChild(command, VariablesFor(agent), [&] { std::ofstream(agent / "signal") << '\n'; });
  } catch (const Error&) {
    RemoveEmptyRun(run.folder, outermost);
    throw;
  }
  RemoveDrafts(run.folder);
  Notes notes = ReadNotes(agent / "notes");
  if (notes.contains("captured")) {
    run.findings = FindingsOf(notes);
    run.has_steps =
        std::ranges::all_of(notes["no_step"], [](const auto& note) { return note.second.empty(); });
  } else {
    run.why_nothing = WhyNothing(notes);
    RemoveEmptyRun(run.folder, outermost);
  }
  return run;
}

}  // namespace xplainer::run
