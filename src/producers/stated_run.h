#pragma once

#include "activity/stated_run.h"
#include "profile/space.h"

namespace xplainer::producers {

// From the stats that python/xplainer/_agent/statement.py appends.
activity::StatedRun ReadStatedRun(const profile::Space& space);

}  // namespace xplainer::producers
