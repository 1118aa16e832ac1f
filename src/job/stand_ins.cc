#include "job/stand_ins.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>
#include <string>

#include "base/file_notes.h"
#include "base/strings.h"
#include "job/file_names.h"
#include "job/same_job.h"

namespace xplainer::profile {
namespace {

namespace fs = std::filesystem;
using Origin = ProfileFile::Origin;
using FileList = std::vector<const ProfileFile*>;

// The name that the trace's host has in a profile which is made of it.
std::vector<std::string> HostsOf(const ProfileFile& file) {
  if (!file.hosts.empty()) return file.hosts;
  if (file.is_trace && file.world_size) return {fmt::format("rank{}", file.rank.value_or(0))};
  return {file.machine.empty() ? Stem(file.path) : file.machine};
}

bool ShareAHost(const ProfileFile& a, const ProfileFile& b) {
  const std::vector<std::string> names = HostsOf(a);
  const std::vector<std::string> others = HostsOf(b);
  return std::ranges::find_first_of(names, others) != names.end();
}

bool MayOverlap(const ProfileFile& a, const ProfileFile& b) {
  return !a.time || !b.time || a.time->GapNs(*b.time) <= 0;
}

bool IsConvertedFrom(const ProfileFile& converted, const ProfileFile& trace) {
  if (!MayOverlap(converted, trace)) return false;
  if (converted.fingerprint) return converted.fingerprint == trace.fingerprint;
  // Earlier releases kept no fingerprint. One process is never in two captures at once.
  return converted.folder() == trace.folder() && converted.rank == trace.rank &&
         converted.time.has_value() == trace.time.has_value() && ShareAHost(converted, trace);
}

// The traces that a converted file could be of.
class TraceIndex {
 public:
  explicit TraceIndex(const std::vector<ProfileFile>& files) {
    for (const ProfileFile& file : files) {
      if (!file.is_trace || !file.fingerprint) continue;
      by_fingerprint_[*file.fingerprint].push_back(&file);
      by_rank_[{file.folder(), file.rank}].push_back(&file);
    }
  }

  // The one beside it, if there are copies.
  const ProfileFile* SourceOf(const ProfileFile& converted) {
    const ProfileFile* source = nullptr;
    for (const ProfileFile* trace : converted.fingerprint
                                        ? by_fingerprint_[*converted.fingerprint]
                                        : by_rank_[{converted.folder(), converted.rank}]) {
      if (IsConvertedFrom(converted, *trace) &&
          (source == nullptr || trace->folder() == converted.folder()))
        source = trace;
    }
    return source;
  }

