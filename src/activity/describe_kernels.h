#pragma once

#include "activity/activity.h"

namespace xplainer::activity {

// Gives sites their traits, and ops what only their kernels' names tell. Sites must have their
// kinds and totals.
void DescribeKernels(Activity& activity);

}  // namespace xplainer::activity
