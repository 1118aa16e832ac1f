#include "run/signal_relay.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <fstream>
#include <thread>
#include <utility>

namespace xplainer::run {
namespace {

// Those of job control act on this process too, and the rest are about its own faults.
constexpr std::array kPassedSignals = {SIGHUP,  SIGINT,  SIGQUIT, SIGABRT,   SIGUSR1, SIGUSR2,
                                       SIGALRM, SIGTERM, SIGXCPU, SIGVTALRM, SIGPROF, SIGIO};
// A scheduler signals the processes of a job one after another.
constexpr std::chrono::milliseconds kLongestBroadcast(20);

bool AsksToStop(int signal) {
  struct sigaction action{};
  sigaction(signal, nullptr, &action);
  const bool ignored = action.sa_handler == SIG_IGN;  // As under nohup.
  return !ignored &&
         (signal == SIGINT || signal == SIGTERM || signal == SIGHUP || signal == SIGQUIT);
}

bool IsPendingIn(pid_t process, int signal) {
  std::ifstream status(fmt::format("/proc/{}/status", process));
  std::uint64_t pending = 0;
  for (std::string word; status >> word;) {
    if (word == "ShdPnd:") status >> std::hex >> pending;
  }
  return ((pending >> (signal - 1)) & 1) != 0;
}

bool HasEnded(pid_t child) {
  siginfo_t end{};
  return waitid(P_PID, static_cast<id_t>(child), &end, WEXITED | WNOHANG | WNOWAIT) != 0 ||
         end.si_pid == child;
}

void Dismiss(pid_t witness, int input) {
  if (input >= 0) close(input);
  if (witness == 0) return;
  kill(witness, SIGKILL);
  waitpid(witness, nullptr, 0);
}

}  // namespace

SignalRelay::SignalRelay(std::string title) : title_(std::move(title)) {
  sigemptyset(&held_);
  for (const int signal : kPassedSignals) sigaddset(&held_, signal);
  for (int signal = SIGRTMIN; signal <= SIGRTMAX; ++signal) sigaddset(&held_, signal);
  sigaddset(&held_, SIGCHLD);
  pthread_sigmask(SIG_BLOCK, &held_, &usual_mask_);
  // If it were ignored, the child's status would be lost.
  struct sigaction heeded{};
  heeded.sa_handler = SIG_DFL;
  sigaction(SIGCHLD, &heeded, &usual_on_child_);
}

SignalRelay::~SignalRelay() {
  Dismiss(witness_, witness_input_);
  RestoreSignals();
}

void SignalRelay::RestoreSignals() const {
  sigaction(SIGCHLD, &usual_on_child_, nullptr);
  pthread_sigmask(SIG_SETMASK, &usual_mask_, nullptr);
}

// It holds its signals as we do, and ends with its input. It bears the script's command line, so
// `pkill -f` finds both or neither. Without it, every signal is passed on.
void SignalRelay::ReplaceWitness() {
  Dismiss(std::exchange(witness_, 0), std::exchange(witness_input_, -1));
  std::array<int, 2> input{};
  if (pipe2(input.data(), O_CLOEXEC) != 0) return;
  posix_spawn_file_actions_t streams;
  posix_spawn_file_actions_init(&streams);
  posix_spawn_file_actions_adddup2(&streams, input[0], STDIN_FILENO);
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO})
    posix_spawn_file_actions_addopen(&streams, stream, "/dev/null", O_WRONLY, 0);
  std::string name = fmt::format("(idle beside) {} /cat", title_);
  const std::array<char*, 2> argv = {name.data(), nullptr};
  if (posix_spawnp(&witness_, "cat", &streams, nullptr, argv.data(), environ) != 0) witness_ = 0;
  posix_spawn_file_actions_destroy(&streams);
  close(input[0]);
  witness_input_ = input[1];
}

bool SignalRelay::WitnessGot(int signal) const {
  const auto deadline = std::chrono::steady_clock::now() + kLongestBroadcast;
  while (witness_ != 0 && std::chrono::steady_clock::now() < deadline) {
    if (IsPendingIn(witness_, signal)) return true;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return false;
}

bool SignalRelay::PassOnTo(pid_t child, const std::function<void()>& before_each) {
  ReplaceWitness();
  bool asked_to_stop = false;
  for (;;) {
    // Those that came with the child's end are taken too, or they would end this process.
    const bool ended = HasEnded(child);
    const timespec at_once{};
    const int signal =
        ended ? sigtimedwait(&held_, nullptr, &at_once) : sigwaitinfo(&held_, nullptr);
    if (signal < 0 && ended) return asked_to_stop;
    if (signal < 0 || signal == SIGCHLD) continue;
    asked_to_stop = asked_to_stop || AsksToStop(signal);
    before_each();
    const bool to_all = WitnessGot(signal);
    if (!to_all || getpgid(child) != getpgrp()) kill(child, signal);
    if (to_all) ReplaceWitness();
  }
}

}  // namespace xplainer::run
