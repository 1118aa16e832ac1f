#include "run/on_demand.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <fstream>
#include <set>
#include <string>
#include <thread>

#include "base/finding_codes.h"
#include "base/strings.h"
#include "base/units.h"
#include "run/run_folder.h"
#include "xplainer/error.h"

namespace xplainer::run {
namespace {

namespace fs = std::filesystem;
using Clock = std::chrono::steady_clock;

constexpr std::string_view kOffer = "xplainer-on-demand";

File OpenPrivate(const fs::path& path) {
  File file(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR), path);
  if (file.descriptor() < 0) throw Error(fmt::format("{}: {}", path.string(), SystemError()));
  return file;
}

std::int64_t ParentOf(std::int64_t pid) {
  std::ifstream status(fmt::format("/proc/{}/status", pid));
  std::int64_t parent = 0;
  for (std::string word; status >> word && !(word == "PPid:" && status >> parent);) continue;
  return parent;
}

bool IsOwn(const fs::path& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 && status.st_uid == geteuid();
}

fs::path FindAgentFolder(std::int64_t given) {
  std::error_code error;
  if (!fs::exists(fmt::format("/proc/{}", given), error))
    throw InputError(fmt::format("there is no process {} on this machine", given));
  if (!IsOwn(fmt::format("/proc/{}", given)))
    throw InputError(fmt::format("process {} is another user's, who alone can capture it", given));
  for (std::int64_t pid = given; pid > 0; pid = ParentOf(pid)) {
    for (fs::directory_iterator each(fmt::format("/proc/{}/fd", pid), error), end;
         !error && each != end; each.increment(error)) {
      std::error_code closed;
      const fs::path file = fs::read_symlink(*each, closed);
      if (file.filename() == kOffer && IsOwn(file.parent_path())) return file.parent_path();
    }
  }
  throw InputError(fmt::format(
      "process {} does not run under `xplainer run --on-demand`; start the job with that, and give "
      "the id that it prints, or that of any of the job's processes",
      given));
}

// The rest of the names that start with this.
std::set<std::string> FilesNamed(const fs::path& folder, std::string_view start) {
  std::set<std::string> ends;
  std::error_code error;
  for (fs::directory_iterator each(folder, error), end; !error && each != end;
       each.increment(error)) {
    const std::string name = each->path().filename();
    if (name.starts_with(start)) ends.insert(name.substr(start.size()));
  }
  return ends;
}

bool IsAlive(const std::string& process) {
  const std::optional<pid_t> pid = ParseNumber<pid_t>(process);
  return pid > 0 && kill(*pid, 0) == 0;
}

// One request, which stands while this lives.
class Asking {
 public:
  Asking(fs::path agent, const Order& order)
      : agent_(std::move(agent)),
        earlier_(ReadAllNotes(agent_)),
        notes_file_(OpenPrivate(agent_ / fmt::format("notes{}", order.given_ns))) {
    order.Write(agent_ / "request");
  }
  Asking(const Asking&) = delete;
  Asking& operator=(const Asking&) = delete;
  ~Asking() { Withdraw(); }

  Captured Await(const fs::path& folder, std::int64_t timeout_ps, const std::stop_token& stop) {
    // Ranks see a request within a step of each other. One that takes no more steps never does.
    constexpr auto kStragglersTime = std::chrono::seconds(2);
    Clock::time_point deadline = Clock::now() + std::chrono::nanoseconds(timeout_ps / kPsPerNs);
    for (bool has_answer = false; Look() && (capturing_ > 0 || Clock::now() < deadline);) {
      if (stop.stop_requested()) {
        Withdraw();
        deadline = Clock::now();
      }
      if (!has_answer && !notes_.With("answered").empty()) {
        has_answer = true;
        deadline = Clock::now() + kStragglersTime;
      }
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
    }
    Captured captured = notes_.Result(folder, WhySilent(timeout_ps));
    if (!captured.why_nothing.empty() && stop.stop_requested()) throw Cancelled();
    if (captured.why_nothing.empty() && silent_ > 0) {
      captured.findings.push_back(
          {std::string(NameOf(FindingCode::kCaptureFailed)), Severity::kWarning,
           fmt::format("{} of the job's processes took no step, and are not in the capture",
                       silent_)});
    }
    return captured;
  }

 private:
  // A capture that has begun then ends, and is saved.
  void Withdraw() const {
    std::error_code gone;
    fs::remove(agent_ / "request", gone);
  }

  // Gives whether more may come.
  bool Look() {
    std::error_code gone;
    has_ended_ = !fs::exists(agent_ / kOffer, gone);
    // The job's folder goes when it ends.
    notes_.Read(fmt::format("/proc/self/fd/{}", notes_file_.descriptor()));
    const std::set<std::string> stepping = FilesNamed(agent_, "steps");
    capturing_ = silent_ = 0;
    for (const std::string& process : stepping) {
      if (notes_.With("answered").contains(process) || notes_.HasStoodDown(process) ||
          earlier_.HasStoodDown(process) || !IsAlive(process))
        continue;
      ++(notes_.IsCapturing(process) ? capturing_ : silent_);
    }
    const bool may_begin = notes_.With("asked").empty() && !HasStoodDown();
    return !has_ended_ && (capturing_ + silent_ > 0 || may_begin);
  }

  bool HasStoodDown() {
    return !earlier_.With("profiles_itself").empty() || !earlier_.With("capture_failed").empty();
  }

  std::string WhySilent(std::int64_t timeout_ps) {
    for (const char* code : {"capture_failed", "profiles_itself"}) {
      if (!earlier_.With(code).empty()) return earlier_.With(code).begin()->second;
    }
    if (has_ended_) return "the job ended before it took another step";
    return fmt::format(
        "the job took no step in {}; send it requests meanwhile, or give a longer --timeout",
        FormatPs(timeout_ps));
  }

  fs::path agent_;
  Notes earlier_;
  File notes_file_;
  Notes notes_;
  bool has_ended_ = false;
  // Of the processes that have yet to answer.
  int capturing_ = 0;
  int silent_ = 0;
};

}  // namespace

File OfferOnDemand(const fs::path& agent_folder) { return OpenPrivate(agent_folder / kOffer); }

Notes ReadAllNotes(const fs::path& agent_folder) {
  Notes notes;
  for (const std::string& end : FilesNamed(agent_folder, "notes"))
    notes.Read(agent_folder / ("notes" + end));
  return notes;
}

Captured AskForCapture(const Demand& demand, const std::stop_token& stop) {
  const fs::path agent = FindAgentFolder(demand.pid);
  const File turn = OpenPrivate(agent / "asking");
  if (flock(turn.descriptor(), LOCK_EX | LOCK_NB) != 0)
    throw InputError("another `xplainer capture` is capturing this job; ask again when it is done");
  const Order standing = Order::Read(agent / "order");
  Window window = standing.window;
  if (demand.window.steps > 0 || demand.window.duration_ps > 0) {
    window.steps = demand.window.steps;
    window.duration_ps = demand.window.duration_ps;
  }
  const RunFolder folder(demand.log_folder.value_or(standing.folder));
  try {
    Captured captured = Asking(agent, Order::Now(window, folder.path()))
                            .Await(folder.path(), demand.timeout_ps, stop);
    folder.RemoveDrafts();
    folder.RemoveIfEmpty();
    return captured;
  } catch (...) {
    folder.RemoveIfEmpty();  // A capture that has begun makes it again.
    throw;
  }
}

}  // namespace xplainer::run
