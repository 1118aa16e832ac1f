#pragma once

#include <vector>

#include "diff/match.h"
#include "diff/record.h"

namespace xplainer::diff {

// Where the runs' steps are known to hold different numbers of the same kind of sample, this turns
// their times into those for one sample. Gives whether it did.
bool ScaleToOneSample(BySide<std::vector<RunRecord>>& runs);

}  // namespace xplainer::diff
