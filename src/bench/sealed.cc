#include "bench/sealed.h"

#include <fmt/format.h>
#include <re2/re2.h>

#include <cstdint>

#include "base/lasting_hash.h"

namespace xplainer::bench {
namespace {

// Enough to keep thousands of commands apart, and too few to stand for a long secret.
constexpr std::size_t kDigestDigits = 10;

constexpr std::string_view kInterpreter = R"((?:python[\d.]*|(?:ba|z)?sh|node|torchrun))";
constexpr std::string_view kScript = R"([\w.+-]+\.(?:py|sh|js))";
constexpr std::string_view kFolders = R"((?:[\w.~+-]*/)*)";

}  // namespace

bool IsSealed(std::string_view text) {
  if (text.size() <= kDigestDigits) return false;
  const std::size_t mark = text.size() - kDigestDigits - 1;
  return text[mark] == '#' && (mark == 0 || text[mark - 1] == ' ') &&
         text.find_first_not_of("0123456789abcdef", mark + 1) == std::string_view::npos;
}

std::string DigestOfText(std::string_view text) {
  if (IsSealed(text)) return std::string(text.substr(text.size() - kDigestDigits - 1));
  constexpr std::size_t kBits = 4 * kDigestDigits;
  const std::uint64_t hash = LastingHash(text);
  return fmt::format("#{:0{}x}", (hash ^ (hash >> kBits)) & ((std::uint64_t{1} << kBits) - 1),
                     kDigestDigits);
}

std::string SealCommand(std::string_view command) {
  static const RE2 word(R"([\w.~+/-]*)");
  // What is not plain, such as a value from $(...), ends the match, and no program is named.
  static const RE2 program(fmt::format(
      R"(\s*(?:\w+=(?:[\w.,:/@%+=~$-]|'[^']*'|"[^"\\$`]*")*\s+)*{0}(\w[\w.+-]*)(?:\s|$))",
      kFolders));
  static const RE2 interpreter(kInterpreter);
  static const RE2 script(fmt::format(R"(\s*{}({})(?:\s|$))", kFolders, kScript));
  if (RE2::FullMatch(command, word)) return std::string(command);
  std::string name = "command";
  re2::StringPiece rest(command.data(), command.size());
  if (std::string file; RE2::Consume(&rest, program, &name) && RE2::FullMatch(name, interpreter) &&
                        RE2::Consume(&rest, script, &file)) {
    name += " " + file;
  }
  return name + " " + DigestOfText(command);
}

bool HoldsArguments(std::string_view text) {
  static const RE2 marks(fmt::format(
      R"((?:^|[\s='"\[,])--?[a-zA-Z]|://[^/\s]*@|://\S*\?\w|(?:^|\s)[A-Z][A-Z0-9_]+=\S*\s+[\w./]+(?:\s|$))"
      R"(|^\.{{0,2}}/\S+\s+\S|(?:^|[\s/]){}\s+\S*{}\s+\S)",
      kInterpreter, kScript));
  return RE2::PartialMatch(text, marks);
}

}  // namespace xplainer::bench
