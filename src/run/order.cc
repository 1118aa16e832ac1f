#include "run/order.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <fstream>

#include "base/file.h"
#include "base/findings.h"
#include "base/strings.h"
#include "xplainer/error.h"

namespace xplainer::run {
namespace {

// A code that is a digit says how far a process got.
constexpr const char* kCapturing = "4";

}  // namespace

Order Order::Now(const Window& window, const std::filesystem::path& folder) {
  const std::chrono::nanoseconds now = std::chrono::steady_clock::now().time_since_epoch();
  return {window, now.count(), std::filesystem::absolute(folder)};
}

Order Order::Read(const std::filesystem::path& path) {
  Order order;
  Window& window = order.window;
  std::ifstream file(path);
  file >> window.skip >> window.steps >> window.duration_ps >> window.memory_bytes >>
      window.stop_script >> window.on_demand >> window.after_ps >> order.given_ns;
  std::string folder;
  if (!std::getline(file.ignore(), folder, '\0'))
    throw InputError("the job has ended, or another version of xplainer runs it");
  order.folder = folder;
  return order;
}

void Order::Write(const std::filesystem::path& path) const {
  OutputFile out(path);
  out.Write(fmt::format("{}\n{}\n{}\n{}\n{:d}\n{:d}\n{}\n{}\n{}", window.skip, window.steps,
                        window.duration_ps, window.memory_bytes, window.stop_script,
                        window.on_demand, window.after_ps, given_ns, folder.string()));
  out.Commit();
}

void Notes::Read(const std::filesystem::path& path) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    const std::vector<std::string_view> fields = Split(line, '\t');
    if (fields.size() == 3) notes_[std::string(fields[1])][std::string(fields[0])] = fields[2];
  }
}

bool Notes::IsCapturing(const std::string& process) { return With(kCapturing).contains(process); }

bool Notes::HasStoodDown(const std::string& process) {
  return With("capture_failed").contains(process) || With("profiles_itself").contains(process);
}

Captured Notes::Result(const std::filesystem::path& folder, const std::string& why_no_notes) {
  const std::size_t saved = With("captured").size();
  if (saved == 0) {
    for (const char* code : {"capture_failed", "profiles_itself", kCapturing, "3", "2", "1", "0"}) {
      if (!With(code).empty()) return {.folder = folder, .why_nothing = With(code).begin()->second};
    }
    return {.folder = folder, .why_nothing = why_no_notes};
  }
  Findings findings;
  for (const auto& [process, message] : With("captured"))
    findings.Info(FindingCode::kCaptured, message);
  for (const FindingCode code :
       {FindingCode::kShortCapture, FindingCode::kProfilesItself, FindingCode::kCaptureFailed}) {
    for (const auto& [process, message] : With(std::string(NameOf(code)))) {
      if (!message.empty()) findings.Warn(code, message);
    }
  }
  if (const std::size_t began = With(kCapturing).size(); saved < began) {
    findings.Warn(FindingCode::kCaptureFailed,
                  fmt::format("only {} of {} processes saved their capture", saved, began));
  }
  return {folder, findings.list(), std::ranges::all_of(With("no_step"), [](const auto& note) {
            return note.second.empty();
          })};
}

}  // namespace xplainer::run
