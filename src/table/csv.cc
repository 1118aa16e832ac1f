#include "table/csv.h"

#include <fmt/format.h>

#include <iterator>
#include <string>

#include "base/ci_marks.h"
#include "base/strings.h"
#include "base/unicode.h"

namespace xplainer {
namespace {

void AppendQuoted(std::string_view text, std::string& out) {
  const std::size_t start = out.size();
  out.resize(start + 2 * text.size() + 2);
  char* at = &out[start];
  *at++ = '"';
  for (const char c : text) {
    at[0] = c;
    at[1] = '"';
    at += c == '"' ? 2 : 1;
  }
  *at++ = '"';
  out.resize(static_cast<std::size_t>(at - out.data()));
}

// Most text is printable ASCII that does not start as a formula or a command to CI does, which one
// look shows.
bool AppendHarmless(std::string_view text, std::string& out) {
  // Without a branch, so that it takes many bytes at once.
  std::uint8_t doubtful = 0;
  std::uint8_t hashes = 0;
  std::uint8_t separators = 0;
  for (const char c : text) {
    doubtful |= static_cast<std::uint8_t>((c < ' ') | (c > '~'));
    hashes |= static_cast<std::uint8_t>(c == '#');
    separators |= static_cast<std::uint8_t>((c == ',') | (c == ';') | (c == '"'));
  }
  if (doubtful != 0 || text.substr(0, 1).find_first_of(" :=+-@") == 0) return false;
  const std::size_t start = out.size();
  if (separators == 0) {
    out += text;
  } else {
    AppendQuoted(text, out);
  }
  if (hashes != 0) DisarmCiMarks(out, kHashInText, start);
  return true;
}

void AppendCsvText(std::string_view bytes, std::string& out) {
  if (AppendHarmless(bytes, out)) return;
  std::string text;
  const std::string_view lead = Trim(bytes).substr(0, 1);
  if (!lead.empty() && Contains("=+-@", lead) && !ParseNumber<std::int64_t>(bytes)) text = "'";
  const std::vector<std::string_view> lines = Split(bytes, '\n');
  text += Printable(lines.front());
  for (std::size_t i = 1; i < lines.size(); ++i) text += '\n' + InertLine(Printable(lines[i]));
  // Spreadsheets in many countries split at semicolons. Quotes also keep "::" from a line's start.
  if (text.find_first_of(",;\"\n") == std::string::npos && InertLine(text) == text) {
    out += text;
    return;
  }
  AppendQuoted(text, out);
}

void AppendCsvValue(const Cell& cell, std::string& out) {
  if (cell.type() == Type::kText) {
    AppendCsvText(cell.text(), out);
  } else if (cell.type() == Type::kBoolean) {
    out += cell.boolean() ? "true" : "false";
  } else if (cell.type() == Type::kInteger) {
    const fmt::format_int digits(cell.integer());
    out.append(digits.data(), digits.size());
  } else if (cell.type() == Type::kReal) {
    fmt::format_to(std::back_inserter(out), "{}", cell.real());
  }
}

}  // namespace

void WriteCsv(const Table& table, const std::function<void(std::string_view)>& write,
              std::size_t top) {
  const auto append_line = [&](const auto& cell_of, std::string& text) {
    for (std::size_t i = 0; i < table.columns().size(); ++i) {
      if (i > 0) text += ',';
      AppendCsvValue(cell_of(i), text);
    }
    text += '\n';
  };
  std::string header;
  append_line([&](std::size_t i) { return Cell(table.columns()[i].name); }, header);
  write(header);
  const auto append_row = [&](const Table& batch, std::size_t row, std::string& text) {
    append_line([&](std::size_t i) { return batch.at(row, i); }, text);
  };
  WriteRows(table, top, append_row, write);
}

}  // namespace xplainer
