#pragma once

#include <string_view>
#include <vector>

#include "producers/producer.h"
#include "profile/plane.h"

// What each plane, line and host event of a profile is for, as its producers say.
namespace xplainer::producers {

bool IsDevicePlane(const profile::Plane& plane);
// A plane of host threads.
bool IsThreadPlane(const profile::Plane& plane);

// Null unless it is a device plane.
const Producer* ProducerOf(const profile::Plane& plane);
// For each line of a plane.
std::vector<Role> LineRoles(const profile::Plane& plane);
// Whether a device plane has any work on it.
bool HasOps(const profile::Plane& plane);

// For each event type of a plane of threads.
std::vector<SpanType> SpanTypes(const profile::Plane& plane);

}  // namespace xplainer::producers
