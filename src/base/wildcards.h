#pragma once

#include <algorithm>
#include <string_view>

namespace xplainer {

// `patterns` are names between bars. A * at either end of one stands for any text. Unlike a regular
// expression, they need no compiling.
inline bool MatchesAny(std::string_view name, std::string_view patterns) {
  while (!patterns.empty()) {
    std::string_view text = patterns.substr(0, patterns.find('|'));
    patterns.remove_prefix(std::min(text.size() + 1, patterns.size()));
    const bool open_start = text.starts_with('*');
    if (open_start) text.remove_prefix(1);
    const bool open_end = text.ends_with('*');
    if (open_end) text.remove_suffix(1);
    if (open_start ? (open_end ? name.find(text) != name.npos : name.ends_with(text))
                   : (open_end ? name.starts_with(text) : name == text))
      return true;
  }
  return false;
}

}  // namespace xplainer
