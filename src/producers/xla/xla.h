#pragma once

#include "producers/producer.h"

// XLA's compiler and runtime on the host, as JAX, TensorFlow and PyTorch/XLA call them.
namespace xplainer::producers::xla {

bool RanJax(const profile::Plane& threads);

}  // namespace xplainer::producers::xla
