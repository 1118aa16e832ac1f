#include "job/same_job.h"

#include <algorithm>
#include <cstring>
#include <functional>
#include <limits>
#include <ranges>
#include <span>
#include <tuple>

#include "job/file_names.h"
#include "job/identify.h"

namespace xplainer::profile {
namespace {

using Member = ProfileFile::Member;
using RunList = std::vector<RunFiles>;
using Communicates = ProfileFile::Communicates;

// How far a rank can be behind the others of its machine, where no collective keeps them in step.
constexpr std::int64_t kHeldUpNs = 20 * kNsPerSecond;
// Where all the other ranks' clocks agree, they are synchronised, and to far better than this.
constexpr std::int64_t kSynchronisedNs = kNsPerSecond;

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

WallTime Spanning(const WallTime& a, const WallTime& b) {
  return {std::min(a.start_ns, b.start_ns), std::max(a.stop_ns, b.stop_ns), a.ends && b.ends};
}

// Whether one had ended before the other began, if their clocks agree.
bool AreApart(const WallTime& a, const WallTime& b) {
  return a.GapNs(b) > ((a.start_ns < b.start_ns ? a : b).ends ? 0 : kStartsApartNs);
}

bool AreApart(const RunFiles& a, const RunFiles& b) {
  return a.time() && b.time() && AreApart(*a.time(), *b.time());
}

// The longest time from the end of one to the start of the other on a machine that both are of,
// where no skew adds to it. 0 if they overlap, or if that is not known.
std::int64_t PauseNs(const RunFiles& a, const RunFiles& b) {
  if (a.machine_times().size() > b.machine_times().size()) return PauseNs(b, a);
  std::int64_t pause_ns = 0;
  for (const auto& [machine, time] : a.machine_times()) {
    const auto other = b.machine_times().find(machine);
    if (other != b.machine_times().end() &&
        (time.start_ns < other->second.start_ns ? time : other->second).ends)
      pause_ns = std::max(pause_ns, time.GapNs(other->second));
  }
  return pause_ns;
}

bool TookTurns(const RunFiles& a, const RunFiles& b) { return PauseNs(a, b) > 0; }

// Ranks that wait for each other in collectives run at the same time.
bool MayWaitForEachOther(const RunFiles& a, const RunFiles& b) {
  return CommunicationOf(a.first()) != Communicates::kNo ||
         CommunicationOf(b.first()) != Communicates::kNo;
}

bool StepsDiffer(const RunFiles& a, const RunFiles& b) {
  return a.first().first_step && b.first().first_step &&
         a.first().first_step != b.first().first_step;
}

// The more, the surer it is that two are of the same profiling cycle.
int Fit(const RunFiles& a, const RunFiles& b) {
  const bool overlap = !a.time() || !b.time() || a.time()->GapNs(*b.time()) <= 0;
  return (StepsDiffer(a, b) ? 0 : 2) + (overlap ? 1 : 0);
}
constexpr int kBestFit = 3;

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

bool NamesMeanRanks(const RunFiles& a, const RunFiles& b) {
  const ProfileFile& one = a.first();
  const ProfileFile& other = b.first();
  if (one.failed || other.failed) return true;
  if (a.time() && b.time() && !AreApart(a, b)) return true;
  if (one.own_time && other.own_time && !AreApart(*one.own_time, *other.own_time)) return true;
  return IsKnownAsRank(a) && IsKnownAsRank(b);
}

bool AreRanksOfOneJob(const RunFiles& a, const RunFiles& b) {
  if (a.SharesProcessWith(b)) return false;
  if (a.world_size() && b.world_size() && a.world_size() != b.world_size()) return false;
  if (!NamesMeanRanks(a, b)) return false;
  if (TookTurns(a, b) && (PauseNs(a, b) > kHeldUpNs || MayWaitForEachOther(a, b))) return false;
  if (a.time() && b.time()) return !AreApart(a, b) || !StepsDiffer(a, b);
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

bool HasBetterPartner(const RunFiles& run, const RunFiles& partner, const RunList& others,
                      Place place) {
  const int fit = Fit(run, partner);
  return fit < kBestFit && std::ranges::any_of(
                               others,
                               [&](const RunFiles& other) {
                                 return Fit(run, other) > fit && AreOneJob(other, run, place);
                               });
}

// If every part has as many captures, each one's newest go together, and so on. That holds even
// where clocks are further apart than profiling cycles, unless overlaps or steps say otherwise.
std::optional<RunList> JoinInOrder(const std::vector<RunList>& parts, Place place) {
  RunList joined = parts.front();
  for (const RunList& part : std::span(parts).subspan(1)) {
    if (part.size() != joined.size()) return std::nullopt;
    for (std::size_t i = 0; i < part.size(); ++i) {
      if (TookTurns(joined[i], part[i]) || !AreOneJob(joined[i], part[i], place) ||
          HasBetterPartner(part[i], joined[i], joined, place))
        return std::nullopt;
    }
    for (std::size_t i = 0; i < part.size(); ++i) joined[i].Absorb(part[i]);
  }
  return joined;
}

using Joins = std::function<bool(const RunFiles&, const RunFiles&)>;

// Of the runs that began up to `reach_ns` later, the nearest that `run` joins. `later` is newest
// first.
RunFiles* NearestOfItsJob(const RunFiles& run, RunList& later, std::int64_t reach_ns,
                          const Joins& joins) {
  for (RunFiles& other : std::views::reverse(later)) {
    if (other.time()->start_ns - run.time()->start_ns > reach_ns) break;
    if (other.time()->start_ns - run.time()->stop_ns > kClocksApartNs) break;
    if (joins(other, run)) return &other;
  }
  return nullptr;
}

// The nearest in time are joined first, so that a rank which missed a cycle takes no other's place.
RunList JoinNearest(RunList runs, const Joins& joins) {
  constexpr std::int64_t kFirstReachNs = 1'000'000;
  for (std::int64_t reach_ns = kFirstReachNs; runs.size() > 1; reach_ns *= 2) {
    const bool last = reach_ns > kClocksApartNs;
    SortNewestFirst(runs);
    RunList kept;
    for (RunFiles& run : runs) {
      RunFiles* job = NearestOfItsJob(
          run, kept, last ? std::numeric_limits<std::int64_t>::max() : reach_ns, joins);
      job != nullptr ? job->Absorb(run) : kept.push_back(std::move(run));
    }
    runs = std::move(kept);
    if (last) break;
  }
  return runs;
}

// Those that overlap are joined first. Ranks that do so in one capture have no skew in another.
RunList JoinByTime(RunList runs, Place place) {
  const RunList overlapping = JoinNearest(std::move(runs), [&](const auto& a, const auto& b) {
    return !AreApart(a, b) && !StepsDiffer(a, b) && AreOneJob(a, b, place);
  });
  const auto clocks_agree = [&](const RunFiles& a, const RunFiles& b) {
    return std::ranges::any_of(overlapping, [&](const RunFiles& run) {
      return run.SharesProcessWith(a) && run.SharesProcessWith(b);
    });
  };
  return JoinNearest(overlapping, [&](const RunFiles& a, const RunFiles& b) {
    return AreOneJob(a, b, place) &&
           (a.first().member != Member::kRank || !AreApart(a, b) || !clocks_agree(a, b));
  });
}

// The runs as one, if each has other ranks of one world, and they lie together or are all of it.
RunList JoinAsNamed(RunList runs, Place place) {
  RunFiles job = runs.front();
  for (const RunFiles& run : std::span(runs).subspan(1)) {
    if (run.world_size() != job.world_size() || job.SharesProcessWith(run) || !IsKnownAsRank(job) ||
        !IsKnownAsRank(run))
      return runs;
    job.Absorb(run);
  }
  if (place != Place::kOneFolder && job.world_size() != std::ssize(job)) return runs;
  return {std::move(job)};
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
RunList RunsOfTree(const std::vector<const ProfileFile*>& files, std::size_t shared, Given given) {
  std::vector<const ProfileFile*> own;
  std::map<std::string_view, std::vector<const ProfileFile*>> by_folder;
  for (const ProfileFile* file : files) {
    const std::string_view rest = std::string_view(file->path.native()).substr(shared);
    const std::size_t slash = rest.find('/');
    (slash == std::string_view::npos ? own : by_folder[rest.substr(0, slash)]).push_back(file);
  }
  std::vector<RunList> parts;
  const auto as_given = [&](RunList runs, Place place) {
    return given == Given::kByName ? JoinAsNamed(std::move(runs), place) : std::move(runs);
  };
  if (!own.empty()) parts.push_back(as_given(RunsOfOneFolder(own), Place::kOneFolder));
  for (const auto& [name, inner] : by_folder)
    parts.push_back(RunsOfTree(inner, shared + name.size() + 1, given));
  return as_given(JoinParts(std::move(parts), Place::kSeveralFolders), Place::kSeveralFolders);
}

// Of files in the order of their starts, how many ended before the rest began, by more than skew
// usually explains.
std::size_t CountEarly(const std::vector<const ProfileFile*>& files) {
  std::vector<std::pair<std::size_t, std::int64_t>> gaps_ns;
  WallTime so_far = *files.front()->time;
  for (std::size_t i = 1; i < files.size(); ++i) {
    const WallTime& time = *files[i]->time;
    if (AreApart(so_far, time)) gaps_ns.emplace_back(i, so_far.GapNs(time));
    so_far = Spanning(so_far, time);
  }
  std::size_t early = 0;
  for (const auto& [place, gap_ns] : gaps_ns) {
    const bool lone =
        gaps_ns.size() == 1 && files.size() > 2 && (place == 1 || place == files.size() - 1);
    if (gap_ns > (lone ? kSynchronisedNs : kStartsApartNs)) early = place;
  }
  return early;
}

// Likewise, but only those before a pause on one machine, which no wrong clock explains.
std::size_t CountBeforePause(const std::vector<const ProfileFile*>& files) {
  RunFiles so_far(*files.front());
  for (std::size_t i = 1; i < files.size(); ++i) {
    const RunFiles next(*files[i]);
    if (TookTurns(so_far, next) && MayWaitForEachOther(so_far, next)) return i;
    so_far.Absorb(next);
  }
  return 0;
}

}  // namespace

RunFiles::RunFiles(const ProfileFile& file)
    : processes_{{ProcessOf(file), &file}},
      time_(file.time),
      world_size_(file.world_size),
      written_ns_(file.written_ns) {
  if (!file.machine.empty()) machines_.insert(file.machine);
  if (!file.machine.empty() && file.time) machine_times_[file.machine] = *file.time;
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
  for (const auto& [machine, time] : other.machine_times_) {
    WallTime& own = machine_times_.try_emplace(machine, time).first->second;
    own = Spanning(own, time);
  }
  if (other.time_) time_ = Spanning(time_.value_or(*other.time_), *other.time_);
}

bool IsKnownAsRank(const RunFiles& run) {
  return run.size() > 1 || !run.first().ranked_by_name ||
         CommunicationOf(run.first()) == Communicates::kYes;
}

std::vector<const ProfileFile*> DoubtfulRanks(std::vector<const ProfileFile*> files, Given given) {
  std::erase_if(
      files, [](const ProfileFile* file) { return file->member != Member::kRank || !file->time; });
  if (files.empty()) return files;
  std::ranges::stable_sort(files, {}, [](const ProfileFile* file) { return file->time->start_ns; });
  files.resize(given == Given::kByName ? CountBeforePause(files) : CountEarly(files));
  return files;
}

std::vector<RunFiles> GroupIntoRuns(const std::vector<const ProfileFile*>& files) {
  return files.empty() ? RunList() : RunsOfTree(files, 0, Given::kInFolders);
}

std::vector<std::vector<std::size_t>> GroupRanks(const std::vector<const RunFiles*>& runs,
                                                 Given given) {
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
  if (ranks.empty()) return groups;
  for (const RunFiles& job : RunsOfTree(ranks, 0, given)) {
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
