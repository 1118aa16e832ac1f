#pragma once

#include "activity/stated_run.h"
#include "xplainer/table.h"

// The tables of what `xplainer run` states. For any other profile they have no rows.
namespace xplainer::analysis {

Table WholeRunTable(const activity::WholeRun& run, double counted_step_ps);
Table SettingsTable(const activity::JobSettings& settings);

}  // namespace xplainer::analysis
