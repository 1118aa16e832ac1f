#pragma once

#include <string>
#include <string_view>

#include "activity/stated_run.h"

// Sets a remedy beside the job's recorded settings. A remedy names one as the user's code does.
namespace xplainer::advice {

// Whether it asks for a NAME=VALUE that the job has already.
bool IsInPlace(std::string_view remedy, const activity::JobSettings& settings);

// Adds the present values of those that it names: "raise num_workers (`num_workers` is 0)".
std::string WithPresentValues(std::string remedy, const activity::JobSettings& settings);

}  // namespace xplainer::advice
