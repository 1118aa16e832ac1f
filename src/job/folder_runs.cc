#include "job/folder_runs.h"

#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/strings.h"
#include "job/file_names.h"
#include "job/folders.h"
#include "job/identify.h"
#include "job/stand_ins.h"
#include "xplainer/error.h"

namespace xplainer::profile {
namespace {

namespace fs = std::filesystem;

std::set<fs::path> FoldersOf(const RunFiles& run) {
  std::set<fs::path> folders;
  for (const ProfileFile* file : run.files()) folders.insert(file->folder());
  return folders;
}

std::set<fs::path> LogFoldersOf(const RunFiles& run) {
  std::set<fs::path> folders;
  for (const fs::path& folder : FoldersOf(run)) folders.insert(LogFolderOf(folder));
  return folders;
}

// Null if there is none.
const RunFiles* NewestOf(const std::vector<const RunFiles*>& runs) {
  const RunFiles* timed = nullptr;
  const RunFiles* untimed = nullptr;
  for (const RunFiles* run : runs) {
    const RunFiles*& newest = run->time() ? timed : untimed;
    if (newest == nullptr || newest->IsOlderThan(*run)) newest = run;
  }
  if (timed == nullptr || untimed == nullptr) return timed != nullptr ? timed : untimed;
  return std::max(timed->written_ns(), timed->time()->stop_ns) >= untimed->written_ns() ? timed
                                                                                        : untimed;
}

bool LacksRanks(const RunFiles& run) { return run.world_size() > std::ssize(run); }

// Whether `other` is what remains of an earlier run, whose other files `run` has replaced.
bool MayBeLeftover(const RunFiles& other, const RunFiles& run) {
  const ProfileFile& file = other.first();
  if (file.member != run.first().member || file.member == ProfileFile::Member::kOnlyProcess ||
      !other.IsOlderThan(run) || other.SharesProcessWith(run))
    return false;
  const bool beside = file.folder() == run.first().folder();
  if (file.member == ProfileFile::Member::kHost)
    return beside && !run.machines().contains(file.machine);
  if (!IsKnownAsRank(other) && !IsKnownAsRank(run)) return false;
  return beside || (other.world_size() && other.world_size() != std::ssize(other));
}

bool IsNamed(const RunFiles& run, const std::string& name) {
  const auto ends_in_name = [&](const fs::path& path) {
    return ("/" + path.string()).ends_with("/" + name);
  };
  return std::ranges::any_of(run.files(), [&](const ProfileFile* file) {
    return ends_in_name(file->folder()) || ends_in_name(file->folder() / Stem(file->path));
  });
}

// Its folder, or its first file if the folder has other runs too.
fs::path PathOf(const RunFiles& run, const std::vector<const RunFiles*>& among) {
  const fs::path first = run.files().front()->path;
  const bool shared = std::ranges::any_of(among, [&](const RunFiles* other) {
    return other != &run && other->first().folder() == first.parent_path();
  });
  return shared ? first.parent_path() / Stem(first) : first.parent_path();
}

bool IsFile(const fs::path& path) {
  std::error_code missing;
  return fs::is_regular_file(path, missing);
}

// Whether this file was begun after the run's, or is one that the run lacks.
bool FileFailedAfter(const fs::path& file, const RunFiles& run) {
  if (std::ranges::count(run.files(), file, &ProfileFile::path) > 0) return false;
  return WrittenNs(file, ModifiedNs(file)) >=
         run.written_ns() - (LacksRanks(run) ? kClocksApartNs : 0);
}

// Whether a capture into this folder or file began after the run's.
bool FailedAfter(const fs::path& empty_run, const RunFiles& run) {
  if (IsFile(empty_run)) return FileFailedAfter(empty_run, run);
  const std::optional<std::int64_t> stamp_ns = FolderStampNs(empty_run);
  // A rank whose own `xplainer run` began with the others is only missing.
  if (stamp_ns && LacksRanks(run) && run.time() && *stamp_ns <= run.time()->start_ns) return false;
  const std::int64_t begun_ns = stamp_ns.value_or(ModifiedNs(empty_run));
  // A trace that was put there by hand has the time of that, unless it states its own.
  if (run.time() && LogFolderOf(run.first().folder()) == run.first().folder())
    return begun_ns > run.time()->start_ns;
  return begun_ns > run.written_ns() ||
         (begun_ns == run.written_ns() && empty_run > run.first().folder());
}

// Traces that were not written to their ends.
std::vector<fs::path> FailedFiles(const std::vector<ProfileFile>& files,
                                  std::vector<fs::path> unfinished) {
  std::set<std::string> patterns;
  for (const ProfileFile& file : files) {
    if (!unfinished.empty() && file.is_trace) patterns.insert(NamePattern(file.path));
  }
  std::erase_if(unfinished,
                [&](const fs::path& file) { return !IsNamedAsTrace(file.stem(), patterns); });
  for (const ProfileFile& file : files) {
    if (file.failed) unfinished.push_back(file.path);
  }
  return unfinished;
}

}  // namespace

FolderRuns::FolderRuns(const std::string& folder, const std::stop_token& stop)
    : folder_((fs::path(folder) / "").parent_path()) {
  Listing listing = ListProfiles(folder_);
  empty_runs_ = std::move(listing.empty_runs);
  files_ = Identify(listing.files, stop);
  // A run's folder may hold JSON that is no trace.
  std::set<fs::path> without_profiles;
  for (const fs::path& file : listing.files) without_profiles.insert(file.parent_path());
  for (const ProfileFile& file : files_) without_profiles.erase(file.folder());
  std::ranges::copy_if(
      without_profiles, std::back_inserter(empty_runs_), [&](const fs::path& each) {
        return each != folder_ && LogFolderOf(each) != each &&
               std::ranges::none_of(
                   files_, [&](const ProfileFile& file) { return IsWithin(file.path, each); });
      });
  std::ranges::copy(FailedFiles(files_, std::move(listing.unfinished)),
                    std::back_inserter(empty_runs_));
  Sifted sifted = SiftFound(files_);
  passed_over_ = std::move(sifted.passed_over);
  runs_ = GroupIntoRuns(sifted.kept);
}

FolderRuns::Runs FolderRuns::All() const {
  Runs all;
  all.reserve(runs_.size());
  for (const RunFiles& run : runs_) all.push_back(&run);
  return all;
}

// One whose process has a later capture beside it is an earlier cycle.
bool FolderRuns::IsLeftover(const RunFiles& other, const RunFiles& run) const {
  return MayBeLeftover(other, run) && std::ranges::none_of(runs_, [&](const RunFiles& later) {
           return other.IsOlderThan(later) && later.SharesProcessWith(other) &&
                  later.first().folder() == other.first().folder();
         });
}

// Folders that are numbered as those of whole runs are, and hold no profile.
void FolderRuns::ReportFailedRepeats(Findings& findings) const {
  // Often only one process of a job is profiled, while each has a folder for its logs.
  static const RE2 of_process("(?i)rank|node|host|worker|proc|task|gpu");
  const auto top_of = [&](const fs::path& path) {
    return *path.lexically_relative(folder_).begin();
  };
  std::set<fs::path> filled;
  for (const ProfileFile& file : files_) filled.insert(top_of(file.path));
  std::set<std::string> patterns;
  for (const RunFiles& run : runs_) {
    const std::vector<const ProfileFile*> files = run.files();
    const fs::path top = top_of(files.front()->path);
    if (top == top_of(files.back()->path) && !RE2::PartialMatch(top.string(), of_process))
      patterns.insert(NamePattern(top));
  }
  std::vector<std::string> failed;
  std::error_code ignored;
  for (const fs::path& inner : FoldersIn(folder_)) {
    if (!filled.contains(inner.filename()) && patterns.contains(NamePattern(inner)) &&
        LogFolderOf(inner) == inner && !fs::is_symlink(inner, ignored))
      failed.push_back(inner.string());
  }
  if (failed.empty()) return;
  findings.Fail(FindingCode::kEmptyRun,
                fmt::format("there is no profile in {}, unlike in the repeats beside it, so a "
                            "capture failed or has not ended; capture again, or remove that folder",
                            Listed(failed)));
}

bool FolderRuns::HoldsProfilesItself() const {
  return std::ranges::any_of(runs_,
                             [&](const RunFiles& run) { return FoldersOf(run).contains(folder_); });
}

// Profiles that were put in the folder itself are meant, unless one below it says that it is newer.
const RunFiles& FolderRuns::Newest() const {
  const RunFiles& newest = *NewestOf(All());
  if (!HoldsProfilesItself()) return newest;
  Runs own = All();
  std::erase_if(own, [&](const RunFiles* run) {
    return !FoldersOf(*run).contains(folder_) && !LogFoldersOf(*run).contains(folder_);
  });
  const RunFiles& meant = *NewestOf(own);
  return newest.time() && meant.time() && newest.time()->start_ns > meant.time()->start_ns ? newest
                                                                                           : meant;
}

void FolderRuns::ReportChoice(const RunFiles& run, const fs::path& folder, const Runs& among,
                              const std::vector<fs::path>& empty_runs, Findings& findings) const {
  const std::string name = PathOf(run, among).lexically_relative(folder).string();
  const auto failed = std::find_if(empty_runs.rbegin(), empty_runs.rend(),
                                   [&](const fs::path& empty) { return FailedAfter(empty, run); });
  const auto others = static_cast<std::size_t>(std::ranges::count_if(
      among, [&](const RunFiles* other) { return other != &run && !IsLeftover(*other, run); }));
  if (failed != empty_runs.rend()) {
    findings.Fail(FindingCode::kEmptyRun,
                  fmt::format("the newest run, {}, holds no profile, so its capture failed or has "
                              "not ended; the older run {} was read in its place",
                              failed->lexically_relative(folder).string(), name));
  } else if (others > 0) {
    findings.Info(
        FindingCode::kNewestRun,
        fmt::format("read run {}, the newest of {}; --run picks another", name, others + 1));
  } else if (FoldersOf(run).size() == 1 && run.first().folder() != folder) {
    findings.Info(FindingCode::kNewestRun, fmt::format("read run {}", name));
  }
}

void FolderRuns::ReportLeftOut(const RunFiles& run, Findings& findings) const {
  std::vector<std::string> stale;
  for (const RunFiles& other : runs_) {
    if (!IsLeftover(other, run)) continue;
    for (const ProfileFile* file : other.files())
      stale.push_back(file->path.lexically_relative(folder_).string());
  }
  if (!stale.empty()) {
    findings.Warn(FindingCode::kStaleRanks,
                  fmt::format("left out, as captured in an earlier run than the others: {}; if "
                              "only a clock is wrong, give all the files by name",
                              Listed(stale)));
  }
  const std::set<fs::path> folders = FoldersOf(run);
  for (const ProfileFile* file : passed_over_) {
    const fs::path beside = file->folder();
    if (std::ranges::none_of(folders, [&](const fs::path& own) {
          return IsWithin(own, beside) || IsWithin(beside, own);
        }))
      continue;
    findings.Info(FindingCode::kDerivedProfile,
                  fmt::format("{} is not a capture of its own, so it was left out",
                              file->path.lexically_relative(folder_).string()));
  }
}

const RunFiles& FolderRuns::Choose(const std::optional<std::string>& name,
                                   Findings& findings) const {
  const Runs all = All();
  Runs named = all;
  if (name) std::erase_if(named, [&](const RunFiles* run) { return !IsNamed(*run, *name); });
  if (named.empty()) {
    std::vector<std::string> names;
    for (const RunFiles* run : all) names.push_back(PathOf(*run, all).filename());
    throw UsageError(fmt::format("{}: there is no run '{}'; its runs are {}", folder_.string(),
                                 *name, Listed(names, 8)));
  }
  const RunFiles& run = name ? *NewestOf(named) : Newest();
  if (!name) ReportChoice(run, folder_, all, empty_runs_, findings);
  ReportLeftOut(run, findings);
  return run;
}

std::vector<FolderRuns::Repeat> FolderRuns::Repeats() const {
  std::map<fs::path, Runs> runs_of;
  std::map<fs::path, std::vector<fs::path>> empty_runs_of;
  for (const RunFiles& run : runs_) {
    for (const fs::path& log_folder : LogFoldersOf(run)) runs_of[log_folder].push_back(&run);
  }
  for (const fs::path& empty : empty_runs_) {
    const fs::path log_folder = LogFolderOf(IsFile(empty) ? empty.parent_path() : empty);
    empty_runs_of[log_folder].push_back(empty);
    if (IsFile(empty) || empty.parent_path().filename() == "profile") runs_of[log_folder];
  }
  std::set<const RunFiles*> outdated;
  for (const auto& [log_folder, runs] : runs_of) {
    const RunFiles* newest = NewestOf(runs);
    std::ranges::copy_if(runs, std::inserter(outdated, outdated.end()),
                         [&](const RunFiles* run) { return run != newest; });
  }
  for (const RunFiles& run : runs_) {
    if (std::ranges::any_of(runs_, [&](const RunFiles& other) { return IsLeftover(run, other); }))
      outdated.insert(&run);
  }
  std::vector<Repeat> repeats;
  for (const auto& [log_folder, runs] : runs_of) {
    const RunFiles* run = NewestOf(runs);
    // One that lies in several folders is taken once.
    if (run != nullptr && !outdated.insert(run).second) continue;
    Repeat& repeat = repeats.emplace_back(Repeat{log_folder, run});
    if (run == nullptr) continue;
    for (const fs::path& own : LogFoldersOf(*run))
      ReportChoice(*run, own, runs_of[own], empty_runs_of[own], repeat.findings);
    ReportLeftOut(*run, repeat.findings);
  }
  if (repeats.size() <= 1 || HoldsProfilesItself()) {
    repeats.assign(1, Repeat{folder_});
    repeats.front().run = &Choose(std::nullopt, repeats.front().findings);
  }
  if (!HoldsProfilesItself()) ReportFailedRepeats(repeats.back().findings);
  return repeats;
}

}  // namespace xplainer::profile
