#include "producers/links.h"

#include "producers/planes.h"

namespace xplainer::producers {

Links::Links(const profile::Plane& plane) : plane_(&plane), on_device_(IsDevicePlane(plane)) {
  for (const Role role : LineRoles(plane)) kernel_lines_.push_back(role == Role::kKernel);
}

}  // namespace xplainer::producers
