#include "base/scratch_folder.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>

#include "base/file.h"
#include "xplainer/error.h"

namespace xplainer {
namespace {

std::string MakePrivateFolder() {
  std::string path = std::filesystem::temp_directory_path() / "xplainer-XXXXXX";
  if (mkdtemp(path.data()) == nullptr) {
    throw Error(fmt::format("cannot make {}: {}; set TMPDIR", path, SystemError()));
  }
  return path;
}

}  // namespace

ScratchFolder::ScratchFolder() : path_(MakePrivateFolder()), janitor_(path_) {}

}  // namespace xplainer
