#include "base/urls.h"

#include <re2/re2.h>

#include "base/pattern.h"
#include "base/strings.h"

namespace xplainer {

bool IsUrl(std::string_view input) {
  // The command line asks a live master at grpc:// itself.
  return Contains(input, "://") && !input.starts_with("grpc://") &&
         Pattern("^([A-Za-z][A-Za-z0-9+]*::)*[A-Za-z][A-Za-z0-9+_-]*://").Matches(input);
}

std::string ShownUrl(std::string_view url) {
  // A bucket's key may hold a question mark too.
  const std::size_t mark = url.find('?');
  const bool has_query = IsUrl(url) && url.find('=', mark) != std::string_view::npos;
  return WithoutUrlSecrets(std::string(has_query ? url.substr(0, mark) : url));
}

std::string WithoutUrlSecrets(std::string text) {
  if (!Contains(text, "://")) return text;
  // A password that was pasted unescaped may hold an @ or a slash. But digits before a slash are a
  // port, and a second colon chains two URLs.
  static const RE2 password(R"((://[^\s/:@?]*):(?:[^\s/?]*|\d*[^\s\d/:?][^\s@]*)@)", RE2::Latin1);
  // Punctuation after a URL belongs to the sentence.
  static const RE2 query(R"((://[^\s?]*)\?\S*[^\s:;,.'")])", RE2::Latin1);
  RE2::GlobalReplace(&text, password, R"(\1@)");
  RE2::GlobalReplace(&text, query, R"(\1)");
  return text;
}

}  // namespace xplainer
