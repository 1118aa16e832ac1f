#pragma once

#include <memory>
#include <span>

#include "producers/reading/reading.h"

namespace xplainer::producers {

// Scans a plane of threads once, for the host's timeline and for the readers' taps.
void ReadThreads(Reading& reading, const profile::Plane& plane,
                 std::span<const std::unique_ptr<Reader>> readers);

// A thread that a runtime started, on which no user code makes annotations.
bool IsPoolThread(const profile::Line& line);
bool IsInputPipelineThread(const profile::Line& line);

}  // namespace xplainer::producers
