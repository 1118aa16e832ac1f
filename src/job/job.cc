#include "job/job.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>
#include <tuple>
#include <utility>

#include "base/content.h"
#include "base/findings.h"
#include "base/output_claim.h"
#include "base/parallel.h"
#include "base/strings.h"
#include "base/system.h"
#include "import/chrome.h"
#include "import/formats.h"
#include "job/folders.h"
#include "profile/nesting.h"
#include "xplainer/error.h"

namespace xplainer::profile {
namespace {

constexpr std::size_t kMostUnpackedFiles = 128;
// Past that, small profiles share one temporary file, which saves converting each again.
constexpr std::size_t kLargestSpooledBytes = std::size_t{256} << 10;
constexpr std::size_t kMostSpoolBytes = std::size_t{256} << 20;

Content ContentOf(const std::shared_ptr<const Source>& stored, const std::stop_token& stop) {
  return {stored, DetectCompression(stored->bytes()), stop};
}

// Gives the file's XSpace, and whether it had to be converted.
std::pair<std::shared_ptr<const Source>, bool> Unpacked(const std::shared_ptr<const Source>& stored,
                                                        const Input& file,
                                                        const JobOptions& options) {
  Content content = ContentOf(stored, options.stop);
  auto converted = imports::Converted(
      content, {Stem(file.path), options.salvage, options.stop, options.captured});
  return {converted ? converted : content.Whole(), converted != nullptr};
}

// A file that changes under a reader can fail it in any way, or in none.
template <class Read>
void ReadUnchanged(const Source& source, Read read) {
  source.CheckUnchanged();
  try {
    read();
  } catch (...) {
    source.CheckUnchanged();
    throw;
  }
  source.CheckUnchanged();
}

// The bytes that answers come from. An unpacked copy is out of other programs' reach.
const Source& SourceRead(const Job::Host& host) {
  return host.source ? *host.source : *host.stored;
}

}  // namespace

std::shared_ptr<const imports::CapturedGraphs> ReadNamesFrom(const Input& trace,
                                                             const std::stop_token& stop) {
  Findings unheard;
  const std::vector<Input> files = FindProfiles({trace}, std::nullopt, unheard, stop);
  if (files.size() != 1)
    throw UsageError(
        fmt::format("{}: --names-from takes one trace, and this has {}", trace.path, files.size()));
  Content content = ContentOf(Source::OpenRaw(files.front(), stop), stop);
  return std::make_shared<const imports::CapturedGraphs>(
      imports::ReadCapturedGraphs(content, stop));
}

std::size_t HostsAtOnce(std::size_t largest_bytes) {
  constexpr std::size_t kBytesForEachThread = std::size_t{256} << 20;
  return std::clamp<std::size_t>(kBytesForEachThread * ThreadCount() / (largest_bytes + 1), 1,
                                 ThreadCount());
}

std::vector<std::string> TellHostsApart(const std::vector<HostName>& hosts) {
  std::map<std::string_view, int> uses;
  for (const HostName& host : hosts) ++uses[host.name];
  std::map<std::string, int> copies;
  std::set<std::string> taken;
  std::vector<std::string> names;
  for (const HostName& host : hosts) {
    const std::string plain =
        uses[host.name] > 1 && host.file_stem ? host.name + "/" + *host.file_stem : host.name;
    std::string& name = names.emplace_back(plain);
    while (!taken.insert(name).second) name = fmt::format("{}#{}", plain, ++copies[plain] + 1);
  }
  return names;
}

bool ChoosesHost(const std::string& choice, const std::string& name) {
  return name == choice || name.starts_with(choice + "/") || name.ends_with("/" + choice);
}

Job::Job(const std::vector<Input>& inputs, JobOptions options) : options_(std::move(options)) {
  std::vector<Input> unopened;
  for (const Input& input : inputs) {
    if (!input.held) {
      unopened.push_back(input);
      continue;
    }
    // Names are lent as a file is converted.
    options_.captured ? AddFilesOf(input.held->job) : Adopt(input.held->job);
    findings_.Add(input.held->unopened.findings.list());
    AddFiles(input.held->unopened.files);
  }
  if (!unopened.empty()) AddFiles(FindProfiles(unopened, options_.run, findings_, options_.stop));
  NameHosts();
  const auto starts_unknown =
      std::ranges::count_if(hosts_, [](const Host& host) { return !host.capture_start_ns; });
  for (const Host& host : hosts_) {
    if (host.capture_start_ns && (!start_ns_ || host.capture_start_ns < start_ns_)) {
      start_ns_ = host.capture_start_ns;
    }
  }
  if (hosts_.size() > 1 && starts_unknown > 0) {
    findings_.Info(
        FindingCode::kUnalignedHosts,
        fmt::format("{} did not record when the capture began, and are taken to begin together",
                    Counted(static_cast<std::size_t>(starts_unknown), "host")));
  }
  KeepChosenHosts();
  if (inputs.size() == 1 && inputs[0].held && options_.hosts.empty() && !options_.captured)
    memo_ = inputs[0].held->job.memo_;
}

void Job::AddFilesOf(const Job& held) {
  std::vector<Input> files;
  std::set<const Source*> added;
  for (const Host& host : held.hosts_) {
    if (added.insert(host.stored.get()).second) files.push_back(host.file);
  }
  AddFiles(files);
}

void Job::Adopt(const Job& held) {
  held.CheckUnchanged();
  options_.salvage = options_.salvage || held.options_.salvage;
  for (const Finding& finding : held.findings_.list()) {
    // That one depends on the hosts that come together here.
    if (!HasCode(finding, FindingCode::kUnalignedHosts)) findings_.Add(finding);
  }
  const auto earlier = static_cast<std::ptrdiff_t>(hosts_.size());
  for (const Host& host : held.hosts_) {
    const std::optional<FileVersion>& version = host.stored->version();
    OutputClaim::CheckInput(version);
    if (version && std::any_of(hosts_.begin(), hosts_.begin() + earlier, [&](const Host& other) {
          return other.stored->version() == version;
        })) {
      findings_.Info(FindingCode::kRepeatedInput,
                     fmt::format("{} was given twice, and read once", host.file.path));
    } else {
      hosts_.push_back(host);
    }
  }
}

void Job::AddRemoteFiles(const std::vector<Input>& files) {
  std::vector<std::vector<RemoteHost>> by_file = options_.open_remotely(files);
  for (std::size_t i = 0; i < files.size(); ++i) {
    for (auto& [own_name, merged_host, capture_start_ns] : by_file[i]) {
      hosts_.push_back({.own_name = std::move(own_name),
                        .file = files[i],
                        .merged_host = std::move(merged_host),
                        .capture_start_ns = capture_start_ns});
    }
  }
}

// Inflating a file takes one thread, and converting it has serial parts, which other files overlap.
void Job::AddFiles(const std::vector<Input>& files) {
  if (options_.open_remotely) return AddRemoteFiles(files);
  std::size_t largest_bytes = 0;
  for (const Input& file : files) {
    const std::size_t bytes =
        file.bytes ? file.bytes->size() : VersionOf(file.path).value_or(FileVersion()).size_bytes;
    const bool packed = WithoutCompression(file.path) != file.path;
    largest_bytes = std::max(largest_bytes, bytes * (packed ? kUsualPacking : 1));
  }
  // One more than there are threads, so that none waits for the file before its own.
  std::vector<OpenFile> open(HostsAtOnce(largest_bytes) +
                             (ThreadCount() > 1 && files.size() > ThreadCount() ? 1 : 0));
  bool converted = false;
  ParallelFold(
      files.size(), [&](std::size_t i, std::size_t slot) { open[slot] = Open(files[i]); },
      [&](std::size_t i, std::size_t slot) {
        converted = converted || open[slot].converted;
        AddFile(files[i], std::exchange(open[slot], {}), files.size() <= kMostUnpackedFiles);
      },
      open.size());
  // Otherwise the heap would keep the traces' dictionaries through the whole analysis.
  if (converted) ReturnFreedMemory();
}

Job::OpenFile Job::Open(const Input& file) const {
  CheckStop(options_.stop);
  OpenFile open{Source::OpenRaw(file, options_.stop)};
  ReadUnchanged(*open.stored, [&] {
    std::tie(open.source, open.converted) = Unpacked(open.stored, file, options_);
    open.outline = std::make_shared<const Outline>(ReadOutline(*open.source, options_.salvage));
  });
  if (options_.captured && !open.converted) {
    throw UsageError(
        fmt::format("{}: --names-from only lends names to a PyTorch trace in JSON", file.path));
  }
  open.source->Release(open.source->bytes());
  return open;
}

void Job::AddFile(const Input& file, const OpenFile& open, bool keep_unpacked) {
  const std::shared_ptr<const Source>& stored = open.stored;
  const std::shared_ptr<const Source>& source = open.source;
  const std::shared_ptr<const Outline>& outline = open.outline;
  const bool keep = keep_unpacked || source == stored;
  const Spooled spooled = keep || !open.converted ? Spooled() : Spool(source->bytes());
  const std::size_t first = hosts_.size();
  const auto host_named = [&](const std::optional<std::string>& merged_host) -> Host& {
    for (std::size_t i = first; i < hosts_.size(); ++i) {
      if (hosts_[i].merged_host == merged_host) return hosts_[i];
    }
    const bool named = !outline->hostnames.empty() && !outline->hostnames.front().empty();
    const std::string stem = Stem(file.path);
    const std::string name = merged_host.value_or(named ? outline->hostnames.front() : stem);
    return hosts_.emplace_back(
        Host{.own_name = {name, named || name != stem ? std::optional(stem) : std::nullopt},
             .file = file,
             .merged_host = merged_host,
             .stored = stored,
             .source = keep ? source : nullptr,
             .outline = keep ? outline : nullptr,
             .spooled = spooled});
  };
  for (const PlaneOutline& plane : outline->planes) {
    Host& host = host_named(plane.host);
    if (!host.capture_start_ns) host.capture_start_ns = plane.capture_start_ns;
  }
  if (outline->planes.empty()) host_named(std::nullopt);
}

Job::Spooled Job::Spool(std::string_view bytes) {
  const std::size_t offset = last_spooled_.offset + last_spooled_.size;
  if (bytes.size() > kLargestSpooledBytes || offset > kMostSpoolBytes) return {};
  if (!last_spooled_.file) last_spooled_.file = std::make_shared<const File>(File::Temporary());
  last_spooled_.file->WriteAt(offset, bytes);
  return last_spooled_ = {last_spooled_.file, offset, bytes.size()};
}

std::shared_ptr<const Source> Job::Reopen(const Host& host) const {
  if (!host.spooled.file) return Unpacked(host.stored, host.file, options_).first;
  auto bytes = std::make_shared<std::string>(host.spooled.size, '\0');
  host.spooled.file->ReadAt(host.spooled.offset, bytes->data(), bytes->size());
  return std::make_shared<const Source>(host.stored->name(), std::move(bytes));
}

void Job::NameHosts() {
  std::vector<HostName> own_names(hosts_.size());
  std::ranges::transform(hosts_, own_names.begin(), &Host::own_name);
  std::vector<std::string> names = TellHostsApart(own_names);
  for (std::size_t i = 0; i < names.size(); ++i) hosts_[i].name = std::move(names[i]);
}

void Job::KeepChosenHosts() {
  if (options_.hosts.empty()) return;
  std::vector<std::string> names;
  names.reserve(hosts_.size());
  for (const Host& host : hosts_) names.push_back(host.name);
  for (const std::string& choice : options_.hosts) {
    if (std::ranges::none_of(names,
                             [&](const std::string& name) { return ChoosesHost(choice, name); })) {
      throw UsageError(
          fmt::format("there is no host '{}'; the hosts are {}", choice, Listed(names, 8)));
    }
  }
  std::erase_if(hosts_, [&](const Host& host) {
    return std::ranges::none_of(
        options_.hosts, [&](const std::string& choice) { return ChoosesHost(choice, host.name); });
  });
}

Input Job::Held(Input named) const {
  HeldJob held{*this};
  held.job.ExpectSeveralQuestions();
  named.held = std::make_shared<const HeldJob>(std::move(held));
  return named;
}

Job Job::Alone(const std::optional<std::string>& merged_host, std::string name,
               std::optional<std::int64_t> start_ns) const {
  Job alone = *this;
  std::erase_if(alone.hosts_, [&](const Host& host) { return host.merged_host != merged_host; });
  alone.hosts_.at(0).name = std::move(name);
  alone.start_ns_ = start_ns;
  return alone;
}

void Job::ExpectSeveralQuestions() {
  // A host's model is about half the size of its profile.
  constexpr std::size_t kMostKeptBytes = std::size_t{1} << 30;
  std::size_t bytes = 0;
  for (const Host& host : hosts_)
    bytes += host.source ? host.source->bytes().size() : kMostKeptBytes;
  if (bytes >= kMostKeptBytes && hosts_.size() > 1) return;
  if (!memo_) memo_ = std::make_shared<Memo>();
  for (Host& host : hosts_) {
    if (!host.memo) host.memo = std::make_shared<Memo>();
  }
}

bool Job::ChangedOnDisk() const {
  return std::ranges::any_of(hosts_, [](const Host& host) { return host.stored->ChangedOnDisk(); });
}

void Job::CheckUnchanged() const {
  if (options_.open_remotely) return;
  for (const Host& host : hosts_) SourceRead(host).CheckUnchanged();
}

std::shared_ptr<const Space> Job::Index(const Host& host, Indexing indexing) const {
  std::shared_ptr<const Space> indexed;
  ReadUnchanged(SourceRead(host), [&] {
    const auto source = host.source ? host.source : Reopen(host);
    const auto outline =
        host.outline ? host.outline
                     : std::make_shared<const Outline>(ReadOutline(*source, options_.salvage));
    const SpaceOptions options{host.name, host.merged_host, start_ns_, indexing, options_.stop};
    // The file stays open, but its pages should leave with the host.
    indexed = {new Space(IndexSpace(source, *outline, options)), [](const Space* space) {
                 space->source->Release(space->source->bytes());
                 delete space;
               }};
  });
  return indexed;
}

void Job::Read(const Host& host, const std::function<void(std::shared_ptr<const Space>)>& read,
               const std::shared_ptr<const Space>& index) const {
  try {
    ReadUnchanged(SourceRead(host), [&] {
      try {
        read(index ? index : Index(host, Indexing::kSpeculative));
      } catch (const NeedsExactIndex&) {
        read(Index(host, Indexing::kExact));
      }
    });
  } catch (const NestedTooDeeply&) {
    throw InputError(
        fmt::format("{}: a line has more events open at once than the nesting limit of {}; "
                    "`xplainer info` still reads it",
                    host.file.path, Nesting::kMaxOpen));
  }
}

}  // namespace xplainer::profile
