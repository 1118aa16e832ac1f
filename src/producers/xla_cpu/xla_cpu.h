#pragma once

#include "producers/producer.h"

// XLA on CPU, whose ops are events on the host's threads.
namespace xplainer::producers::xla_cpu {

bool HasOps(const profile::Plane& threads);

}  // namespace xplainer::producers::xla_cpu
