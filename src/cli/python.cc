#include "cli/python.h"

#include <fmt/format.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <string>
#include <utility>
#include <vector>

#include "base/parallel.h"
#include "base/strings.h"
#include "base/urls.h"
#include "xplainer/error.h"

namespace xplainer {
namespace {

constexpr int kChannel = 3;

// Nothing is imported from the user's working folder.
constexpr const char* kBootstrap = R"(import sys
sys.path[:] = filter(None, sys.path)
try:
    from xplainer._command_line import main
except ImportError as error:
    import os
    said = (f"this needs the Python package xplainer ({error}); in its source folder, run: "
            f"{sys.executable} -m pip install '.[sql,cloud,cluster]'")
    os.write(*((3, said.encode()) if sys.argv[1] == "fetch" else (2, f"xplainer: {said}\n".encode())))
    sys.exit(2)
main()
)";

// An interpreter's arguments, for exec.
class PythonCall {
 public:
  PythonCall(const char* job, const Invocation& invocation,
             const std::vector<std::string>& inputs) {
    const char* chosen = std::getenv("XPLAINER_PYTHON");
    if (chosen == nullptr) chosen = std::getenv("XPLAINER_INSTALLED_PYTHON");
    words_ = {chosen != nullptr && *chosen != 0 ? chosen : "python3", "-c", kBootstrap, job,
              invocation.command->name};
    for (const auto& [name, value] : invocation.options)
      words_.push_back(fmt::format("{}={}", name, value));
    words_.emplace_back("--");
    words_.insert(words_.end(), inputs.begin(), inputs.end());
    for (std::string& word : words_) pointers_.push_back(word.data());
    pointers_.push_back(nullptr);
  }

  char* const* argv() const { return pointers_.data(); }

  [[noreturn]] void Fail() const {
    throw Error(
        fmt::format("this needs Python, but {} does not start: {}; set XPLAINER_PYTHON to the "
                    "interpreter that has xplainer",
                    words_.front(), SystemError()));
  }

 private:
  std::vector<std::string> words_;
  std::vector<char*> pointers_;
};

std::vector<std::string*> UrlsIn(Invocation& invocation) {
  const Command& command = *invocation.command;
  std::vector<std::string*> urls;
  for (std::size_t i = 0; i < invocation.inputs.size(); ++i) {
    std::string& path = invocation.inputs[i].path;
    if (command.arguments.first_input == Arguments::kAny || !IsUrl(path)) continue;
    if (i < command.arguments.first_input)
      throw UsageError(fmt::format("{}: {} writes only to this machine; give a path",
                                   ShownUrl(path), command.name));
    urls.push_back(&path);
  }
  for (auto& [name, value] : invocation.options) {
    const auto option = std::ranges::find(command.options, name, &Option::name);
    if (option != command.options.end() && option->names_input && IsUrl(value))
      urls.push_back(&value);
  }
  return urls;
}

std::string ReadToEnd(const File& channel) {
  std::string text;
  std::array<char, 4096> piece{};
  while (const ssize_t size = read(channel.descriptor(), piece.data(), piece.size())) {
    if (size < 0 && errno != EINTR) break;
    if (size > 0) text.append(piece.data(), static_cast<std::size_t>(size));
  }
  return text;
}

}  // namespace

void HandToPython(const Invocation& invocation) {
  std::vector<std::string> inputs(invocation.inputs.size());
  std::ranges::transform(invocation.inputs, inputs.begin(), &Input::path);
  const PythonCall call("run", invocation, inputs);
  execvp(call.argv()[0], call.argv());
  call.Fail();
}

Downloads::Downloads(Invocation& invocation, const std::stop_token& stop) {
  const std::vector<std::string*> urls = UrlsIn(invocation);
  if (urls.empty()) return;
  std::vector<std::string> inputs(urls.size());
  std::ranges::transform(urls, inputs.begin(), [](const std::string* url) { return *url; });
  const PythonCall call("fetch", invocation, inputs);

  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) call.Fail();
  channel_.emplace(ends[0], "Python");
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], kChannel);
  posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
  const int error = posix_spawnp(&keeper_, call.argv()[0], &actions, nullptr, call.argv(), environ);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  errno = error;
  if (error != 0) call.Fail();

  // The path of each copy, with a NUL after it. Or an error.
  std::string answer;
  {
    const std::stop_callback on_stop(stop, [this] { kill(keeper_, SIGTERM); });
    answer = ReadToEnd(*channel_);
  }
  const std::vector<std::string_view> words = Split(answer, '\0');
  if (words.size() != urls.size() + 1) {
    EndKeeper();
    CheckStop(stop);
    throw InputError(
        answer.empty() ? ShownUrl(*urls.front()) + ": Python ended while it fetched this" : answer);
  }
  for (std::size_t i = 0; i < urls.size(); ++i) {
    const std::string url = std::exchange(*urls[i], words[i]);
    copies_.urls.emplace_back(words[i], url.substr(0, url.find_last_not_of('/') + 1));
  }
}

// It removes the copies when the channel closes, so also if this process is killed.
void Downloads::EndKeeper() {
  channel_.reset();
  if (keeper_ != 0) waitpid(keeper_, nullptr, 0);
}

}  // namespace xplainer
