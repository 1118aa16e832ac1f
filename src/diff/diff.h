#pragma once

#include <vector>

#include "diff/match.h"
#include "diff/record.h"
#include "diff/totals_gate.h"
#include "stats/gate.h"
#include "xplainer/report.h"

namespace xplainer::diff {

struct Question {
  analysis::Grouping by = analysis::Grouping::kScope;
  bool calls = false;  // The records are of calls, not steps.
  Pattern match;       // Keeps the causes whose name matches.
  stats::Policy policy;
  bool chosen_marker = false;  // The user said what a step is, whatever it is called.
  Allowances allowances;
  bool per_sample = false;  // The records' times are for one sample.
};

// Tables `verdict`, `causes`, `differences` and `totals`, and the gate's outcome. Each side has a
// run or more.
Report Diff(const BySide<std::vector<RunRecord>>& runs, const Question& question);

}  // namespace xplainer::diff
