#pragma once

#include "import/trace.h"

// Undoes what tracers and scripts do to a trace's events. Each repair raises a finding.
namespace xplainer::imports {

// Leaves out device work that has no duration, and gives any other such event one of 0.
// `has_ops` says that events of no known category may be work.
void SettleDurations(Trace& trace, bool has_ops);

// Keeps one of each event that the file lists several times.
void DropRepeatedEvents(Trace& trace);

// Leaves out events that lie far from the capture, and cuts those that last impossibly long.
void RepairTimes(Trace& trace);

}  // namespace xplainer::imports
