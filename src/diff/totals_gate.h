#pragma once

#include <map>
#include <string>
#include <vector>

#include "diff/match.h"
#include "diff/record.h"
#include "stats/gate.h"
#include "xplainer/table.h"

namespace xplainer::diff {

// By the name of a total, the rise that it may have.
using Allowances = std::map<std::string, double, std::less<>>;

// Each is NAME=N%. Throws UsageError otherwise.
Allowances ParseAllowances(const std::vector<std::string>& options);

// In the unit of the total of this name.
std::string FormatTotal(std::string_view name, double value);

struct ComparedTotals {
  Table table;
  Outcome outcome = Outcome::kFine;
};

// Table `totals`. Where `trusted` is false, a gated total cannot be told.
ComparedTotals CompareTotals(const BySide<std::vector<RunRecord>>& runs,
                             const Allowances& allowances, bool trusted, Findings& findings);

}  // namespace xplainer::diff
