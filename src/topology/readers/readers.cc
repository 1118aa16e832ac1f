#include "topology/readers/readers.h"

#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>
#include <map>

#include "base/strings.h"
#include "xplainer/error.h"

namespace xplainer::topology {

void Reading::Refuse(std::string_view problem) const {
  throw InputError(fmt::format("{}: {}", file, problem));
}

void Reading::RefuseLine(std::size_t line, std::string_view problem) const {
  Refuse(fmt::format("line {}: {}", line, problem));
}

void Reading::Warn(FindingCode code, std::string_view message) const {
  findings.Warn(code, fmt::format("{}: {}", file, message));
}

void Reading::CheckDeviceCount(std::size_t count, std::size_t most) const {
  if (count > most) Refuse(fmt::format("more than the {} devices that this form may have", most));
}

std::string CleanPaste(std::string text) {
  // The escape of a colour code is often lost, or shown as ^[, \033, a question mark or a symbol.
  static const RE2 colour(
      R"((?:\x1b|\^\[|\\x1[bB]|\\u001[bB]|\\033|\\e|\?|\xef\xbf\xbd|\xe2\x90\x9b|\xe2\x86\x90)?)"
      R"(\[[0-9;]+m|\x1b\[[0-9;?]*[a-zA-Z]|\xe2\x80\x8b|\xef\xbb\xbf)",
      RE2::Latin1);
  static const RE2 space(R"(\xc2\xa0|\xe2\x80[\x82-\x8a\xaf])", RE2::Latin1);
  static const RE2 line_end(R"(\r+\n?)", RE2::Latin1);
  RE2::GlobalReplace(&text, colour, "");
  RE2::GlobalReplace(&text, space, " ");
  RE2::GlobalReplace(&text, line_end, "\n");
  return text;
}

std::string TakeHostLabel(std::string& line) {
  static const RE2 marks(R"([\s>#]*)", RE2::Latin1);
  static const RE2 time(R"(\[?\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d[\d.,:+\-]*Z?\]?:?\s*)",
                        RE2::Latin1);
  static const RE2 plain(R"(([\w.\-]+):(?:\s+|$))", RE2::Latin1);
  static const RE2 bracketed(R"(\[([\w.,/\-]+)\](?:<std(?:out|err)>)?:?\s*)", RE2::Latin1);
  std::ranges::replace_if(line, [](char c) { return c == '|' || c == '`'; }, ' ');
  re2::StringPiece rest(line);
  std::string host;
  RE2::Consume(&rest, marks);
  RE2::Consume(&rest, time);
  if (!RE2::Consume(&rest, plain, &host)) RE2::Consume(&rest, bracketed, &host);
  RE2::Consume(&rest, time);
  line = std::string(Trim({rest.data(), rest.size()}));
  return host;
}

std::size_t LineAt(std::string_view text, std::size_t offset) {
  return 1 + static_cast<std::size_t>(std::ranges::count(text.substr(0, offset), '\n'));
}

Topology JoinMachines(std::vector<Topology> machines) {
  std::map<std::string, int> uses;
  for (const Topology& machine : machines) {
    for (const std::string& host : machine.Hosts()) ++uses[host];
  }
  Topology whole;
  for (std::size_t i = 0; i < machines.size(); ++i) {
    for (Device& device : machines[i].devices) {
      if (uses[device.host] > 1) device.host += fmt::format("#{}", i + 1);
    }
    Append(whole, machines[i]);
  }
  return whole;
}

}  // namespace xplainer::topology
