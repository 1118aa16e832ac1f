#include "commands/record_kinds.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <string>

#include "base/compression.h"
#include "base/source.h"
#include "base/strings.h"
#include "bench/results.h"
#include "commands/topology/topo_inputs.h"
#include "import/formats.h"
#include "job/folders.h"
#include "message/form.h"
#include "profile/outline.h"
#include "replay/tfrecord.h"
#include "xplainer/error.h"
#include "xplainer/test_log.pb.h"

namespace xplainer {
namespace {

// Enough for the head that the importer looks at, even where compression has made it longer.
constexpr std::size_t kStartBytes = 2 * imports::kHeadBytes;

// Whether a command would open it, with --salvage if need be. Perfetto's packets pass for planes,
// but have no names.
bool OpensAsXSpace(const File& file) try {
  const auto stored =
      std::make_shared<const Source>(file.name(), File(dup(file.descriptor()), file.name()), false);
  const auto source = Source::Decompressed(stored, DetectCompression(stored->bytes()), {});
  const profile::Outline outline = profile::ReadOutline(*source, /*salvage=*/true);
  return outline.planes.empty() ||
         std::ranges::any_of(outline.planes, [](const auto& plane) { return !plane.name.empty(); });
} catch (const InputError&) {
  return false;
}

// A report in JSON may quote the words by which a trace is known.
bool IsReport(std::string_view start) { return start.starts_with(R"({"tables": )"); }

// Topologies and results have no signature, so only their readers can tell.
bool IsTopology(const Input& file, const std::stop_token& stop) try {
  Findings unheard;
  topo::Open(file, {}, stop, unheard);
  return true;
} catch (const InputError&) {
  return false;
}

std::optional<Record> KindOfResults(const Input& input, bool folder,
                                    const std::stop_token& stop) try {
  struct Commits : bench::ResultSink {
    void AddEntry(const pb::BenchmarkEntry& /*entry*/) override {}
    void EndFile(const std::string& /*file*/, const pb::TestResults& header) override {
      any = any || header.commit_id().has_changelist() || !header.commit_id().hash().empty();
    }
    bool any = false;
  } commits;
  Findings unheard;
  bench::ReadResults(input, commits, unheard, stop);
  return folder && commits.any ? Record::kHistory : Record::kResults;
} catch (const InputError&) {
  return std::nullopt;
}

}  // namespace

std::optional<Record> RecordOf(const Input& input, const std::stop_token& stop) {
  if (profile::HoldsProfile(input)) return Record::kProfile;
  std::error_code missing;
  const bool folder = std::filesystem::is_directory(input.path, missing);
  if (!folder && replay::OpenRecords(Source::OpenRaw(input, stop), stop)) return Record::kReplayLog;
  if (!folder && IsTopology(input, stop)) return Record::kTopology;
  return KindOfResults(input, folder, stop);
}

std::optional<std::string_view> KindOfRecord(const File& file, std::string_view path) {
  std::string stored(std::min<std::uint64_t>(file.Size(), kStartBytes), '\0');
  file.ReadAt(0, stored.data(), stored.size());
  if (replay::StartsLikeRecords(stored)) return "a replay log";
  const std::string start = DecompressStart(stored, DetectCompression(stored), imports::kHeadBytes);
  if (IsReport(start)) return std::nullopt;
  if (imports::FormatOf(start) != nullptr || OpensAsXSpace(file)) return "a captured profile";
  // A damaged one may still be mended.
  if (!message::HasControlBytes(stored)) return std::nullopt;
  if (profile::IsNamedAsProfile(path) || Contains(path, ".xplane.riegeli"))
    return "a captured profile";
  if (path.ends_with(".results.pb")) return "part of a benchmark history";
  return std::nullopt;
}

}  // namespace xplainer
