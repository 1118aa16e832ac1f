#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "base/big_array.h"
#include "base/string_pool.h"

namespace xplainer::activity {

// An allocation or a release, with its allocator's totals after it. Negative sizes are unknown.
struct Allocation {
  std::int64_t at_ps;
  std::int64_t address;
  std::int64_t size_bytes;
  std::int64_t in_use_bytes;  // Reserved and allocated.
  std::uint32_t op;           // These two are numbers in Allocations::strings.
  std::uint32_t shape : 31;
  std::uint32_t frees : 1;
};

struct Allocator {
  BigArray<Allocation> events;  // In order of time.
  std::optional<std::int64_t> capacity_bytes;
  // Since the process began, so it can predate the capture.
  std::optional<std::int64_t> lifetime_peak_bytes;
  // Its totals lack all that was allocated before the capture.
  bool counts_from_capture = false;
};

struct Allocations {
  std::map<std::string, Allocator, std::less<>> by_name;
  StringPool strings;
};

}  // namespace xplainer::activity
