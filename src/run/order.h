#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "xplainer/finding.h"

// What the agents are asked for, and what they answer, through files in a private folder.
// python/xplainer/_agent/order.py is the other end.
namespace xplainer::run {

// What to capture. Zero leaves a choice to the agent.
struct Window {
  std::int64_t skip = 0;
  std::int64_t steps = 0;
  std::int64_t duration_ps = 0;
  std::int64_t memory_bytes = 0;
  bool stop_script = false;
  bool on_demand = false;
  std::int64_t after_ps = 0;
};

struct Order {
  Window window;
  std::int64_t given_ns = 0;  // On the monotonic clock. It also tells one order from another.
  std::filesystem::path folder;

  static Order Now(const Window& window, const std::filesystem::path& folder);
  static Order Read(const std::filesystem::path& path);
  void Write(const std::filesystem::path& path) const;
};

// What came of one.
struct Captured {
  std::filesystem::path folder;  // With a file for each process that ran steps.
  std::vector<Finding> findings;
  bool has_steps = true;    // False if the bound on its size was met inside the first one.
  std::string why_nothing;  // Set if no file was written.
};

class Notes {
 public:
  // A later note with the same code, from the same process, replaces an earlier one.
  void Read(const std::filesystem::path& path);

  // By process.
  const std::map<std::string, std::string>& With(const std::string& code) { return notes_[code]; }
  bool IsCapturing(const std::string& process);
  // It has taken its hooks out.
  bool HasStoodDown(const std::string& process);
  Captured Result(const std::filesystem::path& folder, const std::string& why_no_notes);

 private:
  std::map<std::string, std::map<std::string, std::string>> notes_;
};

}  // namespace xplainer::run
