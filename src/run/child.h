#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace xplainer::run {

// How a process ended.
struct Ending {
  int status = 0;            // As a shell gives it, so 128 more than a fatal signal.
  int signal = 0;            // The one that killed it, if any.
  bool interrupted = false;  // It was asked to stop, whatever it did about that.

  // "exited with status 3".
  std::string InWords() const;
};

// Of the environment. One with no value is taken out.
using Variables = std::map<std::string, std::optional<std::string>>;

// Runs a program on this process's streams, with these variables changed, and passes signals on
// to it. Throws UsageError if it does not start.
Ending RunChild(std::vector<std::string> command, const Variables& variables,
                const std::function<void()>& before_signal);

// Dies of the same signal, so that a shell sees what it would have seen; or gives the status.
int EndAlike(const Ending& ending);

}  // namespace xplainer::run
