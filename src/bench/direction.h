#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "stats/verdict.h"

namespace xplainer::bench {

// "Tokens/s" is "_tokens_per_s", and "StepTime" "_step_time".
std::string AsWords(std::string_view text);

enum class Quantity : std::uint8_t {
  kUnknown,
  kTime,
  kRate,         // Or a speedup.
  kMemory,       // In use, so that 0 means that it was not measured.
  kAllocations,  // Their number or bytes for each operation, which may well be 0.
};

// What a metric's name and unit say that it is.
Quantity QuantityOf(std::string_view metric, std::string_view unit);

inline bool IsMemory(Quantity quantity) {
  return quantity == Quantity::kMemory || quantity == Quantity::kAllocations;
}

// A rate should be high, and the others low.
stats::Direction DirectionOf(Quantity quantity);

// Whether the harnesses themselves define this metric, so that its direction is no guess.
bool IsStandardMetric(std::string_view metric);

}  // namespace xplainer::bench
