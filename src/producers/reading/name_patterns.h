#pragma once

#include <span>
#include <string_view>

#include "base/wildcards.h"
#include "producers/producer.h"

namespace xplainer::producers {

// Its patterns are as for MatchesAny. Users name their annotations freely, so a pattern should be
// no wider than the runtime's own names need.
struct NameRule {
  Role role;
  std::string_view patterns;
};

// Gives each type that is unclaimed the role of the first rule that matches it.
void ClassifyByName(const profile::Plane& plane, std::span<const NameRule> rules,
                    std::span<SpanType> types);

bool HasTypeMatching(const profile::Plane& plane, std::string_view patterns);

}  // namespace xplainer::producers
