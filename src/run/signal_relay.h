#pragma once

#include <sys/types.h>

#include <csignal>
#include <functional>
#include <string>

namespace xplainer::run {

// While it lives, this process's signals are held, so that a child can have each of them once.
class SignalRelay {
 public:
  // `title` is the child's command line.
  explicit SignalRelay(std::string title);
  SignalRelay(const SignalRelay&) = delete;
  SignalRelay& operator=(const SignalRelay&) = delete;
  ~SignalRelay();

  // Also for a forked child, before it becomes the script.
  void RestoreSignals() const;

  // Passes signals on until the child has ended, and leaves it to be reaped. Gives whether one of
  // them asked it to stop.
  bool PassOnTo(pid_t child, const std::function<void()>& before_each);

 private:
  void ReplaceWitness();
  bool WitnessGot(int signal) const;

  std::string title_;
  sigset_t held_{};
  sigset_t usual_mask_{};
  struct sigaction usual_on_child_{};
  // A key, `timeout` and a scheduler signal a whole group, so the child has that signal already,
  // and many scripts take a second one as an order to quit without saving. An idle process of the
  // group shows which signals were such.
  pid_t witness_ = 0;
  int witness_input_ = -1;
};

}  // namespace xplainer::run
