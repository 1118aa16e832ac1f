#pragma once

#include <cstdint>
#include <stop_token>
#include <string_view>
#include <vector>

#include "base/findings.h"
#include "base/time.h"
#include "profile/scan.h"

namespace xplainer::producers {

inline constexpr std::string_view kDroppedEventName = "Trace Buffers Dropped";

// kNone also where the ops that matter were not recorded, so that no others stand in for them.
enum class Work : std::uint8_t { kNone, kOnHostThreads, kOnDevicePlanes };

// Where a host's ops are.
Work WorkOf(const profile::Space& space);

// The spans in which a device says that it lost events, by start.
std::vector<TimeRange> DroppedSpans(const profile::Space& space, const profile::Plane& plane,
                                    const std::stop_token& stop);

bool SaysDroppedEvents(const profile::Space& space);

// Can this capture be trusted? `counts` are from a scan of every line.
void CheckCapture(const profile::Space& space, const profile::EventCounts& counts,
                  const std::stop_token& stop, Findings& findings);

}  // namespace xplainer::producers
