#pragma once

#include "producers/producer.h"

namespace xplainer::producers::stated {

void ReadAllocations(const profile::Space& space, const std::stop_token& stop, Allocations& all);

}  // namespace xplainer::producers::stated
