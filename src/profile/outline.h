#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/source.h"

namespace xplainer::profile {

// In a merged profile, the plane stat that names each plane's host.
inline constexpr std::string_view kHostStat = "xplainer_host";
// In a merged or trimmed profile, all hosts count from one `profile_start_time`, as other tools
// need. This stat beside it says how much later the host's own capture began.
inline constexpr std::string_view kLateStartStat = "xplainer_late_start_ns";

struct PlaneOutline {
  std::string_view bytes;
  std::string name;
  bool cut_off = false;
  std::size_t event_types = 0;
  std::optional<std::string> host;
  // From the plane "Task Environment", in nanoseconds since the epoch.
  std::optional<std::int64_t> capture_start_ns;
  std::optional<std::int64_t> capture_stop_ns;
  std::int64_t late_start_ns = 0;
};

// The top level of a profile, which is quick to read at any size.
struct Outline {
  std::vector<PlaneOutline> planes;
  std::vector<std::string> errors;
  std::vector<std::string> warnings;
  std::vector<std::string> hostnames;
  std::size_t unknown_fields = 0;
  // For a salvaged file, a sentence on what is lost.
  std::optional<std::string> loss;
};

// Throws InputError, with the likely cause, for anything but a profile; for a cut-off one too,
// unless `salvage`.
Outline ReadOutline(const Source& source, bool salvage);

// By its first plane, which may be cut off.
bool StartsLikeXSpace(std::string_view start);

// Throws the InputError for a profile that is malformed at this byte.
[[noreturn]] void ThrowDamaged(const Source& source, std::size_t offset, std::string_view cause);

}  // namespace xplainer::profile
