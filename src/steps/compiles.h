#pragma once

#include <string>
#include <vector>

#include "activity/activity.h"

namespace xplainer::steps {

// What a compile made, as far as the profile shows.
struct CompiledFor {
  std::string shapes;  // Of its arguments.
  // How they differ from those of the time before; empty for a first compile.
  std::string reason;
};

// For each of the host's compiles. `activity` must have its timeline.
std::vector<CompiledFor> ExplainCompiles(const activity::Activity& activity);

}  // namespace xplainer::steps
