#pragma once

#include <filesystem>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "base/findings.h"
#include "job/same_job.h"

namespace xplainer::profile {

// The runs in and under one folder.
class FolderRuns {
 public:
  FolderRuns(const std::string& folder, const std::stop_token& stop);
  FolderRuns(const FolderRuns&) = delete;
  FolderRuns& operator=(const FolderRuns&) = delete;

  bool empty() const { return runs_.empty(); }
  const std::vector<ProfileFile>& files() const { return files_; }

  // The one named, or else the newest. Throws UsageError if none has that name.
  const RunFiles& Choose(const std::optional<std::string>& name, Findings& findings) const;

  struct Repeat {
    std::filesystem::path log_folder;
    // Null if no capture into that folder left a profile.
    const RunFiles* run;
    Findings findings;
  };
  // The newest run of each log folder. A folder that holds profiles itself is one log folder.
  std::vector<Repeat> Repeats() const;

 private:
  using Runs = std::vector<const RunFiles*>;

  // `among` are the runs, and `empty_runs` the failed ones, that `run` was chosen from.
  void ReportChoice(const RunFiles& run, const std::filesystem::path& folder, const Runs& among,
                    const std::vector<std::filesystem::path>& empty_runs, Findings& findings) const;
  void ReportLeftOut(const RunFiles& run, Findings& findings) const;
  void ReportFailedRepeats(Findings& findings) const;
  bool IsLeftover(const RunFiles& other, const RunFiles& run) const;
  Runs All() const;
  bool HoldsProfilesItself() const;
  const RunFiles& Newest() const;

  std::filesystem::path folder_;
  // The folders and the files of captures that failed.
  std::vector<std::filesystem::path> empty_runs_;
  std::vector<ProfileFile> files_;
  std::vector<const ProfileFile*> passed_over_;
  std::vector<RunFiles> runs_;
};

}  // namespace xplainer::profile
