#pragma once

#include "activity/activity.h"
#include "base/big_memory.h"

namespace xplainer::steps {

// Stands in for markers where the host has none.
BigVector<activity::Marker> InferHostMarkers(const activity::Activity& activity);

}  // namespace xplainer::steps
