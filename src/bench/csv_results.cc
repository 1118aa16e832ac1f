#include "bench/csv_results.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <span>
#include <vector>

#include "base/strings.h"
#include "bench/rows.h"
#include "xplainer/test_log.pb.h"

namespace xplainer::bench {
namespace {

constexpr std::size_t kMostTitleLines = 50;
constexpr std::string_view kDelimiters = ",;\t|";

using Cells = std::vector<std::string>;

// Takes a cell up to its delimiter or line end; nothing if its quotation is left open. A quote
// that neither opens nor closes a cell is text, as people mean it. (No CSV library is in both
// Debian and conda-forge.)
std::optional<std::string> TakeCell(std::string_view& text, char delimiter) {
  const std::string_view blanks = delimiter == '\t' ? " " : " \t";
  const std::string enders = {delimiter, '\r', '\n'};
  const auto take = [&](std::size_t size) {
    const std::string_view taken = text.substr(0, size);
    text.remove_prefix(taken.size());
    return taken;
  };
  take(text.find_first_not_of(blanks));
  if (!text.starts_with('"')) return std::string(Trim(take(text.find_first_of(enders))));
  std::string cell;
  for (take(1); Contains(text, "\""); cell += '"') {
    cell += take(text.find('"'));
    const std::size_t next = text.find_first_not_of(blanks, 1);
    if (next == std::string_view::npos || enders.find(text[next]) != std::string::npos) {
      take(next);
      return std::string(Trim(cell));
    }
    take(text.starts_with(R"("")") ? 2 : 1);
  }
  return std::nullopt;
}

// Calls visit(cells, line) for each row. Returns false if a quotation is left open.
bool ForEachCsvRow(std::string_view text, char delimiter, std::size_t line,
                   const std::function<void(Cells&, std::size_t)>& visit) {
  for (Cells cells; !text.empty() || !cells.empty();) {
    const char* begin = text.data();
    std::optional<std::string> cell = TakeCell(text, delimiter);
    if (!cell) return false;
    line += static_cast<std::size_t>(std::count(begin, text.data(), '\n'));
    cells.push_back(std::move(*cell));
    const bool row_goes_on = text.starts_with(delimiter);
    text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<std::size_t>(text.size(), 1));
    if (row_goes_on) continue;
    if (cells.size() > 1 || !cells.front().empty()) visit(cells, line);
    cells.clear();
    ++line;
  }
  return true;
}

struct Layout {
  char delimiter = ',';
  std::vector<Heading> headings;
  std::string_view body;
  std::size_t first_line = 1;
};

Cells CellsOf(std::string_view line, char delimiter) {
  Cells found;
  ForEachCsvRow(line, delimiter, 1, [&](Cells& cells, std::size_t) { found = cells; });
  return found;
}

bool IsHeader(const std::vector<Heading>& headings) {
  using Role = Heading::Role;
  const auto has = [&](Role role) {
    return std::ranges::count(headings, role, &Heading::role) > 0;
  };
  return (has(Role::kName) || has(Role::kCommand) || has(Role::kMetric)) &&
         (has(Role::kValue) || has(Role::kTime) || has(Role::kOther));
}

bool StartsWithDigit(std::string_view text) {
  return !text.empty() && text.front() >= '0' && text.front() <= '9';
}

std::optional<Layout> FindHeader(std::string_view text) {
  constexpr std::size_t kLongestHeader = 1 << 16;
  std::optional<Layout> weak;
  for (std::size_t line = 1; line <= kMostTitleLines && !text.empty(); ++line) {
    const std::string_view row = text.substr(0, text.find_first_of("\r\n"));
    text.remove_prefix(row.size());
    text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<std::size_t>(1, text.size()));
    for (const char delimiter : kDelimiters) {
      if (row.size() > kLongestHeader || !Contains(row, {&delimiter, 1})) continue;
      const Cells cells = CellsOf(row, delimiter);
      Layout layout{delimiter, {cells.begin(), cells.end()}, text, line + 1};
      if (!IsHeader(layout.headings) || std::ranges::any_of(cells, StartsWithDigit)) continue;
      // A title such as "Benchmark, nightly" names no known kind of value, so a later row may win.
      if (std::ranges::any_of(layout.headings, [](const Heading& heading) {
            return heading.role == Heading::Role::kValue || heading.role == Heading::Role::kTime;
          })) {
        return layout;
      }
      if (!weak) weak = std::move(layout);
    }
  }
  return weak;
}

std::optional<Layout> WithoutHeader(std::string_view text) {
  const std::string_view row = text.substr(0, text.find_first_of("\r\n"));
  for (const char delimiter : kDelimiters) {
    Cells cells = CellsOf(row, delimiter);
    if (cells.size() != 2 || ParseReal(cells[0])) continue;
    std::ranges::replace(cells[1], ',', '.');
    if (ParseReal(cells[1])) return Layout{delimiter, {Heading("name"), Heading("value")}, text};
  }
  return std::nullopt;
}

