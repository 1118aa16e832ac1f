#include "commands/record_kinds.h"

#include <unistd.h>

#include <algorithm>
#include <string>

#include "base/compression.h"
#include "base/pattern.h"
#include "base/source.h"
#include "import/import.h"
#include "message/form.h"
#include "profile/outline.h"
#include "replay/tfrecord.h"
#include "wire/fields.h"
#include "xplainer/error.h"

namespace xplainer {
namespace {

// Enough for the head that the importer looks at, even where compression has made it longer.
constexpr std::size_t kStartBytes = 2 * imports::kHeadBytes;

// An XPlane has an id, a name, and then only messages. Other outputs that begin with a message in
// field 1 (Perfetto, pprof, device listings, benchmark entries) do not fit that.
bool LooksLikePlane(const wire::Field& plane) {
  constexpr std::uint32_t kLastPlaneField = 6;
  bool has_content = false;
  for (const wire::Field& field : wire::Fields(plane.bytes, plane.bytes.size() < plane.word)) {
    if (field.tag == wire::VarintTag(1)) continue;
    if (field.number() > kLastPlaneField) break;
    if (field.number() == 1 || field.tag != wire::BytesTag(field.number())) return false;
    has_content = true;
  }
  return has_content;
}

bool StartsLikeXSpace(std::string_view start) {
  try {
    for (const wire::Field& field : wire::Fields(start, true)) {
      if (field.tag == wire::BytesTag(1)) return LooksLikePlane(field);
      // Errors, warnings and hostnames.
      if (field.number() > 4 || field.tag != wire::BytesTag(field.number())) break;
    }
  } catch (const wire::Malformed&) {
    return false;
  }
  return false;
}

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

}  // namespace

std::optional<std::string_view> KindOfRecord(const File& file, std::string_view path) {
  std::string stored(std::min<std::uint64_t>(file.Size(), kStartBytes), '\0');
  file.ReadAt(0, stored.data(), stored.size());
  if (replay::StartsLikeRecords(stored)) return "a replay log";
  const std::string start = DecompressStart(stored, DetectCompression(stored), imports::kHeadBytes);
  if (IsReport(start)) return std::nullopt;
  if (imports::IsTrace(start) || StartsLikeXSpace(start) || OpensAsXSpace(file))
    return "a captured profile";
  // A damaged one may still be mended.
  if (!message::HasControlBytes(stored)) return std::nullopt;
  static const Pattern profile_name(R"(\.(xplane\.(pb|riegeli)|trace\.json)(\.gz|\.zstd?)?$)");
  if (profile_name.Matches(path)) return "a captured profile";
  if (path.ends_with(".results.pb")) return "part of a benchmark history";
  return std::nullopt;
}

}  // namespace xplainer
