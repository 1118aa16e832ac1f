#pragma once

#include <functional>
#include <vector>

#include "diff/causes.h"

// What is compared where a side has no steps: the time that each op takes for a call.
namespace xplainer::diff {

// Whether no run of a side has steps, though all runs have devices at work.
bool OnlyOpsCompare(const BySide<std::vector<RunRecord>>& runs);

// Fills the record's `op_times`.
void RecordOpTimes(analysis::Capture& capture, analysis::Grouping by, RunRecord& record);

// Visits each op with its time for a call, first those whose change adds up to most.
void ForEachOpTime(const BySide<std::vector<RunRecord>>& runs,
                   const std::function<void(const Cause&)>& visit);

}  // namespace xplainer::diff
