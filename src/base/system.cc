#include "base/system.h"

#include <fcntl.h>
#include <malloc.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <cstdint>
#include <fstream>

#include "base/strings.h"

namespace xplainer {

void ReturnFreedMemory() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

std::size_t ResidentFileBytes() {
  std::size_t pages = 0;
  // The third figure.
  std::ifstream("/proc/self/statm") >> pages >> pages >> pages;
  return pages * static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
}

void PreferPromptWakeUps() {
  // The kernel's sched_attr, whose header clashes with the C library's.
  struct {
    std::uint32_t size, policy;
    std::uint64_t flags;
    std::int32_t nice;
    std::uint32_t priority;
    std::uint64_t runtime_ns, deadline_ns, period_ns;
  } settings{};
  if (syscall(SYS_sched_getattr, 0, &settings, sizeof(settings), 0) != 0) return;
  // Since Linux 6.12, a thread with a shorter slice goes first.
  settings.runtime_ns = 100'000;
  syscall(SYS_sched_setattr, 0, &settings, 0);
}

void* GrowMapping(void* data, std::size_t bytes, std::size_t new_bytes) {
  return mremap(data, bytes, new_bytes, MREMAP_MAYMOVE);
}

void PreferHugePages(void* data, std::size_t bytes) {
  const std::size_t lead =
      reinterpret_cast<std::uintptr_t>(data) % static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  madvise(static_cast<char*>(data) - lead, lead + bytes, MADV_HUGEPAGE);
}

bool SetExtendedAttribute(const std::string& path, const char* name, std::string_view value) {
  return setxattr(path.c_str(), name, value.data(), value.size(), 0) == 0;
}

std::optional<std::string> ExtendedAttribute(const std::string& path, const char* name) {
  constexpr std::size_t kLongestValue = 512;
  std::string value(kLongestValue, '\0');
  const ssize_t size = getxattr(path.c_str(), name, value.data(), value.size());
  if (size < 0) return std::nullopt;
  value.resize(static_cast<std::size_t>(size));
  return value;
}

std::timespec ModifiedTime(const struct stat& status) { return status.st_mtim; }

int OpenNameless(const std::string& folder, mode_t mode) {
  const int descriptor = open(folder.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, mode);
  if (descriptor < 0 || access(PathOfDescriptor(descriptor).c_str(), F_OK) == 0) return descriptor;
  close(descriptor);
  return -1;
}

std::string PathOfDescriptor(int descriptor) {
  return "/proc/self/fd/" + std::to_string(descriptor);
}

bool ListsDescriptors(const std::filesystem::path& folder) {
  return folder.filename() == "fd" &&
         (folder.string().starts_with("/proc/") || folder == "/dev/fd");
}

std::string ProcessorName() {
  std::ifstream processors("/proc/cpuinfo");
  for (std::string line; std::getline(processors, line);) {
    if (line.starts_with("model name")) return std::string(Trim(line.substr(line.find(':') + 1)));
  }
  return {};
}

}  // namespace xplainer
