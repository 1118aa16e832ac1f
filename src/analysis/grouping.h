#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "activity/activity.h"

namespace xplainer::analysis {

enum class Grouping : std::uint8_t {
  kOp,
  kKernel,
  kCategory,
  kScope,
  kSource,
  kModule,
  kFramework,
  kPass,
};

// The values of --by, in the order of Grouping.
const std::vector<std::string>& GroupingNames();
Grouping GroupingNamed(std::string_view name);

// The row that a site's time goes to.
struct Group {
  std::string_view name;
  // Only where rows belong to one program.
  std::string_view module;
  std::optional<std::uint64_t> program_id;

  auto operator<=>(const Group&) const = default;
};

Group GroupOf(Grouping by, const activity::Op& op, const activity::Site& site);

// A cell for an id that may be unknown.
inline std::optional<std::string> IdText(std::optional<std::uint64_t> id) {
  return id ? std::optional(std::to_string(*id)) : std::nullopt;
}

}  // namespace xplainer::analysis