// The header that starts another table, where files were joined.
std::optional<Layout> LaterHeader(std::string_view row) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  // Most rows leave here, by a number after a delimiter.
  for (std::size_t at = row.find_first_of(kDelimiters); at != std::string_view::npos;
       at = row.find_first_of(kDelimiters, at + 1)) {
    if (StartsWithDigit(row.substr(at + 1))) return std::nullopt;
  }
  if (row.starts_with(kByteOrderMark)) row.remove_prefix(kByteOrderMark.size());
  std::optional<Layout> layout = FindHeader(row);
  if (!layout || std::ranges::none_of(layout->headings, &Heading::directed) ||
      std::ranges::any_of(layout->headings, [](const Heading& heading) {
        return ParseReal(heading.text).has_value();
      })) {
    return std::nullopt;
  }
  return layout;
}

// Each table has its own columns and units.
std::vector<Layout> SplitTables(Layout first) {
  std::string_view left = first.body;
  std::size_t line = first.first_line;
  std::vector<Layout> tables = {std::move(first)};
  while (!left.empty()) {
    const std::string_view row = left.substr(0, left.find_first_of("\r\n"));
    left.remove_prefix(row.size());
    left.remove_prefix(left.starts_with("\r\n") ? 2 : std::min<std::size_t>(1, left.size()));
    ++line;
    std::optional<Layout> next = LaterHeader(row);
    if (!next) continue;
    tables.back().body = {tables.back().body.data(), row.data()};
    next->body = left;
    next->first_line = line;
    tables.push_back(std::move(*next));
  }
  return tables;
}

// Moves a row of units, right under the header, into the headings.
void TakeUnitsRow(Layout& layout) {
  const std::string_view row = layout.body.substr(0, layout.body.find_first_of("\r\n"));
  const Cells cells = CellsOf(row, layout.delimiter);
  if (cells.size() != layout.headings.size()) return;
  std::vector<Heading> headings = layout.headings;
  for (std::size_t i = 0; i < cells.size(); ++i) {
    if (cells[i].empty() || cells[i] == "-") continue;
    if (!headings[i].holds_numbers() || cells[i].find_first_of("0123456789") != std::string::npos) {
      return;
    }
    if (cells[i] == headings[i].unit) continue;
    const bool bracketed = cells[i].starts_with('(') || cells[i].starts_with('[');
    headings[i] = Heading(headings[i].text + (bracketed ? cells[i] : "(" + cells[i] + ")"));
  }
  layout.headings = std::move(headings);
  layout.body.remove_prefix(row.size());
}

// Works out whether a file's numbers have a decimal point or a decimal comma.
class Notation {
 public:
  Notation(const std::string& file, char delimiter) : file_(file), delimiter_(delimiter) {}

  void See(std::string_view cell, std::size_t line) {
    const std::string digits = Digits(cell).first;
    const std::size_t last = digits.find_last_of(".,");
    if (last == std::string::npos) return;
    const char mark = digits[last];
    const std::size_t first = digits.find_first_of(".,");
    const std::size_t lead = digits.find_first_not_of("+-");
    const bool like_thousands =
        digits.size() - last == 4 && first > lead && first - lead <= 3 && digits[lead] != '0';
    MarkUse* kind = mark == '.' ? &point_ : &comma_;
    if (first != last && digits[first] == mark) {
      if (!like_thousands) return;  // A version or a date.
      kind = mark == '.' ? &comma_ : &point_;
    } else if (first == last && like_thousands) {
      kind = mark == '.' ? &unsure_point_ : &unsure_comma_;
    }
    if (kind->line == 0) *kind = {std::string(cell), line};
  }

  void Decide(Findings& findings) {
    if (point_.line != 0 && comma_.line != 0) {
      throw InputError(fmt::format(
          "{}: line {} has a decimal point ({}) and line {} a decimal comma ({}); use only one",
          file_, point_.line, point_.text, comma_.line, comma_.text));
    }
    if (comma_.line != 0) decimal_ = ',';
    if (point_.line != 0 || comma_.line != 0) return;
    if (unsure_comma_.line != 0 && (delimiter_ != ';' || unsure_point_.line != 0)) {
      throw InputError(
          fmt::format("{}: line {}: {} may have a decimal comma or a thousands separator; save the "
                      "numbers with a decimal point and no separators",
                      file_, unsure_comma_.line, unsure_comma_.text));
    }
    if (unsure_comma_.line != 0) decimal_ = ',';
    const MarkUse& unsure = decimal_ == ',' ? unsure_comma_ : unsure_point_;
    if (delimiter_ == ';' && unsure.line != 0) {
      findings.Warn(FindingCode::kAssumedDecimals,
                    fmt::format("{}: line {}: {} was read as a decimal fraction, not as thousands",
                                file_, unsure.line, unsure.text));
    }
  }

