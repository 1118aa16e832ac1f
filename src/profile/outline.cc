#include "profile/outline.h"

#include <fmt/format.h>

#include "base/units.h"
#include "profile/diagnosis.h"
#include "profile/own_stats.h"
#include "profile/release_behind.h"
#include "wire/fields.h"
#include "xplainer/error.h"

namespace xplainer::profile {
namespace {

[[noreturn]] void ThrowForeign(const Source& source) {
  throw InputError(fmt::format(
      "{}: {}", source.name(),
      Diagnose(source.bytes()).value_or("this is not an XSpace profile; give an .xplane.pb file")));
}

bool IsWhole(const wire::Field& field) { return field.bytes.size() == field.word; }

// Reads the few stats that say whose plane this is and when the capture ran.
void ReadIdentity(PlaneOutline& outline) {
  const Plane plane = OwnStatsOf(outline.bytes, outline.cut_off);
  if (const Stat host = plane.Find(kHostStat); host.kind != StatKind::kNone) {
    outline.host = plane.Text(host);
  }
  const auto instant = [&](std::string_view name) {
    const std::optional<std::int64_t> ns = plane.Integer(plane.Find(name));
    return ns > 0 ? ns : std::nullopt;
  };
  outline.capture_start_ns = instant("profile_start_time");
  outline.capture_stop_ns = instant("profile_stop_time");
  outline.late_start_ns = plane.Integer(plane.Find(kLateStartStat)).value_or(0);
}

PlaneOutline OutlinePlane(const Source& source, const wire::Field& plane, ReleaseBehind& walk) {
  PlaneOutline outline{.bytes = plane.bytes, .cut_off = !IsWhole(plane)};
  bool merged = false;
  for (const wire::Field& field : wire::Fields(plane.bytes, outline.cut_off)) {
    walk.Reach(field.begin);
    // Other records also keep messages in field 1, but with other types in them.
    const std::uint32_t number = field.number();
    if (number <= 6 && field.tag != (number == 1 ? wire::VarintTag(1) : wire::BytesTag(number))) {
      if (outline.name.empty()) ThrowForeign(source);
      continue;
    }
    if (!IsWhole(field)) continue;
    if (number == 2) outline.name = field.bytes;
    if (number == 4) ++outline.event_types;
    if (number == 5) merged = merged || field.bytes.find(kHostStat) != std::string_view::npos;
  }
  if (merged || outline.name == "Task Environment") ReadIdentity(outline);
  return outline;
}

// Returns whether the file is whole.
bool ReadTopLevel(const Source& source, Outline& outline) {
  const std::string_view bytes = source.bytes();
  ReleaseBehind walk(source, bytes.data());
  wire::Fields fields(bytes, /*cut_off=*/true);
  const char* whole_up_to = bytes.data();
  for (const wire::Field& field : fields) {
    const bool whole = field.tag != wire::BytesTag(field.number()) || IsWhole(field);
    if (whole) whole_up_to = fields.position();
    if (field.tag == wire::BytesTag(1)) {
      outline.planes.push_back(OutlinePlane(source, field, walk));
    } else if (field.number() > 4) {
      outline.unknown_fields += whole ? 1 : 0;
    } else if (field.tag != wire::BytesTag(field.number())) {
      throw wire::Malformed("a field has the wrong type", field.begin, false);
    } else if (whole) {
      (field.number() == 2   ? outline.errors
       : field.number() == 3 ? outline.warnings
                             : outline.hostnames)
          .emplace_back(field.bytes);
    }
  }
  return whole_up_to == bytes.data() + bytes.size() && !source.cut_off();
}

// A failed capture may have no planes. Other records have binary data in the same fields.
bool HoldsOnlyMessages(const Outline& outline) {
  std::string all;
  for (const auto* list : {&outline.errors, &outline.warnings, &outline.hostnames}) {
    for (const std::string& text : *list) all += text;
  }
  return !all.empty() && IsText(all) && outline.unknown_fields == 0;
}

std::string DescribeLoss(const Source& source, const Outline& outline) {
  const std::string size = FormatBytes(static_cast<double>(source.bytes().size()));
  if (outline.planes.empty() || !outline.planes.back().cut_off) {
    return fmt::format(
        "the file is cut off after {}, and any planes and messages after that are lost", size);
  }
  return fmt::format(
      "the file is cut off after {}, inside plane {}: the rest of that plane, with the names of "
      "its events, and any later planes are lost",
      size, outline.planes.back().name);
}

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

}  // namespace

bool StartsLikeXSpace(std::string_view start) {
  // Text that starts with an empty line passes for a field.
  constexpr std::size_t kTextBytes = 256;
  if (IsText(start.substr(0, kTextBytes))) return false;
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

Outline ReadOutline(const Source& source, bool salvage) {
  Outline outline;
  bool whole = false;
  try {
    whole = ReadTopLevel(source, outline);
  } catch (const wire::Malformed& error) {
    const bool begins_like_a_profile = source.bytes().starts_with('\n');
    // Another record's first field can pass for a plane, but not its first few bytes.
    constexpr std::ptrdiff_t kHeadBytes = 8;
    const bool fails_at_once = error.at() - source.bytes().data() < kHeadBytes && !error.overruns();
    if ((!begins_like_a_profile || fails_at_once) && outline.planes.empty()) ThrowForeign(source);
    ThrowDamaged(source, static_cast<std::size_t>(error.at() - source.bytes().data()),
                 error.what());
  }
  if (outline.planes.empty() && (!whole || !HoldsOnlyMessages(outline))) ThrowForeign(source);
  if (whole) return outline;
  if (Diagnose(source.bytes())) ThrowForeign(source);
  outline.loss = DescribeLoss(source, outline);
  if (!salvage) {
    throw InputError(
        fmt::format("{}: truncated: {}; copy it again, or read what is whole with --salvage",
                    source.name(), *outline.loss));
  }
  return outline;
}

void ThrowDamaged(const Source& source, std::size_t offset, std::string_view cause) {
  if (Diagnose(source.bytes())) ThrowForeign(source);
  throw InputError(
      fmt::format("{}: the profile is damaged at byte {} ({}); copy or capture it again",
                  source.name(), offset, cause));
}

}  // namespace xplainer::profile
