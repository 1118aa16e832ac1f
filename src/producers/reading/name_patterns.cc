#include "producers/reading/name_patterns.h"

#include <algorithm>
#include <vector>

#include "base/parallel.h"
#include "base/strings.h"

namespace xplainer::producers {
namespace {

struct NamePattern {
  explicit NamePattern(std::string_view pattern)
      : open_start(pattern.starts_with('*')), open_end(pattern.ends_with('*')), text(pattern) {
    if (open_start) text.remove_prefix(1);
    if (open_end) text.remove_suffix(1);
  }

  bool Matches(std::string_view name) const {
    if (open_start) return open_end ? Contains(name, text) : name.ends_with(text);
    return open_end ? name.starts_with(text) : name == text;
  }

  bool open_start;
  bool open_end;
  std::string_view text;
};

std::vector<NamePattern> ParsePatterns(std::string_view patterns) {
  std::vector<NamePattern> parsed;
  for (const std::string_view pattern : Split(patterns, '|')) parsed.emplace_back(pattern);
  return parsed;
}

bool AnyMatches(const std::vector<NamePattern>& patterns, std::string_view name) {
  return std::ranges::any_of(patterns, [&](const NamePattern& one) { return one.Matches(name); });
}

}  // namespace

void ClassifyByName(const profile::Plane& plane, std::span<const NameRule> rules,
                    std::span<SpanType> types) {
  std::vector<std::vector<NamePattern>> patterns;
  for (const NameRule& rule : rules) patterns.push_back(ParsePatterns(rule.patterns));
  ParallelForEach(types.size(), [&](std::size_t i) {
    for (std::size_t k = 0; k < rules.size() && types[i].unclaimed(); ++k) {
      if (AnyMatches(patterns[k], plane.event_types[i].name)) types[i].role = rules[k].role;
    }
  });
}

bool HasTypeMatching(const profile::Plane& plane, std::string_view patterns) {
  const std::vector<NamePattern> parsed = ParsePatterns(patterns);
  return std::ranges::any_of(plane.event_types, [&](const profile::EventType& type) {
    return AnyMatches(parsed, type.name);
  });
}

}  // namespace xplainer::producers
