#include "base/janitor.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <filesystem>

namespace xplainer {
namespace {

// A line dismisses it. The end of its input, without one, says that its owner has died.
constexpr const char* kWaitAndRemove =
    R"(trap '' HUP INT QUIT TERM; read -r _ || command -p rm -rf -- "$1")";

// In a process group of its own, so that a signal to the command's group spares it. It keeps
// standard error open, so whoever reads that to its end finds the path gone.
pid_t StartWaiter(const std::string& path, int input) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  const std::array<const char*, 6> words = {"sh", "-c", kWaitAndRemove, "xplainer", path.c_str()};
  const std::array<char*, 1> no_environment = {};
  pid_t waiter = 0;
  const int error = posix_spawn(&waiter, "/bin/sh", &actions, &attributes,
                                const_cast<char* const*>(words.data()), no_environment.data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  return error == 0 ? waiter : 0;
}

}  // namespace

Janitor::Janitor(const std::string& path)
    : path_(std::filesystem::absolute(path)), owner_(getpid()) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) return;
  channel_ = ends[0];
  waiter_ = StartWaiter(path_, ends[1]);
  close(ends[1]);
}

Janitor::~Janitor() {
  // A forked child leaves the path to its parent.
  if (getpid() == owner_) {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
    if (waiter_ != 0) send(channel_, "\n", 1, MSG_NOSIGNAL);
    while (waiter_ != 0 && waitpid(waiter_, nullptr, 0) < 0 && errno == EINTR) {
    }
  }
  if (channel_ >= 0) close(channel_);
}

}  // namespace xplainer
