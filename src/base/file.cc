#include "base/file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <system_error>
#include <utility>

#include "base/strings.h"
#include "base/system.h"
#include "xplainer/error.h"

namespace xplainer {
namespace {

// Repeats call(bytes done), a read or a write, until `size` bytes have moved.
template <class Call>
void Transfer(std::size_t size, std::string_view name, std::string_view verb, Call call) {
  for (std::size_t done = 0; done < size;) {
    const ssize_t moved = call(done);
    if (moved < 0 && errno == EINTR) continue;
    if (moved <= 0) {
      throw Error(fmt::format("{}: cannot {}: {}", name, verb,
                              moved < 0 ? SystemError() : "it shrank while it was open"));
    }
    done += static_cast<std::size_t>(moved);
  }
}

std::optional<FileVersion> VersionFrom(const struct stat& status) {
  constexpr std::uint64_t kNsPerSecond = 1'000'000'000;
  if (!S_ISREG(status.st_mode)) return std::nullopt;
  // Only equality matters, so a time past the year 2262 may wrap.
  return FileVersion{status.st_dev, status.st_ino, static_cast<std::uint64_t>(status.st_size),
                     static_cast<std::uint64_t>(ModifiedTime(status).tv_sec) * kNsPerSecond +
                         static_cast<std::uint64_t>(ModifiedTime(status).tv_nsec)};
}

}  // namespace

std::optional<FileVersion> VersionOf(const std::string& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 ? VersionFrom(status) : std::nullopt;
}

std::optional<FileVersion> VersionOf(int descriptor) {
  struct stat status{};
  return fstat(descriptor, &status) == 0 ? VersionFrom(status) : std::nullopt;
}

std::string SystemError() { return std::generic_category().message(errno); }

File::File(File&& other) noexcept
    : descriptor_(std::exchange(other.descriptor_, -1)), name_(std::move(other.name_)) {}

File& File::operator=(File&& other) noexcept {
  std::swap(descriptor_, other.descriptor_);
  std::swap(name_, other.name_);
  return *this;
}

File::~File() {
  if (descriptor_ >= 0) close(descriptor_);
}

File File::Temporary() {
  const std::string folder(Environment("TMPDIR", "/tmp"));
  std::string name = fmt::format("the temp folder {}", folder);
  if (const int nameless = OpenNameless(folder, S_IRUSR | S_IWUSR); nameless >= 0)
    return {nameless, std::move(name)};
  std::string path = folder + "/xplainer-XXXXXX";
  File file(mkostemp(path.data(), O_CLOEXEC), std::move(name));
  if (file.descriptor() < 0) {
    throw Error(fmt::format("cannot write in the temp folder {}: {}; set TMPDIR to another", folder,
                            SystemError()));
  }
  unlink(path.c_str());
  return file;
}

bool File::Reserve(std::uint64_t size_bytes) const {
  struct statvfs disk{};
  rlimit limit{};
  // Passing that limit would raise SIGXFSZ.
  return getrlimit(RLIMIT_FSIZE, &limit) == 0 && size_bytes <= limit.rlim_cur &&
         fstatvfs(descriptor_, &disk) == 0 && 2 * size_bytes <= disk.f_bavail * disk.f_frsize &&
         posix_fallocate(descriptor_, 0, static_cast<off_t>(size_bytes)) == 0;
}

std::uint64_t File::Size() const {
  struct stat status{};
  if (fstat(descriptor_, &status) != 0) throw Error(fmt::format("{}: {}", name_, SystemError()));
  return static_cast<std::uint64_t>(status.st_size);
}

void File::Write(std::string_view bytes) const {
  Transfer(bytes.size(), name_, "write", [&](std::size_t done) {
    return write(descriptor_, bytes.data() + done, bytes.size() - done);
  });
}

void File::WriteAt(std::uint64_t offset, std::string_view bytes) const {
  Transfer(bytes.size(), name_, "write", [&](std::size_t done) {
    return pwrite(descriptor_, bytes.data() + done, bytes.size() - done,
                  static_cast<off_t>(offset + done));
  });
}

void File::ReadAt(std::uint64_t offset, char* into, std::size_t size) const {
  Transfer(size, name_, "read", [&](std::size_t done) {
    return pread(descriptor_, into + done, size - done, static_cast<off_t>(offset + done));
  });
}

}  // namespace xplainer
