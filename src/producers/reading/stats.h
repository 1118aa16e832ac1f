#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "import/facts.h"

// The event stats that reading activity looks at, by their slots in a profile::StatPicker.
namespace xplainer::producers::stat {

enum Slot : std::uint8_t {
  kHloOp,
  kHloModule,
  kProgramId,
  kTfOp,
  kOutermostAnnotation,
  kName,
  kDeviceOrdinal,
  kRunId,
  kCorrelationId,
  kScopeRangeId,
  kDeviceOffsetPs,
  kDeviceDurationPs,
  kProducer,
  kProducerType,
  kConsumer,
  kConsumerType,
  kRoot,
  kAsync,
  kStepNum,
  kFunctionCall,
  kLoaderStage,
  kKernelDetails,
  kCopyDetails,
  kDeviceId,
  kAllocatorName,
  kFlow,
  kLaunchLeadNs,
  kContinuesOp,
  kCallId,
};

inline constexpr auto kNames = std::to_array<std::string_view>({
    "hlo_op",
    "hlo_module",
    "program_id",
    "tf_op",
    "level 0",
    "name",
    "device_ordinal",
    "run_id",
    "correlation_id",
    "scope_range_id",
    "device_offset_ps",
    "device_duration_ps",
    "_p",
    "_pt",
    "_c",
    "_ct",
    "_r",
    "_a",
    "step_num",
    "tf_function_call",
    "_ipl_stage_id",
    "kernel_details",
    "memcpy_details",
    "device_id",
    "allocator_name",
    "flow",
    imports::fact::kLaunchLeadNs,
    imports::fact::kContinuesOp,
    imports::fact::kCallId,
});

template <class... Slots>
constexpr std::uint64_t Mask(Slots... slots) {
  return ((std::uint64_t{1} << slots) | ...);
}

}  // namespace xplainer::producers::stat
