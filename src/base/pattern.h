#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace re2 {
class RE2;
}

namespace xplainer {

// A user's regular expression, found anywhere in a text. The default one matches everything.
class Pattern {
 public:
  Pattern() = default;
  // Throws UsageError if `expression` is not valid RE2.
  explicit Pattern(const std::string& expression);

  bool given() const { return regex_ != nullptr; }
  std::optional<std::string> expression() const;
  bool Matches(std::string_view text) const;

 private:
  std::shared_ptr<const re2::RE2> regex_;
};

}  // namespace xplainer
