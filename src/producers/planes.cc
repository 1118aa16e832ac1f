#include "producers/planes.h"

#include "base/strings.h"

namespace xplainer::producers {

bool IsDevicePlane(const profile::Plane& plane) {
  return plane.name.starts_with("/device:") && !Contains(plane.name, "Megascale") &&
         !Contains(plane.name, "MOSAIC") && !Contains(plane.name, "#Chip");
}

bool IsThreadPlane(const profile::Plane& plane) {
  return plane.name.starts_with("/host:") && plane.name != "/host:tfstreamz" && !plane.cut_off;
}

const Producer* ProducerOf(const profile::Plane& plane) {
  if (!IsDevicePlane(plane)) return nullptr;
  for (const Producer* producer : AllProducers()) {
    if (producer->LinesOf(plane)) return producer;
  }
  return nullptr;
}

std::vector<Role> LineRoles(const profile::Plane& plane) {
  const Producer* producer = ProducerOf(plane);
  // Without its dictionaries, a line's work cannot be told from its copies and markers.
  if (producer == nullptr || plane.cut_off) return std::vector(plane.lines.size(), Role::kOther);
  return *producer->LinesOf(plane);
}

bool HasOps(const profile::Plane& plane) {
  const std::vector<Role> roles = LineRoles(plane);
  for (std::size_t i = 0; i < roles.size(); ++i) {
    const bool work = roles[i] == Role::kOp || roles[i] == Role::kKernel;
    if (work && !plane.lines[i].chunks.empty()) return true;
  }
  return false;
}

std::vector<SpanType> SpanTypes(const profile::Plane& plane) {
  std::vector<SpanType> types(plane.event_types.size());
  for (std::size_t i = 0; i < types.size(); ++i) types[i].name = plane.event_types[i].name;
  for (const Producer* producer : AllProducers()) producer->Classify(plane, types);
  for (SpanType& type : types) {
    if (type.role != Role::kSync && type.role != Role::kBlockingCopy) continue;
    if (!type.awaits) type.awaits = Awaited::kResult;
    if (type.function.empty()) type.function = type.name;
  }
  return types;
}

}  // namespace xplainer::producers
