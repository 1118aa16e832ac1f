#pragma once

#include <stop_token>

#include "base/content.h"
#include "import/trace.h"

namespace xplainer::imports {

// Reads on all threads. Throws InputError for a file that is damaged or past a limit; for a cut-off
// one too, unless `salvage`.
Trace ReadTrace(Content& content, bool salvage, const std::stop_token& stop);

}  // namespace xplainer::imports
