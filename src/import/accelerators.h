#pragma once

#include "import/trace.h"

// An accelerator that a trace does not record, or records in a form that is not read. The host's
// ops then only launch its work, and must not be taken for that work.
namespace xplainer::imports {

// The process of every host event that PyTorch's profiler wrote before Kineto, and still writes
// as torch.autograd.profiler.
inline constexpr std::string_view kLegacyHostProcess = "CPU functions";
inline constexpr std::string_view kLegacyGpuProcess = "CUDA functions";

// Raises `no_device_data` or `unsupported_device` with the accelerator's name and a remedy.
void ReportUnreadAccelerator(Trace& trace);

// The same for a trace that is not PyTorch's, and so has no ops at all.
void ReportPlainTrace(Trace& trace);

}  // namespace xplainer::imports
