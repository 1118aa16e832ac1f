#include "job/identify.h"

#include <fcntl.h>
#include <re2/re2.h>

#include <algorithm>
#include <cmath>
#include <memory>
#include <set>
#include <string>

#include "base/parallel.h"
#include "base/source.h"
#include "base/strings.h"
#include "base/time.h"
#include "import/clock.h"
#include "import/import.h"
#include "job/file_names.h"
#include "job/same_job.h"
#include "job/space_glance.h"
#include "xplainer/error.h"

namespace xplainer::profile {
namespace {

namespace fs = std::filesystem;

// Enough text for most headers and the first events, and the compressed bytes that nearly always
// give as much.
constexpr std::size_t kShortTextBytes = std::size_t{48} << 10;
constexpr std::size_t kShortPackedBytes = std::size_t{8} << 10;
// More than a block of zstd. A compressed file of this size is read to its end, where that matters.
constexpr std::size_t kLongPackedBytes = std::size_t{256} << 10;
// Kineto ends with the capture's bounds and some of the header.
constexpr std::size_t kTraceTailBytes = std::size_t{16} << 10;

// Null if it cannot be read. Unlike an input, it may be the output too: a glance is no reading.
std::unique_ptr<const Source> OpenToGlance(const fs::path& path) {
  if (!VersionOf(path.string())) return nullptr;
  File file(open(path.c_str(), O_RDONLY | O_CLOEXEC), path.string());
  if (file.descriptor() < 0) return nullptr;
  try {
    return std::make_unique<const Source>(path.string(), std::move(file), false);
  } catch (const Error&) {
    return nullptr;
  }
}

std::string StartOf(std::string_view stored, std::size_t packed_bytes, std::size_t size) {
  const Compression compression = DetectCompression(stored);
  return DecompressStart(
      compression == Compression::kNone ? stored : stored.substr(0, packed_bytes), compression,
      size);
}

std::string LongStartOf(std::string_view stored) {
  return StartOf(stored, kLongPackedBytes, imports::kHeadBytes);
}

// Takes a pass over a compressed file. Nothing if that is cut off or damaged.
std::optional<std::string> TraceTail(std::string_view stored, const std::stop_token& stop) {
  std::string tail;
  const auto keep = [&](std::string_view piece, std::size_t /*read*/) {
    CheckStop(stop);
    tail.append(piece.substr(piece.size() - std::min(piece.size(), kTraceTailBytes)));
    tail.erase(0, tail.size() - std::min(tail.size(), kTraceTailBytes));
  };
  const Compression compression = DetectCompression(stored);
  try {
    if (compression == Compression::kNone) {
      keep(stored, 0);
    } else if (!Decompress(stored, compression, "", keep)) {
      return std::nullopt;
    }
  } catch (const InputError&) {
    return std::nullopt;
  }
  return tail;
}

// For UTF-16. What is looked for is ASCII.
std::string WithoutZeros(std::string text) {
  std::erase(text, '\0');
  return text;
}

struct Glanced {
  ProfileFile file;
  bool is_profile = true;
  imports::TraceGlance trace;
  // It is PyTorch's, and too long a way leads to its end.
  bool tail_unseen = false;
};

bool StatesWallClock(const imports::TraceGlance& trace) {
  return trace.first_ns && imports::WallClockNs(trace.base_ns.value_or(0), *trace.first_ns);
}

void GlanceAtTraceFile(std::string_view stored, bool to_the_end, const std::stop_token& stop,
                       Glanced& glanced) {
  std::string head = StartOf(stored, kShortPackedBytes, kShortTextBytes);
  if (!imports::ReachesEvents(head)) head = LongStartOf(stored);
  if (!imports::IsTrace(head)) return;
  glanced.is_profile = true;
  glanced.file.fingerprint = imports::FingerprintOf(head);
  head = WithoutZeros(std::move(head));
  glanced.trace = imports::GlanceAtTrace(head, "");
  const bool packed = DetectCompression(stored) != Compression::kNone;
  const bool lacks = !glanced.trace.rank || !StatesWallClock(glanced.trace);
  std::optional<std::string> tail;
  if (!packed || to_the_end || (lacks && stored.size() <= kLongPackedBytes)) {
    tail = TraceTail(stored, stop);
    glanced.file.wanted_whole = !tail;
  }
  if (tail) glanced.trace = imports::GlanceAtTrace(head, WithoutZeros(*tail));
  glanced.tail_unseen = !tail && glanced.trace.of_pytorch;
  glanced.file.member =
      glanced.trace.of_xspace ? ProfileFile::Member::kHost : ProfileFile::Member::kOnlyProcess;
  if (!glanced.trace.of_pytorch) glanced.file.origin = ProfileFile::Origin::kOtherTrace;
}

std::int64_t WrittenNs(const ProfileFile& file) {
  static const RE2 stamp(R"(\.(\d{13,19})\.)");
  constexpr std::size_t kDigitsOfNs = 19;
  if (std::string digits; RE2::PartialMatch(file.path.filename().string(), stamp, &digits)) {
    digits.resize(kDigitsOfNs, '0');
    if (const auto ns = ParseNumber<std::int64_t>(digits)) return ClampInstant(*ns);
  }
  return FolderStampNs(file.folder()).value_or(file.modified_ns);
}

Glanced GlanceAt(const fs::path& path, bool to_the_end, const std::stop_token& stop) {
  CheckStop(stop);
  Glanced glanced{{.path = path, .is_trace = IsNamedAsJson(path), .modified_ns = ModifiedNs(path)}};
  ProfileFile& file = glanced.file;
  file.written_ns = WrittenNs(file);
  const std::unique_ptr<const Source> source = OpenToGlance(path);
  const std::string_view stored = source ? source->bytes() : "";
  if (file.is_trace) {
    // One that is named as a trace must be refused later, and not passed over.
    glanced.is_profile = Contains(path.filename().string(), "trace.json");
    file.member = ProfileFile::Member::kOnlyProcess;
    GlanceAtTraceFile(stored, to_the_end, stop, glanced);
  } else if (DetectCompression(stored) == Compression::kNone) {
    GlanceAtSpace(stored, file);
  } else {
    // No profiler compresses an XSpace, so such a file is rare and mostly small.
    constexpr std::size_t kMostUnpackedBytes = std::size_t{16} << 20;
    const bool small = stored.size() <= kLongPackedBytes;
    GlanceAtSpace(
        small ? StartOf(stored, kLongPackedBytes, kMostUnpackedBytes) : LongStartOf(stored), file);
  }
  return glanced;
}

// Whether what some versions of PyTorch write after the events could change which files are of one
// job: the rank, or what the times count from.
bool TailsMatter(std::vector<const Glanced*> unseen, std::size_t profiles) {
  std::erase_if(unseen, [](const Glanced* each) { return !each->trace.first_ns; });
  std::ranges::sort(unseen, {}, [](const Glanced* each) { return *each->trace.first_ns; });
  if (unseen.empty() || profiles < 2) return false;
  std::set<std::int64_t> ranks;
  bool clocks = true;
  for (std::size_t i = 0; i < unseen.size(); ++i) {
    const imports::TraceGlance& trace = unseen[i]->trace;
    clocks = clocks && StatesWallClock(trace);
    if (trace.rank) {
      ranks.insert(*trace.rank);
    } else if (i > 0 && *trace.first_ns - *unseen[i - 1]->trace.first_ns <= kStartsApartNs) {
      return true;
    }
  }
  const std::int64_t spread_ns = *unseen.back()->trace.first_ns - *unseen.front()->trace.first_ns;
  return !clocks && (ranks.size() < profiles || spread_ns > kClocksApartNs);
}

// Kineto rounds its base down to a quarter of a year, so one file's base tells that of another
// which was written within some weeks of it.
std::int64_t BaseLike(const Glanced& known, const Glanced& other) {
  constexpr std::int64_t kQuarterNs = 7'889'238 * kNsPerSecond;
  const Sum behind_ns = (Sum{other.file.written_ns} - known.file.written_ns) -
                        (Sum{*other.trace.first_ns} - known.trace.first_ns.value_or(0));
  return ClampInstant(*known.trace.base_ns +
                      Sum{std::llround(Ratio(behind_ns, kQuarterNs))} * kQuarterNs);
}

// The end of a long compressed trace takes a whole pass. So one is read, and the others only if
// that one has its rank there.
void SeeTails(std::vector<Glanced>& all, const std::stop_token& stop) {
  std::vector<Glanced*> unseen;
  for (Glanced& each : all) {
    if (each.tail_unseen && (!each.trace.rank || !StatesWallClock(each.trace)))
      unseen.push_back(&each);
  }
  if (!TailsMatter({unseen.begin(), unseen.end()}, all.size())) return;
  Glanced& newest = **std::ranges::max_element(
      unseen, {}, [](const auto* each) { return each->file.written_ns; });
  const bool had_rank = newest.trace.rank.has_value();
  newest = GlanceAt(newest.file.path, true, stop);
  ParallelFor(unseen.size(), [&](std::size_t i) {
    Glanced& each = *unseen[i];
    if (&each == &newest) return;
    if (!had_rank && newest.trace.rank && !each.trace.rank) {
      each = GlanceAt(each.file.path, true, stop);
    } else if (newest.trace.base_ns && each.trace.first_ns && !StatesWallClock(each.trace)) {
      each.trace.base_ns = BaseLike(newest, each);
    }
  });
}

void TakeFromTrace(const Glanced& glanced, ProfileFile& file) {
  const imports::TraceGlance& trace = glanced.trace;
  file.rank = trace.rank;
  file.world_size = trace.world_size;
  file.machine = trace.machine;
  if (!StatesWallClock(trace)) return;
  const Sum base_ns = trace.base_ns.value_or(0);
  file.time = {ClampInstant(base_ns + *trace.first_ns), ClampInstant(base_ns + trace.last_ns),
               trace.of_pytorch && !glanced.tail_unseen};
}

// Where the file itself has no rank.
void TakeFromNames(ProfileFile& file) {
  static const RE2 rank_within(R"((?i)(?:rank|worker|\btp)[-_]?(\d+))");
  static const RE2 rank_alone(R"((?i)rank[-_]?(\d+))");
  static const RE2 replica(R"((?i)(?:^|[-_])dp-?(\d+))");
  const std::string stem = Stem(file.path);
  const bool of_host = file.member == ProfileFile::Member::kHost;
  std::int64_t rank = 0;
  if (!file.rank && (of_host ? (file.converted && !file.hosts.empty() &&
                                RE2::FullMatch(file.hosts.front(), rank_alone, &rank)) ||
                                   RE2::FullMatch(stem, rank_alone, &rank)
                             : RE2::PartialMatch(stem, rank_within, &rank) ||
                                   RE2::FullMatch(LogFolderOf(file.folder()).filename().string(),
                                                  rank_alone, &rank)))
    file.rank = rank;
  RE2::PartialMatch(stem, replica, &file.replica);
  if (file.rank || (!of_host && !file.replica.empty())) file.member = ProfileFile::Member::kRank;
}

}  // namespace

std::vector<ProfileFile> Identify(const std::vector<fs::path>& paths, const std::stop_token& stop) {
  std::vector<Glanced> all(paths.size());
  ParallelFor(paths.size(), [&](std::size_t i) { all[i] = GlanceAt(paths[i], false, stop); });
  std::erase_if(all, [](const Glanced& each) { return !each.is_profile; });
  SeeTails(all, stop);
  std::vector<ProfileFile> files;
  for (Glanced& each : all) {
    if (each.file.is_trace) TakeFromTrace(each, each.file);
    TakeFromNames(each.file);
    files.push_back(std::move(each.file));
  }
  return files;
}

const imports::Collectives& CollectivesOf(const ProfileFile& file) {
  if (file.collectives) return *file.collectives;
  const std::unique_ptr<const Source> source = OpenToGlance(file.path);
  const std::string_view stored = source ? source->bytes() : "";
  if (file.is_trace) {
    // As much of a plain file as a sketch of it has.
    const bool packed = DetectCompression(stored) != Compression::kNone;
    file.collectives = imports::CollectivesIn(
        WithoutZeros(LongStartOf(packed ? stored : stored.substr(0, kLongPackedBytes))));
  } else {
    file.collectives =
        DetectCompression(stored) == Compression::kNone
            ? CollectivesOfSpace(stored)
            : CollectivesOfSpace(LongStartOf(stored)).value_or(imports::Collectives());
    file.wanted_whole = file.wanted_whole || !file.collectives;
  }
  return file.collectives ? *file.collectives : file.collectives.emplace();
}

std::pair<std::size_t, std::size_t> BytesToIdentify(const fs::path& path) {
  if (WithoutCompression(path) != path) return {kLongPackedBytes, 0};
  if (IsNamedAsJson(path)) return {kLongPackedBytes, kTraceTailBytes};
  return {kSpaceHeadBytes, kSpaceTailBytes};
}

}  // namespace xplainer::profile
