#include "producers/producer.h"

#include "producers/gpu/gpu.h"
#include "producers/python/python.h"
#include "producers/pytorch/pytorch.h"
#include "producers/stated/stated.h"
#include "producers/tensorflow/tensorflow.h"
#include "producers/tpu/tpu.h"
#include "producers/xla/xla.h"
#include "producers/xla_cpu/xla_cpu.h"

namespace xplainer::producers {

std::span<const Producer* const> AllProducers() {
  static const std::vector<const Producer*> all = {
      &stated::Get(),     &pytorch::Get(), &python::Get(), &xla_cpu::Get(),
      &tensorflow::Get(), &xla::Get(),     &tpu::Get(),    &gpu::Get(),
  };
  return all;
}

}  // namespace xplainer::producers
