#pragma once

#include <any>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "base/findings.h"
#include "import/captured_graphs.h"
#include "profile/space.h"
#include "xplainer/input.h"

namespace xplainer::profile {

// A host's own name, and what can tell it from others of that name.
struct HostName {
  std::string name;
  std::optional<std::string> file_stem;  // Unless that is its name.
};

// All that a job needs of a host whose file another machine has opened.
struct RemoteHost {
  HostName own_name;
  std::optional<std::string> merged_host;
  std::optional<std::int64_t> capture_start_ns;
};

struct JobOptions {
  // Which run of a log folder; by default the newest.
  std::optional<std::string> run;
  bool salvage = false;
  // The hosts to keep; by default all.
  std::vector<std::string> hosts;
  std::stop_token stop;
  // From ReadNamesFrom.
  std::shared_ptr<const imports::CapturedGraphs> captured;
  // If it is set, no file is opened here. It gives the hosts in each.
  std::function<std::vector<std::vector<RemoteHost>>(const std::vector<Input>&)> open_remotely;
};

// The graphs whose capture this trace holds. Throws InputError if there are none.
std::shared_ptr<const imports::CapturedGraphs> ReadNamesFrom(const Input& trace,
                                                             const std::stop_token& stop);

// Equal names become NAME/STEM, then get #2.
std::vector<std::string> TellHostsApart(const std::vector<HostName>& hosts);

// Whether --host `choice` keeps the host of this name.
bool ChoosesHost(const std::string& choice, const std::string& name);

// How many times larger a compressed profile is taken to be.
inline constexpr std::size_t kUsualPacking = 16;

// A host has serial parts, which others can overlap; but each takes memory while it is read.
std::size_t HostsAtOnce(std::size_t largest_bytes);

// What one question leaves for the next, in any job that shares the host, or all the hosts.
struct Memo {
  std::mutex mutex;
  std::any kept;
};

// The hosts of one capture, named and on one clock. Each is indexed only while it is read, so
// memory follows the largest. Each file is opened once: if it is replaced later, the job stays that
// of the old file, and if it is written to, reading it throws InputError.
class Job {
 public:
  // A part of a temporary file.
  struct Spooled {
    std::shared_ptr<const File> file;
    std::size_t offset = 0;
    std::size_t size = 0;
  };

  struct Host {
    std::string name;
    HostName own_name;
    Input file;
    std::optional<std::string> merged_host;
    std::optional<std::int64_t> capture_start_ns;
    // Null if another machine has opened it.
    std::shared_ptr<const Source> stored;
    // Null if it is packed, in a job with too many files to keep them all unpacked.
    std::shared_ptr<const Source> source;
    std::shared_ptr<const Outline> outline;
    // Then, if it is small, what it was converted to.
    Spooled spooled;
    // Set once the job is expected to be asked several questions.
    std::shared_ptr<Memo> memo;
  };

  // Takes files, run folders, log folders and what Held gave. Throws InputError, or UsageError for
  // a host or run that is not there.
  Job(const std::vector<Input>& inputs, JobOptions options);

  const std::vector<Host>& hosts() const { return hosts_; }
  const Findings& findings() const { return findings_; }
  const std::stop_token& stop() const { return options_.stop; }

  // `named`, standing for this job: jobs that are made of it share its open files.
  Input Held(Input named) const;
  // One of its hosts, with the name and the clock that it has in a larger job.
  Job Alone(const std::optional<std::string>& merged_host, std::string name,
            std::optional<std::int64_t> start_ns) const;
  // Gives it and each host a memo, unless they are too large to keep.
  void ExpectSeveralQuestions();
  Memo* memo() const { return memo_.get(); }
  std::optional<std::int64_t> start_ns() const { return start_ns_; }
  // Whether opening its files again would give something else.
  bool ChangedOnDisk() const;
  // Throws InputError if any was written to. For callers of Index, once they have read.
  void CheckUnchanged() const;

  std::shared_ptr<const Space> Index(const Host& host, Indexing indexing) const;

  // Calls `read`, which scans the host. If a speculative index fails, calls it again with an exact
  // one, so `read` must keep nothing from a scan that threw. An earlier reading's `index` saves
  // making one.
  void Read(const Host& host, const std::function<void(std::shared_ptr<const Space>)>& read,
            const std::shared_ptr<const Space>& index = nullptr) const;

 private:
  struct OpenFile {
    std::shared_ptr<const Source> stored;
    std::shared_ptr<const Source> source;
    std::shared_ptr<const Outline> outline;
    bool converted = false;
  };

  void Adopt(const Job& held);
  void AddFilesOf(const Job& held);
  void AddFiles(const std::vector<Input>& files);
  void AddRemoteFiles(const std::vector<Input>& files);
  OpenFile Open(const Input& file) const;
  void AddFile(const Input& file, const OpenFile& open, bool keep_unpacked);
  Spooled Spool(std::string_view bytes);
  std::shared_ptr<const Source> Reopen(const Host& host) const;
  void NameHosts();
  void KeepChosenHosts();

  JobOptions options_;
  std::vector<Host> hosts_;
  std::optional<std::int64_t> start_ns_;
  Findings findings_;
  std::shared_ptr<Memo> memo_;
  Spooled last_spooled_;
};

// The files of a run that was chosen but not yet opened, and the findings of that choice.
struct FoundRun {
  std::vector<Input> files;
  Findings findings;
};

}  // namespace xplainer::profile

namespace xplainer {

struct HeldJob {
  profile::Job job;
  // Opened by each job that is made of it.
  profile::FoundRun unopened;
};

}  // namespace xplainer
