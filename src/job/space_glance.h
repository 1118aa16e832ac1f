#pragma once

#include <optional>
#include <string_view>

#include "job/profile_file.h"

// What an XSpace says of itself, without a look at its events.
namespace xplainer::profile {

// The end of a file that holds the capture's times and the hosts' names, in real XSpaces and
// traces.
inline constexpr std::size_t kTailBytes = std::size_t{16} << 10;
// The start that holds the mark of a rewritten profile.
inline constexpr std::size_t kSpaceHeadBytes = std::size_t{4} << 10;

// Fills in what `bytes` state. They may be cut off or damaged, or have only their two ends.
void GlanceAtSpace(std::string_view bytes, ProfileFile& file);

// For the last kTailBytes alone.
void GlanceAtEndOfSpace(std::string_view tail, ProfileFile& file);

// Those that the planes' dictionaries name. Nothing if the planes cannot be walked.
std::optional<imports::Collectives> CollectivesOfSpace(std::string_view bytes);

}  // namespace xplainer::profile