  // The cell as a program would write it. Separators that do not mark thousands stay, and spoil it.
  std::string Plain(std::string_view cell) const {
    auto [digits, rest] = Digits(cell);
    const char separator = decimal_ == '.' ? ',' : '.';
    std::string plain;
    for (std::size_t i = 0; i < digits.size(); ++i) {
      const std::size_t next = std::min(digits.find_first_of(".,", i + 1), digits.size());
      if (digits[i] == separator && next - i == 4) continue;
      plain += digits[i] == decimal_ ? '.' : digits[i] == separator ? ',' : digits[i];
    }
    return plain.append(rest);
  }

 private:
  struct MarkUse {
    std::string text;
    std::size_t line = 0;
  };

  // The leading number without the spaces or apostrophes that group its digits, and the rest.
  static std::pair<std::string, std::string_view> Digits(std::string_view cell) {
    std::string digits;
    while (!cell.empty()) {
      if (StartsWithDigit(cell) || Contains(".,+-", cell.substr(0, 1))) {
        digits += cell.front();
        cell.remove_prefix(1);
        continue;
      }
      const std::size_t before = cell.size();
      for (const std::string_view gap : {" ", "'", "\u00a0", "\u202f", "\u2019"}) {
        if (cell.starts_with(gap) &&
            cell.find_first_not_of("0123456789", gap.size()) >= gap.size() + 3) {
          cell.remove_prefix(gap.size());
          break;
        }
      }
      if (cell.size() == before) break;
    }
    return {digits, cell};
  }

  const std::string& file_;
  char delimiter_;
  char decimal_ = '.';
  MarkUse point_;
  MarkUse comma_;
  MarkUse unsure_point_;
  MarkUse unsure_comma_;
};

// The line under the header of a Markdown table.
bool IsRule(const Cells& cells) {
  return std::ranges::all_of(cells, [](const std::string& cell) {
    return cell.find_first_not_of("-:") == std::string::npos && cell != "-";
  });
}

// Calls visit(cells, line) for the rows that hold data, with a cell for each heading.
void ForEachDataRow(const Layout& layout, const std::string& file,
                    const std::function<void(Cells&, std::size_t)>& visit) {
  const auto checked = [&](Cells& cells, std::size_t line) {
    while (!cells.empty() && cells.back().empty()) cells.pop_back();
    if (cells.empty() || IsRule(cells) || cells.front().starts_with("# ") ||
        (cells.size() == 1 && cells.front().starts_with('#'))) {
      return;
    }
    if (cells.size() > layout.headings.size()) {
      throw InputError(fmt::format(
          "{}: line {} has {} cells under {} headings; quote any cell that holds a '{}'", file,
          line, cells.size(), layout.headings.size(), layout.delimiter));
    }
    cells.resize(layout.headings.size());
    // Files that were joined repeat the header.
    if (!std::ranges::equal(cells, layout.headings, {}, {}, &Heading::text)) visit(cells, line);
  };
  if (!ForEachCsvRow(layout.body, layout.delimiter, layout.first_line, checked)) {
    throw InputError(fmt::format("{}: a quotation mark is never closed; is it cut off?", file));
  }
}

void ShowNumbers(const Layout& layout, const std::string& file, Notation& notation) {
  const bool has_value =
      std::ranges::count(layout.headings, Heading::Role::kValue, &Heading::role) > 0;
  ForEachDataRow(layout, file, [&](const Cells& cells, std::size_t line) {
    for (std::size_t i = 0; i < cells.size(); ++i) {
      const Heading& heading = layout.headings[i];
      if (heading.holds_numbers() && (!has_value || heading.counts_beside_value())) {
        notation.See(cells[i], line);
      }
    }
  });
}

}  // namespace

bool ReadCsvResults(std::string_view text, const std::string& file, const EntryVisitor& visit,
                    pb::TestResults& header, Findings& findings) {
  std::optional<Layout> layout = FindHeader(text);
  if (!layout) {
    layout = WithoutHeader(text);
    if (!layout) return false;
    findings.Info(FindingCode::kNoHeader, "a table with no header was read as names and values");
  }
  Notation notation(file, layout->delimiter);
  std::vector<Layout> tables = SplitTables(std::move(*layout));
  for (Layout& table : tables) {
    TakeUnitsRow(table);
    ShowNumbers(table, file, notation);
  }
  notation.Decide(findings);
  RowReader rows(file, visit, findings);
  for (const Layout& table : tables) {
    ForEachDataRow(table, file, [&](Cells& cells, std::size_t line) {
      for (std::size_t i = 0; i < cells.size(); ++i) {
        if (table.headings[i].holds_numbers()) cells[i] = notation.Plain(cells[i]);
        rows.Field(table.headings[i].text, cells[i]);
      }
      if (!rows.EndRow()) {
        throw InputError(fmt::format("{}: line {} has no name; give every row one", file, line));
      }
    });
  }
  rows.Finish();
  header.set_name(std::string(rows.harness()));
  return true;
}

}  // namespace xplainer::bench
