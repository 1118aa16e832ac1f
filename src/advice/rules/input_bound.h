#pragma once

#include <string>

#include "advice/rule.h"

namespace xplainer::advice {

// "a batch takes 21 ms, 97% in data.py:16 collate", or empty.
std::string WhereItLoads(const activity::StatedRun& run);

// Empty unless the loader's settings were recorded.
std::string RemedyByLoadersSettings(const Job& job);

}  // namespace xplainer::advice
