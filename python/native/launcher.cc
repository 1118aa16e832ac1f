// The installed command. It finds the real one inside the package, beside the libraries that a
// wheel bundles, and becomes it. It needs only libc, so that repairing a wheel leaves it native.
#include <unistd.h>

#include <array>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace {

// Where installers put packages, seen from the folder in which they put commands.
constexpr std::array kPackageFolders = {
    "../lib/" XPLAINER_INTERPRETER "/site-packages",
    "../lib64/" XPLAINER_INTERPRETER "/site-packages",
    "../lib/" XPLAINER_INTERPRETER "/dist-packages",
    "../lib/python3/dist-packages",
    "..",  // pip install --target
};

using Path = std::array<char, std::size_t{2} * PATH_MAX>;

}  // namespace

int main(int /*argc*/, char** argv) {
  std::array<char, PATH_MAX> folder{};
  if (realpath("/proc/self/exe", folder.data()) == nullptr) {
    std::perror("xplainer: /proc/self/exe");
    return 2;
  }
  *std::strrchr(folder.data(), '/') = 0;

  Path path{};
  std::snprintf(path.data(), path.size(), "%s/" XPLAINER_INTERPRETER, folder.data());
  setenv("XPLAINER_INSTALLED_PYTHON",
         access(path.data(), X_OK) == 0 ? path.data() : XPLAINER_INTERPRETER, 1);
  for (const char* packages : kPackageFolders) {
    std::snprintf(path.data(), path.size(), "%s/%s/xplainer/bin/xplainer", folder.data(), packages);
    execv(path.data(), argv);
  }
  std::fprintf(
      stderr,
      "xplainer: its package is not beside %s; use `python -m xplainer`, or install it again\n",
      folder.data());
  return 2;
}
