#include "run/run_folder.h"

#include <fmt/chrono.h>
#include <fmt/format.h>

#include <ctime>

#include "xplainer/error.h"

namespace xplainer::run {

namespace fs = std::filesystem;

fs::path NewStampedPath(const fs::path& parent) {
  std::error_code missing;
  for (std::time_t time = std::time(nullptr);; ++time) {
    std::tm local{};
    localtime_r(&time, &local);
    fs::path path = parent / fmt::format("{:%Y_%m_%d_%H_%M_%S}", local);
    if (!fs::exists(path, missing)) return path;
  }
}

RunFolder::RunFolder(const fs::path& log_folder)
    : path_(NewStampedPath(log_folder / "plugins" / "profile")), outermost_made_(path_) {
  std::error_code error;
  has_neighbours_ = !fs::is_empty(log_folder, error) && !error;
  while (outermost_made_.has_parent_path() && !fs::exists(outermost_made_.parent_path(), error) &&
         !error)
    outermost_made_ = outermost_made_.parent_path();
  fs::create_directories(path_, error);
  if (error) {
    throw UsageError(fmt::format("{}: cannot make this folder: {}; give -o another", path_.string(),
                                 error.message()));
  }
}

void RunFolder::RemoveDrafts() const {
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(path_, ignored)) {
    if (entry.path().extension() == ".draft") fs::remove(entry, ignored);
  }
}

void RunFolder::RemoveIfEmptyAndAlone() const {
  if (!has_neighbours_) RemoveIfEmpty();
}

void RunFolder::RemoveIfEmpty() const {
  std::error_code not_empty;
  for (fs::path folder = path_; fs::remove(folder, not_empty) && folder != outermost_made_;)
    folder = folder.parent_path();
}

}  // namespace xplainer::run
