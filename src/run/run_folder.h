#pragma once

#include <filesystem>

namespace xplainer::run {

// A name for a folder, from the time, that `parent` does not hold yet.
std::filesystem::path NewStampedPath(const std::filesystem::path& parent);

// A new run in a log folder, as the frameworks' profilers make one. It overwrites nothing.
class RunFolder {
 public:
  // Throws UsageError if it cannot be made.
  explicit RunFolder(const std::filesystem::path& log_folder);

  const std::filesystem::path& path() const { return path_; }
  // What a process was writing when it was killed.
  void RemoveDrafts() const;
  // Beside older runs an empty one stays, so that no gate takes an old run for this one.
  void RemoveIfEmptyAndAlone() const;
  void RemoveIfEmpty() const;

 private:
  std::filesystem::path path_;
  std::filesystem::path outermost_made_;
  bool has_neighbours_ = false;
};

}  // namespace xplainer::run
