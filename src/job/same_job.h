#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "job/profile_file.h"

// The rule for which files are one run of one job.
namespace xplainer::profile {

// The ranks of a job reach their profilers within this of each other, and starting the job again
// takes longer.
inline constexpr std::int64_t kStartsApartNs = 5 * kNsPerSecond;
// With the skew of machines' clocks, and ranks that were held up.
inline constexpr std::int64_t kClocksApartNs = 60 * kNsPerSecond;

// What tells a process from the others of its job.
struct ProcessName {
  std::string name;
  std::int64_t rank = 0;

  auto operator<=>(const ProcessName&) const = default;
};

// One capture of one job: a file for each process. The files must outlive it.
class RunFiles {
 public:
  explicit RunFiles(const ProfileFile& file);

  // By rank, or by name.
  std::vector<const ProfileFile*> files() const;
  // It stands for all in what they share.
  const ProfileFile& first() const { return *processes_.begin()->second; }
  std::size_t size() const { return processes_.size(); }
  const std::optional<WallTime>& time() const { return time_; }
  const std::optional<std::int64_t>& world_size() const { return world_size_; }
  const std::set<std::string>& machines() const { return machines_; }
  const std::map<std::string, WallTime>& machine_times() const { return machine_times_; }
  std::int64_t written_ns() const { return written_ns_; }

  bool SharesProcessWith(const RunFiles& other) const;
  // By the wall clock where both state one, and then by when they were written.
  bool IsOlderThan(const RunFiles& other) const;
  void Absorb(const RunFiles& other);

 private:
  std::multimap<ProcessName, const ProfileFile*> processes_;
  std::optional<WallTime> time_;
  std::optional<std::int64_t> world_size_;
  std::set<std::string> machines_;
  std::map<std::string, WallTime> machine_times_;
  std::int64_t written_ns_;
};

// Where the files leave a choice, as two jobs that ran at once do, those that lie nearest to each
// other go together.
std::vector<RunFiles> GroupIntoRuns(const std::vector<const ProfileFile*>& files);

// Files that were given by name are taken at the user's word, whatever their clocks say.
enum class Given : std::uint8_t { kInFolders, kByName };

// For runs that were named one by one: the places of those that are ranks of one job, together.
// A null one stays alone.
std::vector<std::vector<std::size_t>> GroupRanks(const std::vector<const RunFiles*>& runs,
                                                 Given given);

// Whether anything but a number in its name says that it is a part of a job.
bool IsKnownAsRank(const RunFiles& run);

// Of ranks that are read as one job, those that ended before the others began, and so may be left
// from an earlier run.
std::vector<const ProfileFile*> DoubtfulRanks(std::vector<const ProfileFile*> files, Given given);

}  // namespace xplainer::profile
