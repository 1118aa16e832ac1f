#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>
#include <random>
#include <utility>

#include "base/file.h"
#include "base/file_notes.h"
#include "base/janitor.h"
#include "base/mapping.h"
#include "base/output_claim.h"
#include "base/strings.h"
#include "base/system.h"
#include "xplainer/error.h"

namespace xplainer {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kOutputBufferBytes = std::size_t{1} << 18;

// Follows links, also to a file that is not there yet. It stops at the name of a descriptor, where
// /dev/stdout leads, since the file behind that is not ours to replace.
fs::path FollowLinks(const std::string& given) {
  constexpr int kMostLinks = 40;
  std::error_code error;
  fs::path path = fs::absolute(given, error);
  for (int links = 0; links < kMostLinks; ++links) {
    const fs::path folder = fs::canonical(path.parent_path(), error);
    if (error) break;
    path = folder / path.filename();
    const fs::path next = fs::read_symlink(path, error);
    if (error || ListsDescriptors(folder)) break;
    path = folder / next;
  }
  return path;
}

[[noreturn]] void ThrowCannotWrite(const std::string& path) {
  throw Error(fmt::format("{}: cannot write: {}", path, SystemError()));
}

}  // namespace

std::optional<int> DescriptorNamed(const std::string& path) {
  if (path == "-") return STDOUT_FILENO;
  const fs::path target = FollowLinks(path);
  std::error_code missing;
  if (fs::equivalent(target.parent_path(), "/dev/fd", missing)) {
    return ParseNumber<int>(target.filename().string());
  }
  const std::optional<FileVersion> file = VersionOf(path);
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) {
    const std::optional<FileVersion> log = VersionOf(stream);
    if (file && log && file->SameFile(*log)) return stream;
  }
  return std::nullopt;
}

std::optional<std::string> FileToReplace(const std::string& path) {
  const fs::path target = FollowLinks(path);
  std::error_code missing;
  if (DescriptorNamed(path) || ListsDescriptors(target.parent_path()) ||
      (fs::exists(target, missing) && !fs::is_regular_file(target, missing))) {
    return std::nullopt;
  }
  return target.string();
}

void CheckWritable(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return;
  // The superuser may write anything, but a file that nobody may write was meant to stay.
  if ((status.st_mode & (S_IWUSR | S_IWGRP | S_IWOTH)) == 0 || access(path.c_str(), W_OK) != 0) {
    throw UsageError(fmt::format("{}: this file is read-only; give the output another name", path));
  }
}

// What is written has no name until it is whole, so that no end of the process leaves a part.
struct OutputFile::Draft {
  std::string target;
  OutputClaim::Terms terms;
  std::uint64_t compared_bytes = 0;
  CutWatch inputs;
  // Where it must have a name: on some file systems, and to replace another file.
  std::string path;
  std::optional<Janitor> janitor;

  void ChooseName() {
    // Not the process id, which containers that share a folder have in common.
    std::random_device random;
    path = fs::path(target).replace_filename(
        fmt::format(".xplainer-{:08x}{:08x}.tmp", random(), random()));
    janitor.emplace(path);
  }

  bool PutInPlace(const File& file) {
    const std::string written = path.empty() ? PathOfDescriptor(file.descriptor()) : path;
    const auto link_as = [&](const std::string& name) {
      return linkat(AT_FDCWD, written.c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) == 0;
    };
    if (!terms.writer.empty()) SetNote(written, kWriterNote, terms.writer);
    if (path.empty()) {
      if (link_as(target)) return true;
      ChooseName();
      if (!link_as(path)) return false;
    }
    return std::rename(path.c_str(), target.c_str()) == 0;
  }
};

OutputFile::OutputFile(File file) : file_(std::move(file)) {}

OutputFile::OutputFile(const std::string& path) {
  if (const std::optional<int> descriptor = DescriptorNamed(path)) {
    file_ = File(fcntl(*descriptor, F_DUPFD_CLOEXEC, 0), path == "-" ? "standard output" : path);
  } else if (const std::optional<std::string> target = FileToReplace(path)) {
    StartDraft(path, *target);
  } else {
    const int append = VersionOf(path) ? O_APPEND : 0;
    file_ = File(open(path.c_str(), O_WRONLY | O_CLOEXEC | append), path);
  }
  if (file_.descriptor() < 0) ThrowCannotWrite(path);
}

OutputFile::~OutputFile() = default;

void OutputFile::StartDraft(const std::string& path, const std::string& target) {
  CheckWritable(path);
  draft_ = std::make_unique<Draft>();
  draft_->target = target;
  draft_->terms = OutputClaim::TermsOf(path).value_or(OutputClaim::Terms());
  if (draft_->terms.refusal) {
    file_ = File(open(target.c_str(), O_RDONLY | O_CLOEXEC), path);
    return;
  }
  struct stat existing{};
  const mode_t mode =
      stat(target.c_str(), &existing) == 0 ? existing.st_mode & ACCESSPERMS : DEFFILEMODE;
  file_ = File(OpenNameless(fs::path(target).parent_path(), mode), path);
  if (file_.descriptor() >= 0) return;
  draft_->ChooseName();
  file_ = File(open(draft_->path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode), path);
}

void OutputFile::Store(std::string_view bytes) {
  if (!draft_ || !draft_->terms.refusal) {
    file_.Write(bytes);
    return;
  }
  if (bytes.size() > file_.Size() - draft_->compared_bytes)
    throw UsageError(*draft_->terms.refusal);
  std::string old(bytes.size(), '\0');
  file_.ReadAt(draft_->compared_bytes, old.data(), old.size());
  if (old != bytes) throw UsageError(*draft_->terms.refusal);
  draft_->compared_bytes += bytes.size();
}

void OutputFile::Write(std::string_view bytes) {
  if (buffer_.size() + bytes.size() > kOutputBufferBytes) Flush();
  if (bytes.size() > kOutputBufferBytes) {
    Store(bytes);
  } else {
    buffer_ += bytes;
  }
}

void OutputFile::Flush() {
  Store(buffer_);
  buffer_.clear();
}

void OutputFile::Commit() {
  Flush();
  if (!draft_) return;
  draft_->inputs.Check();
  if (draft_->terms.refusal && draft_->compared_bytes != file_.Size()) {
    throw UsageError(*draft_->terms.refusal);
  }
  if (draft_->terms.refusal) return;
  if (fsync(file_.descriptor()) != 0 || !draft_->PutInPlace(file_)) ThrowCannotWrite(file_.name());
  draft_.reset();
}

}  // namespace xplainer
