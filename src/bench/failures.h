#pragma once

#include <cstdint>
#include <string_view>

namespace xplainer::bench {

// What the name of a column or metric says about work that failed.
enum class Tally : std::uint8_t {
  kNone,
  kFailures,   // A count, a share or a flag, as "num_errors" and "oom" are.
  kFlag,       // A failure if true, and a setting if it is a number, as "timeout" is.
  kErrorRate,  // Of requests, or of a model, whose rate is never 0.
  kSent,
  kCompleted,
};

Tally TallyOf(std::string_view name);

}  // namespace xplainer::bench
