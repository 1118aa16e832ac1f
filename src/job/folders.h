#pragma once

#include <cstddef>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "base/findings.h"
#include "job/file_names.h"
#include "xplainer/input.h"

// From what the user gave to the files of runs. job/same_job.h has the rule.
namespace xplainer::profile {

// Replaces each folder by the profiles of its run: the one named, or else the newest. A file whose
// events are in the others is left out.
std::vector<Input> FindProfiles(const std::vector<Input>& inputs,
                                const std::optional<std::string>& run, Findings& findings,
                                const std::stop_token& stop = {});

// For inputs that stand for the repeats of a job, an input for each run, to make a Job of. A folder
// of several log folders gives the newest run of each, and ranks of one job become one input.
std::vector<Input> EachRun(const std::vector<Input>& inputs, const std::optional<std::string>& run,
                           const std::stop_token& stop = {});

// Keeps an exact copy of `original`, which lies beside it, from being found as one more host.
void NoteOriginal(const std::string& path, const std::string& original);

// A remote folder is first sketched here, as files that have their sizes but only these parts.
struct FileEnds {
  std::string path;
  std::size_t head_bytes;
  std::size_t tail_bytes;
};
std::vector<FileEnds> EndsToSketch(const std::string& folder);

struct NeededFiles {
  // Those that FindProfiles gives, or with `each_run` those of EachRun.
  std::vector<std::string> chosen;
  // Those whose ends did not say enough. Once a sketch has them whole, the choice may change.
  std::vector<std::string> unclear;
};
NeededFiles FilesNeeded(const std::string& folder, const std::optional<std::string>& run,
                        bool each_run);

// By the starts of its files. What cannot be looked at, such as a pipe, is taken for one.
bool HoldsProfile(const Input& input);

// False for a pipe.
bool CanReopen(const Input& file);

}  // namespace xplainer::profile
