#pragma once

#include "analysis/capture.h"

namespace xplainer::analysis {

// Tables `allocators`, `live` and `timeline` from the allocators' events, and those of MemoryPlans.
Report Memory(Capture& capture);

struct PeakMemory {
  Sum bytes = 0;
  std::string_view source;  // "allocator" or "compiler".
  std::map<std::string, Sum> by_owner;
  // An allocator's totals lack what was there before the capture, so the true peak may be any
  // higher.
  bool counts_from_capture = false;
};

// That of the fullest device's allocator, else the plan of the largest program that ran.
std::optional<PeakMemory> PeakMemoryOf(const activity::Activity& activity, TimeRange time);

}  // namespace xplainer::analysis
