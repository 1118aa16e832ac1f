#pragma once

#include <cstdint>

// Each has a file in rules/. Of several that fit the same op or topic, the first is taken.
#define XPLAINER_RULES(RULE)    \
  RULE(kMissingKvCache)         \
  RULE(kWarmUpCapture)          \
  RULE(kPipelineBubble)         \
  RULE(kFrequentEvaluation)     \
  RULE(kFrequentCheckpoints)    \
  RULE(kSlowerElsewhere)        \
  RULE(kInputBound)             \
  RULE(kHostCallback)           \
  RULE(kHostBound)              \
  RULE(kRecompile)              \
  RULE(kEagerOps)               \
  RULE(kSyncEachStep)           \
  RULE(kDispatchBound)          \
  RULE(kTransferBound)          \
  RULE(kAllocatorBound)         \
  RULE(kModuleLoading)          \
  RULE(kUnexplainedIdle)        \
  RULE(kReduceEachMicroBatch)   \
  RULE(kSmallCollectives)       \
  RULE(kCommunication)          \
  RULE(kStraggler)              \
  RULE(kUndonatedArgument)      \
  RULE(kLayoutCopies)           \
  RULE(kCopies)                 \
  RULE(kRematerialisation)      \
  RULE(kPaddedDimensions)       \
  RULE(kFp32Products)           \
  RULE(kUnfusedAttention)       \
  RULE(kSeparateDequantisation) \
  RULE(kTrainingMode)           \
  RULE(kLowOccupancy)           \
  RULE(kFarFromRoof)            \
  RULE(kUnfusedOptimizer)       \
  RULE(kUnfusedElementwise)

namespace xplainer::advice {

#define XPLAINER_CODE(name) name,
enum class Code : std::uint8_t { XPLAINER_RULES(XPLAINER_CODE) };
#undef XPLAINER_CODE

}  // namespace xplainer::advice
