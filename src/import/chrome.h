#pragma once

#include "import/formats.h"

// Chrome's JSON: the PyTorch profiler's, JAX's, TensorFlow's, or one of plain events.
namespace xplainer::imports {

bool IsChromeTrace(std::string_view head);
void ConvertChromeTrace(Content& content, const ImportOptions& options, const File& xspace);
// Throws InputError unless it is a PyTorch trace in which a graph is captured.
CapturedGraphs ReadCapturedGraphs(Content& content, const std::stop_token& stop);

}  // namespace xplainer::imports
