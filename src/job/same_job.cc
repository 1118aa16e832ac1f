#include "job/same_job.h"

#include <algorithm>
#include <cstring>
#include <limits>
#include <span>
#include <tuple>

#include "job/file_names.h"
#include "job/identify.h"

namespace xplainer::profile {
namespace {

using Member = ProfileFile::Member;
using RunList = std::vector<RunFiles>;

// How far a rank can be behind the others of its machine, where no skew adds to it.
constexpr std::int64_t kHeldUpNs = 20 * kNsPerSecond;

enum class Place : std::uint8_t { kOneFolder, kSeveralFolders };

ProcessName ProcessOf(const ProfileFile& file) {
  if (file.member == Member::kHost) return {Stem(file.path)};
  return {file.replica, file.rank.value_or(0)};
}

template <class Set>
bool Intersect(const Set& a, const Set& b) {
  const auto [few, many] = a.size() < b.size() ? std::tie(a, b) : std::tie(b, a);
  return std::ranges::any_of(few, [&](const auto& each) { return many.contains(each); });
}

bool OnOneMachine(const RunFiles& a, const RunFiles& b) {
  return a.machines().size() == 1 && a.machines() == b.machines();
}

// On one clock, one had ended before the other began.
bool TookTurns(const RunFiles& a, const RunFiles& b) {
  return OnOneMachine(a, b) && a.time() && b.time() && a.time()->ends && b.time()->ends &&
         a.time()->GapNs(*b.time()) > 0;
}

enum class Match : std::uint8_t { kUnknown, kSame, kOther };

// Ranks that share a process group call the same collectives in it.
Match CompareCollectives(const RunFiles& a, const RunFiles& b) {
  const imports::Collectives& others = CollectivesOf(b.first());
  Match match = Match::kUnknown;
  for (const auto& [group, called] : CollectivesOf(a.first())) {
    const auto other = others.find(group);
    if (other == others.end()) continue;
    if (Intersect(called, other->second)) return Match::kSame;
    match = Match::kOther;
  }
  return match;
}

bool AreRanksOfOneJob(const RunFiles& a, const RunFiles& b) {
  if (a.SharesProcessWith(b)) return false;
  if (a.world_size() && b.world_size() && a.world_size() != b.world_size()) return false;
  if (a.time() && b.time()) return !TookTurns(a, b) || a.time()->GapNs(*b.time()) <= kHeldUpNs;
  return a.first().is_trace != b.first().is_trace || CompareCollectives(a, b) != Match::kOther;
}

// An XSpace has no rank, and a job that is run again may get other hosts or containers. So files
// in different folders need more evidence than that their hosts differ.
bool AreHostsOfOneJob(const RunFiles& a, const RunFiles& b, Place place) {
  if (TookTurns(a, b)) return false;
  if (place == Place::kOneFolder) return !a.SharesProcessWith(b);
  const bool timed = a.time() && b.time();
  if (Intersect(a.machines(), b.machines()) ||
      ((a.machines().empty() || b.machines().empty()) && a.SharesProcessWith(b))) {
    // Processes on one machine, each with a folder of its own. A copy has the very same start, and
    // the collectives of a process with several GPUs need no other process.
    return timed && std::min(a.size(), b.size()) == 1 && a.first().gpus <= 1 &&
           b.first().gpus <= 1 && a.time()->GapNs(*b.time()) < 0 &&
           a.time()->start_ns != b.time()->start_ns && CompareCollectives(a, b) == Match::kSame;
  }
  if (timed && a.time()->GapNs(*b.time()) <= kStartsApartNs) return true;
  const auto stamp_ns = [](const RunFiles& run) { return FolderStampNs(run.first().folder()); };
  if (!timed && stamp_ns(a) && stamp_ns(b) &&
      std::abs(*stamp_ns(a) - *stamp_ns(b)) > kClocksApartNs)
    return false;
  return CompareCollectives(a, b) == Match::kSame;
}

bool AreOneJob(const RunFiles& a, const RunFiles& b, Place place) {
  const Member member = a.first().member;
  if (member != b.first().member || member == Member::kOnlyProcess) return false;
  if (a.time() && b.time() && a.time()->GapNs(*b.time()) > kClocksApartNs) return false;
  return member == Member::kRank ? AreRanksOfOneJob(a, b) : AreHostsOfOneJob(a, b, place);
}

// Those with a wall clock come first, so that the order is a strict one.
void SortNewestFirst(RunList& runs) {
  std::ranges::stable_sort(runs, [](const RunFiles& a, const RunFiles& b) {
    if (a.time().has_value() != b.time().has_value()) return a.time().has_value();
    return b.IsOlderThan(a);
  });
}

// If every part has as many captures, each one's newest go together, and so on. That holds even
// where clocks are further apart than profiling cycles.
std::optional<RunList> JoinInOrder(const std::vector<RunList>& parts, Place place) {
  RunList joined = parts.front();
  for (const RunList& part : std::span(parts).subspan(1)) {
    if (part.size() != joined.size()) return std::nullopt;
    for (std::size_t i = 0; i < part.size(); ++i) {
      if (TookTurns(joined[i], part[i]) || !AreOneJob(joined[i], part[i], place))
        return std::nullopt;
      joined[i].Absorb(part[i]);
    }
  }
  return joined;
}

// Of the runs that began up to `reach_ns` later, the nearest that `run` is of. `later` is newest
// first.
RunFiles* NearestOfItsJob(const RunFiles& run, RunList& later, std::int64_t reach_ns, Place place) {
  for (auto other = later.rbegin(); other != later.rend(); ++other) {
    if (other->time()->start_ns - run.time()->start_ns > reach_ns) break;
    if (other->time()->start_ns - run.time()->stop_ns > kClocksApartNs) break;
    if (AreOneJob(*other, run, place)) return &*other;
  }
  return nullptr;
}

// The nearest in time are joined first, so that a rank which missed a cycle takes no other's place.
RunList JoinByTime(RunList runs, Place place) {
  constexpr std::int64_t kFirstReachNs = 1'000'000;
  for (std::int64_t reach_ns = kFirstReachNs; runs.size() > 1; reach_ns *= 2) {
    const bool last = reach_ns > kClocksApartNs;
    SortNewestFirst(runs);
    RunList kept;
    for (RunFiles& run : runs) {
      RunFiles* job = NearestOfItsJob(
          run, kept, last ? std::numeric_limits<std::int64_t>::max() : reach_ns, place);
      job != nullptr ? job->Absorb(run) : kept.push_back(std::move(run));
    }
    runs = std::move(kept);
    if (last) break;
  }
  return runs;
}

// Each part is newest first, and so is the result.
RunList JoinParts(std::vector<RunList> parts, Place place) {
  if (parts.size() == 1) return std::move(parts.front());
  if (std::optional<RunList> joined = JoinInOrder(parts, place)) return *std::move(joined);
  RunList runs;
  RunList untimed;
  for (RunList& part : parts) {
    for (RunFiles& run : part) (run.time() ? runs : untimed).push_back(std::move(run));
  }
  runs = JoinByTime(std::move(runs), place);
  SortNewestFirst(runs);
  SortNewestFirst(untimed);
  for (RunFiles& run : untimed) {
    const auto job = std::ranges::find_if(
        runs, [&](const RunFiles& other) { return AreOneJob(other, run, place); });
    job != runs.end() ? job->Absorb(run) : runs.push_back(std::move(run));
  }
  return runs;
}

RunList RunsOfOneFolder(const std::vector<const ProfileFile*>& files) {
  std::map<std::pair<Member, ProcessName>, RunList> by_process;
  for (const ProfileFile* file : files)
    by_process[{file->member, ProcessOf(*file)}].emplace_back(*file);
  std::vector<RunList> parts;
  for (auto& [process, captures] : by_process) {
    SortNewestFirst(captures);
    parts.push_back(std::move(captures));
  }
  return JoinParts(std::move(parts), Place::kOneFolder);
}

// The files' paths have their first `shared` characters in common, up to a slash.
RunList RunsOfTree(const std::vector<const ProfileFile*>& files, std::size_t shared) {
  std::vector<const ProfileFile*> own;
  std::map<std::string_view, std::vector<const ProfileFile*>> by_folder;
  for (const ProfileFile* file : files) {
    const std::string_view rest = std::string_view(file->path.native()).substr(shared);
    const std::size_t slash = rest.find('/');
    (slash == std::string_view::npos ? own : by_folder[rest.substr(0, slash)]).push_back(file);
  }
  std::vector<RunList> parts;
  if (!own.empty()) parts.push_back(RunsOfOneFolder(own));
  for (const auto& [name, inner] : by_folder)
    parts.push_back(RunsOfTree(inner, shared + name.size() + 1));
  return JoinParts(std::move(parts), Place::kSeveralFolders);
}

}  // namespace

RunFiles::RunFiles(const ProfileFile& file)
    : processes_{{ProcessOf(file), &file}},
      time_(file.time),
      world_size_(file.world_size),
      written_ns_(file.written_ns) {
  if (!file.machine.empty()) machines_.insert(file.machine);
}

std::vector<const ProfileFile*> RunFiles::files() const {
  std::vector<const ProfileFile*> files;
  files.reserve(processes_.size());
  for (const auto& [process, file] : processes_) files.push_back(file);
  // "w-2" comes before "w-10".
  if (first().member == Member::kHost) {
    std::ranges::sort(files, [](const ProfileFile* a, const ProfileFile* b) {
      const int by_name = strverscmp(a->path.filename().c_str(), b->path.filename().c_str());
      return (by_name != 0 ? by_name : strverscmp(a->path.c_str(), b->path.c_str())) < 0;
    });
  }
  return files;
}

bool RunFiles::SharesProcessWith(const RunFiles& other) const {
  if (other.size() > size()) return other.SharesProcessWith(*this);
  return std::ranges::any_of(other.processes_,
                             [&](const auto& each) { return processes_.contains(each.first); });
}

bool RunFiles::IsOlderThan(const RunFiles& other) const {
  if (time_ && other.time_ && time_->start_ns != other.time_->start_ns)
    return time_->start_ns < other.time_->start_ns;
  if (written_ns_ != other.written_ns_) return written_ns_ < other.written_ns_;
  return strverscmp(first().path.c_str(), other.first().path.c_str()) < 0;
}

void RunFiles::Absorb(const RunFiles& other) {
  processes_.insert(other.processes_.begin(), other.processes_.end());
  machines_.insert(other.machines_.begin(), other.machines_.end());
  if (!world_size_) world_size_ = other.world_size_;
  written_ns_ = std::max(written_ns_, other.written_ns_);
  if (!other.time_) return;
  const WallTime own = time_.value_or(*other.time_);
  time_ = {std::min(own.start_ns, other.time_->start_ns),
           std::max(own.stop_ns, other.time_->stop_ns), own.ends && other.time_->ends};
}

std::vector<RunFiles> GroupIntoRuns(const std::vector<const ProfileFile*>& files) {
  return files.empty() ? RunList() : RunsOfTree(files, 0);
}

std::vector<std::vector<std::size_t>> GroupRanks(const std::vector<const RunFiles*>& runs) {
  std::vector<std::vector<std::size_t>> groups;
  std::map<const ProfileFile*, std::size_t> places;
  std::vector<const ProfileFile*> ranks;
  for (std::size_t place = 0; place < runs.size(); ++place) {
    if (runs[place] == nullptr || runs[place]->first().member != Member::kRank) {
      groups.push_back({place});
      continue;
    }
    places[&runs[place]->first()] = place;
    std::ranges::copy(runs[place]->files(), std::back_inserter(ranks));
  }
  for (const RunFiles& job : GroupIntoRuns(ranks)) {
    std::vector<std::size_t> group;
    for (const ProfileFile* file : job.files()) {
      if (places.contains(file)) group.push_back(places.at(file));
    }
    if (!group.empty()) groups.push_back(std::move(group));
  }
  std::ranges::sort(groups);
  return groups;
}

}  // namespace xplainer::profile
