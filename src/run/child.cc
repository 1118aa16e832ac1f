#include "run/child.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <string_view>
#include <system_error>

#include "base/file.h"
#include "run/signal_relay.h"
#include "xplainer/error.h"

namespace xplainer::run {
namespace {

constexpr int kStatusOfSignals = 128;

std::vector<std::string> EnvironmentWith(const Variables& variables) {
  std::vector<std::string> entries;
  entries.reserve(variables.size());
  for (const auto& [name, value] : variables) {
    if (value) entries.push_back(fmt::format("{}={}", name, *value));
  }
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (!variables.contains({*entry, std::strcspn(*entry, "=")})) entries.emplace_back(*entry);
  }
  return entries;
}

std::vector<char*> PointersTo(std::vector<std::string>& strings) {
  std::vector<char*> pointers(strings.size() + 1, nullptr);
  std::ranges::transform(strings, pointers.begin(), [](std::string& text) { return text.data(); });
  return pointers;
}

pid_t Start(const std::vector<char*>& argv, const std::vector<char*>& envp,
            const SignalRelay& relay) {
  std::array<int, 2> failure{};
  const pid_t child = pipe2(failure.data(), O_CLOEXEC) == 0 ? fork() : -1;
  if (child < 0) throw Error(fmt::format("{}: cannot start it: {}", argv[0], SystemError()));
  int error = 0;
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);  // The one signal that cannot be passed on.
    relay.RestoreSignals();
    execvpe(argv[0], argv.data(), envp.data());
    error = errno;
    _exit(write(failure[1], &error, sizeof error) < 0 ? 1 : 0);
  }
  close(failure[1]);
  const bool failed = read(failure[0], &error, sizeof error) > 0;
  close(failure[0]);
  if (!failed) return child;
  waitpid(child, nullptr, 0);
  throw UsageError(fmt::format(
      "{}: cannot run it: {}; give the whole command, as in: xplainer run -- python train.py",
      argv[0], std::generic_category().message(error)));
}

}  // namespace

std::string Ending::InWords() const {
  return signal == 0 ? fmt::format("exited with status {}", status)
                     : fmt::format("was ended by signal {} ({})", signal, strsignal(signal));
}

Ending RunChild(std::vector<std::string> command, const Variables& variables,
                const std::function<void()>& before_signal) {
  std::vector<std::string> environment = EnvironmentWith(variables);
  SignalRelay relay(fmt::format("{}", fmt::join(command, " ")));
  const pid_t child = Start(PointersTo(command), PointersTo(environment), relay);
  const bool asked_to_stop = relay.PassOnTo(child, before_signal);
  // It is reaped only now, so its id cannot pass to another process while signals go to it.
  siginfo_t end{};
  waitid(P_PID, static_cast<id_t>(child), &end, WEXITED);
  if (end.si_code == CLD_EXITED) return {end.si_status, 0, asked_to_stop};
  return {kStatusOfSignals + end.si_status, end.si_status, asked_to_stop};
}

int EndAlike(const Ending& ending) {
  if (ending.signal != 0) {
    const rlimit no_core{0, 0};  // Ours would replace the script's.
    setrlimit(RLIMIT_CORE, &no_core);
    std::fflush(nullptr);
    std::signal(ending.signal, SIG_DFL);
    std::raise(ending.signal);
  }
  return ending.status;
}

}  // namespace xplainer::run
