#include "table/json.h"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <utility>
#include <vector>

#include "base/ci_marks.h"
#include "base/findings.h"
#include "base/unicode.h"

namespace xplainer {
namespace {

void AppendJsonValue(const Cell& cell, Type type, std::string& out) {
  if (cell.null()) {
    out += "null";
  } else if (type == Type::kText) {
    AppendJsonString(cell.text(), out);
  } else if (type == Type::kJson) {
    out += cell.text();
    DisarmCiMarks(out, kHashInJson, out.size() - cell.text().size());
  } else if (type == Type::kBoolean) {
    out += cell.boolean() ? "true" : "false";
  } else if (type == Type::kInteger) {
    const fmt::format_int digits(cell.integer());
    out.append(digits.data(), digits.size());
  } else {
    fmt::format_to(std::back_inserter(out), "{}", cell.real());
  }
}

void WriteJsonRows(const Table& table, const std::function<void(std::string_view)>& write,
                   std::size_t top) {
  std::vector<std::string> keys;
  for (const Column& column : table.columns()) {
    std::string key = keys.empty() ? "" : ", ";
    AppendJsonString(column.name, key);
    keys.push_back(key + ": ");
  }
  const auto append_row = [&](const Table& batch, std::size_t row, std::string& text) {
    text += ",\n  {";
    for (std::size_t i = 0; i < keys.size(); ++i) {
      text += keys[i];
      AppendJsonValue(batch.at(row, i), table.columns()[i].type, text);
    }
    text += '}';
  };
  // No comma comes before the first row.
  std::size_t skipped = 1;
  WriteRows(table, top, append_row,
            [&](std::string_view text) { write(text.substr(std::exchange(skipped, 0))); });
}

}  // namespace

void AppendJsonString(std::string_view bytes, std::string& out) {
  const auto plain = [](char c) {
    return c >= ' ' && c <= '~' && c != '"' && c != '\\' && c != '<';
  };
  out += '"';
  if (std::ranges::all_of(bytes, [&](char c) { return plain(c) && c != '#'; })) {
    out += bytes;
  } else {
    const std::size_t start = out.size();
    const std::string text = ValidUtf8(bytes);
    for (std::size_t i = 0; i < text.size(); ++i) {
      auto byte = static_cast<unsigned char>(text[i]);
      const bool c1_control = byte == 0xc2 && static_cast<unsigned char>(text[i + 1]) < 0xa0;
      if (c1_control) byte = static_cast<unsigned char>(text[++i]);
      if (byte == '"' || byte == '\\') {
        out += {'\\', text[i]};
      } else if (plain(text[i]) || (byte >= 0x80 && !c1_control)) {
        out += text[i];
      } else {
        fmt::format_to(std::back_inserter(out), "\\u{:04x}", byte);
      }
    }
    DisarmCiMarks(out, kHashInJson, start);
  }
  out += '"';
}

void WriteJson(const Report& report, const std::function<void(std::string_view)>& write,
               std::size_t top) {
  write("{\"tables\": {");
  for (const Table& table : report.tables) {
    std::string key = &table == report.tables.data() ? "\n " : ",\n ";
    AppendJsonString(table.name(), key);
    write(key + ": [");
    WriteJsonRows(table, write, top);
    write("]");
  }
  std::string tail = "},\n\"findings\": [";
  for (const Finding& finding : report.findings) {
    tail += &finding == report.findings.data() ? "\n  {\"code\": " : ",\n  {\"code\": ";
    AppendJsonString(finding.code, tail);
    tail += fmt::format(R"(, "severity": "{}", "message": )", SeverityName(finding.severity));
    AppendJsonString(finding.message, tail);
    tail += '}';
  }
  write(tail + "]}\n");
}

}  // namespace xplainer
