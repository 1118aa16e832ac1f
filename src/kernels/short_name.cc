#include "kernels/short_name.h"

#include <algorithm>

#include "base/strings.h"
#include "kernels/signature.h"

namespace xplainer::kernels {
namespace {

bool IsNumeral(char c) { return c >= '0' && c <= '9'; }
bool IsLetterOrDigit(char c) { return IsNumeral(c) || ((c | ' ') >= 'a' && (c | ' ') <= 'z'); }

// Words are shorter, or have no digits. Tile sizes, as in "128x128x64", have one letter.
bool IsHash(std::string_view word) {
  constexpr std::size_t kShortestHash = 24;
  const auto is_upper = [](char c) { return c >= 'A' && c <= 'Z'; };
  return word.size() >= kShortestHash && std::ranges::count_if(word, IsNumeral) >= 2 &&
         std::ranges::none_of(word, is_upper);
}

std::string WithoutHashes(std::string_view name) {
  std::string shown;
  while (!name.empty()) {
    const auto size = std::ranges::find_if_not(name, IsLetterOrDigit) - name.begin();
    const std::string_view word =
        name.substr(0, std::max<std::size_t>(static_cast<std::size_t>(size), 1));
    shown.append(IsHash(word) ? "…" : word);
    name.remove_prefix(word.size());
  }
  return shown;
}

std::string_view ShortWord(std::string_view word, bool& cut) {
  // A library's kernel names its tiles and options after this.
  constexpr std::size_t kLongestKernel = 56;
  if (word.starts_with("Cijk_")) word = word.substr(0, word.find("_MI"));
  const bool absolute = word.starts_with('/') ||
                        word.substr(std::min<std::size_t>(1, word.size())).starts_with(":\\");
  if (absolute && !word.starts_with("/device:") && !word.starts_with("/host:") &&
      !word.starts_with("/job:"))
    return word.substr(word.find_last_of("/\\") + 1);
  cut = word.size() > kLongestKernel && word.find_first_of("/.:") == std::string_view::npos &&
        word.rfind('_', kLongestKernel) != std::string_view::npos;
  return cut ? word.substr(0, word.rfind('_', kLongestKernel)) : word;
}

// Digits that stand apart after a name: "layer_7" and "h.7", but not "fc1", "a.py:7" or "f32[7]".
std::size_t SiblingNumberAt(std::string_view name, std::size_t at) {
  if (at == 0 || !IsNumeral(name[at]) || IsNumeral(name[at - 1]) ||
      !Contains("_./", name.substr(at - 1, 1)))
    return 0;
  const auto end =
      static_cast<std::size_t>(std::ranges::find_if_not(name.substr(at), IsNumeral) - name.begin());
  return end == name.size() || Contains("/.:_ )", name.substr(end, 1)) ? end - at : 0;
}

}  // namespace

std::string ShortName(std::string_view name) {
  // Only a C++ kernel's name ends with its parameters.
  const bool signature = name.ends_with(')') && !name.starts_with('(') &&
                         (name.starts_with("void ") || name.find('(') < name.find(' '));
  const std::string readable = signature ? ReadableName(name) : std::string(name);
  std::string shown;
  for (const std::string_view each : Split(readable, ' ')) {
    const std::string word = each.starts_with("_Z") ? ReadableName(each) : std::string(each);
    bool cut = false;
    // In a sentence, marks may stand around it.
    const std::size_t begin = word.starts_with('(') ? 1 : 0;
    const std::size_t end = std::max(
        word.find_last_not_of(Contains(word.substr(begin), "(") ? ",;" : ",;)") + 1, begin);
    shown.append(word, 0, begin);
    shown.append(WithoutHashes(ShortWord(std::string_view(word).substr(begin, end - begin), cut)));
    shown.append(cut ? "…" : "").append(word, end).append(" ");
  }
  if (!shown.empty()) shown.pop_back();
  return shown;
}

std::string FoldedName(std::string_view name) {
  std::string folded;
  folded.reserve(name.size());
  for (std::size_t at = 0; at < name.size();) {
    const std::size_t digits = IsNumeral(name[at]) ? SiblingNumberAt(name, at) : 0;
    folded.push_back(digits > 0 ? '*' : name[at]);
    at += std::max<std::size_t>(digits, 1);
  }
  return folded;
}

std::string SharedName(std::string_view a, std::string_view b) {
  if (a == b) return std::string(a);
  std::string shared;
  for (std::size_t i = 0, k = 0; i < a.size() && k < b.size();) {
    if (a[i] == b[k] && !IsNumeral(a[i])) {
      shared.push_back(a[i++]);
      ++k;
      continue;
    }
    const std::string_view left = a.substr(i, std::max<std::size_t>(SiblingNumberAt(a, i), 1));
    const std::string_view right = b.substr(k, std::max<std::size_t>(SiblingNumberAt(b, k), 1));
    shared.append(left == right ? left : "*");
    i += left.size();
    k += right.size();
  }
  return shared;
}

}  // namespace xplainer::kernels