 private:
  std::map<std::int64_t, FileList> by_fingerprint_;
  std::map<std::pair<fs::path, std::optional<std::int64_t>>, FileList> by_rank_;
};

// Leaves one of each trace and the files that were converted from it. That is a converted one,
// which is quicker to read, if it is certain to hold what the trace does now.
FileList WithoutConvertedTwins(std::vector<ProfileFile>& files) {
  TraceIndex traces(files);
  std::set<const ProfileFile*> twins;
  for (ProfileFile& file : files) {
    const ProfileFile* source =
        file.converted && file.origin != Origin::kRewritten ? traces.SourceOf(file) : nullptr;
    if (source == nullptr) continue;
    if (!file.fingerprint || file.folder() != source->folder() ||
        file.modified_ns < source->modified_ns || !twins.insert(source).second) {
      twins.insert(&file);
      continue;
    }
    ProfileFile stand_in = *source;
    stand_in.path = file.path;
    stand_in.is_trace = false;
    stand_in.converted = true;
    file = std::move(stand_in);
  }
  FileList left;
  for (const ProfileFile& file : files) {
    if (!twins.contains(&file)) left.push_back(&file);
  }
  return left;
}

// JAX and TensorFlow write a trace with each XSpace, which holds all that it does and more.
void DropTracesOfSpaces(FileList& files) {
  std::set<fs::path> xspaces;
  for (const ProfileFile* file : files) {
    if (!file->is_trace && !file->converted) xspaces.insert(WithoutCompression(file->path));
  }
  std::erase_if(files, [&](const ProfileFile* file) {
    return file->is_trace && (file->origin == Origin::kExported || !file->fingerprint) &&
           xspaces.contains(XSpaceBeside(file->path));
  });
}

// An exact copy cannot say so itself, and a trim of an earlier release may not.
bool IsNotedAsCopy(const ProfileFile& file) {
  const auto original = file.is_trace ? std::nullopt : NoteOn(file.path, kOriginalNote);
  std::error_code missing;
  return original && *original != file.path.filename() &&
         fs::exists(file.folder() / *original, missing);
}

// Of a merge and the trims of it, the largest is the whole.
bool IsPartOf(const ProfileFile& part, const ProfileFile& whole) {
  if (whole.folder() != part.folder() || !MayOverlap(part, whole) || !ShareAHost(part, whole))
    return false;
  const auto size = [](const ProfileFile& file) {
    std::error_code missing;
    return std::pair(fs::file_size(file.path, missing), file.path);
  };
  return size(part) < size(whole);
}

bool IsCapturedSpaceUnder(const ProfileFile& file, const fs::path& folder) {
  return !file.is_trace && !file.converted && file.origin == Origin::kProfiler &&
         IsWithin(file.folder(), folder);
}

// JAX's or TensorFlow's trace of a host, which may be all that is left of the capture.
bool IsHostsTrace(const ProfileFile& file) {
  return file.origin == Origin::kExported && file.member == ProfileFile::Member::kHost;
}

// Whether it was written since, beside that trace, and of its host.
bool Supersedes(const ProfileFile& rewritten, const ProfileFile& trace) {
  return rewritten.origin == Origin::kRewritten && rewritten.folder() == trace.folder() &&
         rewritten.modified_ns >= trace.modified_ns && ShareAHost(rewritten, trace);
}

// Only a run that was put away as one file, in a folder of its own, is more than a second copy.
bool RewrittenYieldsTo(const ProfileFile& rewritten, const ProfileFile& other) {
  if (other.origin == Origin::kRewritten) return IsPartOf(rewritten, other);
  if (other.origin == Origin::kExported && (!IsHostsTrace(other) || Supersedes(rewritten, other)))
    return false;
  return IsWithin(other.folder(), rewritten.folder()) ||
         IsWithin(rewritten.folder(), other.folder()) || !rewritten.time || !other.time ||
         rewritten.time->GapNs(*other.time) <= kStartsApartNs;
}

bool YieldsTo(const ProfileFile& file, const ProfileFile& other) {
  if (file.origin == Origin::kRewritten) return RewrittenYieldsTo(file, other);
  if (file.origin == Origin::kOtherTracer)
    return !file.time && IsCapturedSpaceUnder(other, file.folder());
  if (IsHostsTrace(file))
    return IsCapturedSpaceUnder(other, file.folder()) || Supersedes(other, file);
  return other.origin != Origin::kExported || IsHostsTrace(other);
}

// vLLM's front end runs no model.
bool IsFrontEnd(const ProfileFile* file) {
  return Contains(file->path.filename().string(), ".async_llm.");
}

template <class IsPassedOver>
Sifted Sift(const FileList& files, IsPassedOver is_passed_over) {
  Sifted sifted;
  for (const ProfileFile* file : files)
    (is_passed_over(*file) ? sifted.passed_over : sifted.kept).push_back(file);
  return sifted;
}

}  // namespace

Sifted SiftFound(std::vector<ProfileFile>& files) {
  FileList left = WithoutConvertedTwins(files);
  DropTracesOfSpaces(left);
  if (!std::ranges::all_of(left, IsFrontEnd)) std::erase_if(left, IsFrontEnd);
  return Sift(left, [&](const ProfileFile& file) {
    if (file.origin == Origin::kProfiler) return IsNotedAsCopy(file);
    return std::ranges::any_of(left,
                               [&](const ProfileFile* other) { return YieldsTo(file, *other); });
  });
}

Sifted SiftNamed(std::vector<ProfileFile>& files) {
  FileList left = WithoutConvertedTwins(files);
  DropTracesOfSpaces(left);
  return Sift(left, [&](const ProfileFile& file) {
    return file.origin == Origin::kRewritten && file.hosts.size() > 1 &&
           std::ranges::all_of(file.hosts, [&](const std::string& host) {
             return std::ranges::any_of(left, [&](const ProfileFile* other) {
               return other->origin != Origin::kRewritten && other->folder() == file.folder() &&
                      MayOverlap(file, *other) && HostsOf(*other).front() == host;
             });
           });
  });
}

}  // namespace xplainer::profile
