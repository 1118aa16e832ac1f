#include "base/pattern.h"

#include <fmt/format.h>
#include <re2/re2.h>

#include "xplainer/error.h"

namespace xplainer {

Pattern::Pattern(const std::string& expression)
    : regex_(std::make_shared<re2::RE2>(expression, re2::RE2::Quiet)) {
  if (!regex_->ok()) {
    throw UsageError(
        fmt::format("'{}' is not a regular expression ({}); escape special "
                    "characters with a backslash",
                    expression, regex_->error()));
  }
}

std::optional<std::string> Pattern::expression() const {
  return regex_ ? std::optional(regex_->pattern()) : std::nullopt;
}

bool Pattern::Matches(std::string_view text) const {
  return !regex_ || re2::RE2::PartialMatch({text.data(), text.size()}, *regex_);
}

}  // namespace xplainer
