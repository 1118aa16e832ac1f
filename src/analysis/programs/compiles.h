#pragma once

#include "analysis/capture.h"

namespace xplainer::analysis {

// Table `compiles`.
Report Compiles(Capture& capture);

}  // namespace xplainer::analysis
