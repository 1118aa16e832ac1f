#pragma once

#include <string>

#include "base/janitor.h"

namespace xplainer {

// A private folder in the temp folder, which goes with all that it holds, however the process ends.
class ScratchFolder {
 public:
  ScratchFolder();

  const std::string& path() const { return path_; }

 private:
  std::string path_;
  Janitor janitor_;
};

}  // namespace xplainer
