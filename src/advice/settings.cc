#include "advice/settings.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <vector>

#include "base/strings.h"

namespace xplainer::advice {
namespace {

struct Mention {
  std::string_view name;
  std::string_view present;
  std::string_view wanted;  // Empty if the remedy gives no value.
};

std::string_view TakeWord(std::string_view& text, std::string_view also) {
  const auto* end = std::ranges::find_if(text, [&](char c) {
    return std::isalnum(static_cast<unsigned char>(c)) == 0 && also.find(c) == also.npos;
  });
  const std::string_view word(text.begin(), end);
  text.remove_prefix(word.size());
  return word;
}

std::vector<Mention> MentionsIn(std::string_view text, const activity::JobSettings& settings) {
  std::vector<Mention> mentions;
  while (!text.empty()) {
    const std::string_view word = TakeWord(text, "_");
    const bool assigns = text.starts_with('=');
    if (!text.empty()) text.remove_prefix(text.starts_with("=\"") ? 2 : 1);
    // A name such as "workers" is also a word.
    const auto found = settings.find(word);
    if (found != settings.end() && (assigns || Contains(word, "_")))
      mentions.push_back({word, found->second, assigns ? TakeWord(text, "_-") : ""});
  }
  return mentions;
}

}  // namespace

bool IsInPlace(std::string_view remedy, const activity::JobSettings& settings) {
  return std::ranges::any_of(MentionsIn(remedy, settings),
                             [](const Mention& each) { return each.wanted == each.present; });
}

std::string WithPresentValues(std::string remedy, const activity::JobSettings& settings) {
  std::vector<std::string> values;
  for (const Mention& each : MentionsIn(remedy, settings)) {
    // What is to be turned on is plainly off.
    if (each.wanted != "True" || values.empty())
      values.push_back(fmt::format("`{}` is {}", each.name, each.present));
  }
  return values.empty() ? remedy : fmt::format("{} ({})", remedy, Listed(values));
}

}  // namespace xplainer::advice
