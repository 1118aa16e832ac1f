#pragma once

#include "base/findings.h"
#include "topology/compare.h"
#include "topology/topology.h"

namespace xplainer::topology {

// Where a unit's direct links break the pattern that the rest of them follow.
OwnFaults CheckWiring(const Topology& unit, Findings& findings);

}  // namespace xplainer::topology
