#include "base/ci_marks.h"

#include <algorithm>

namespace xplainer {
namespace {

// The place of the next mark's second '#'.
std::size_t FindCiMark(std::string_view text, std::size_t from) {
  const auto is_letter = [](char c) { return (c | ' ') >= 'a' && (c | ' ') <= 'z'; };
  for (std::size_t at = from; (at = text.find("##", at)) != std::string_view::npos; ++at) {
    const std::string_view rest = text.substr(at + 2);
    const std::string_view::const_iterator end = std::ranges::find_if_not(rest, is_letter);
    if (end != rest.end() && *end == '[') return at + 1;
  }
  return std::string_view::npos;
}

}  // namespace

void DisarmCiMarks(std::string& text, std::string_view hash, std::size_t start) {
  if (FindCiMark(text, start) == std::string::npos) return;
  const std::string armed = text.substr(start);
  text.resize(start);
  std::size_t done = 0;
  for (std::size_t at = 0; (at = FindCiMark(armed, done)) != std::string::npos; done = at + 1)
    text.append(armed, done, at - done).append(hash);
  text.append(armed, done);
}

}  // namespace xplainer
