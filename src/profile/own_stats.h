#pragma once

#include <string_view>

#include "profile/plane.h"

// What a plane says of itself, which can be read without an index.
namespace xplainer::profile {

// `merge` and `trim` put this stat, with this text, before the first plane's lines. There it can be
// seen without reading or decompressing the rest.
inline constexpr std::string_view kRewrittenStat = "xplainer_origin";
inline constexpr std::string_view kRewrittenMark = "written by xplainer merge or trim";
// A trim puts it on the planes of threads, whose launches may since lack their kernels.
inline constexpr std::string_view kTrimmedStat = "xplainer_trimmed";
// A trim to whole steps states for how many picoseconds of them a device was idle before its first
// op, and after its last. The device's name follows these.
inline constexpr std::string_view kIdleBeforeStat = "xplainer_idle_before:";
inline constexpr std::string_view kIdleAfterStat = "xplainer_idle_after:";
// How the warning begins that a trim with holes in its time carries.
inline constexpr std::string_view kThinnedWarning = "`xplainer trim` left out events";

// A plane with only the stats of the encoded one, and their names. Throws wire::Malformed.
Plane OwnStatsOf(std::string_view plane, bool cut_off = false);

}  // namespace xplainer::profile
