#include "commands/present.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <string_view>

#include "base/findings.h"
#include "base/parallel.h"
#include "base/strings.h"
#include "table/csv.h"
#include "table/json.h"
#include "table/page.h"
#include "table/rows.h"
#include "xplainer/error.h"

namespace xplainer {
namespace {

PageStyle StyleFor(const Presentation& presentation) {
  constexpr std::size_t kNarrowest = 40;
  constexpr std::size_t kWidthOfFiles = 160;
  const bool terminal = presentation.output == "-" && isatty(STDOUT_FILENO) != 0;
  winsize window{};
  const bool sized =
      terminal && ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col > 0;
  const std::size_t width = ParseNumber<std::size_t>(Environment("COLUMNS"))
                                .value_or(sized ? window.ws_col : kWidthOfFiles);
  const bool markdown = presentation.format == "markdown";
  return {.markdown = markdown,
          .colour = terminal && !markdown && Environment("NO_COLOR").empty() &&
                    Environment("TERM") != "dumb",
          .width = std::max(width, kNarrowest),
          .top = presentation.top};
}

}  // namespace

std::optional<std::size_t> Presentation::RowsShown() const {
  if (format != "text" || table || top == kAllRows) return std::nullopt;
  return top.value_or(Page::kScreenful);
}

std::vector<Option> PresentationOptions(const Command& command) {
  std::vector<Option> options = {
      {"format",
       OptionType::kText,
       "How to write the result",
       "text",
       {"text", "json", "csv", "markdown"}},
      {"table", OptionType::kText, "Only this table (CSV's default: the first)"},
      {"top", OptionType::kInteger,
       "Rows of each table; 0 is all (default: a screenful in text, else all)"}};
  if (std::ranges::find(command.options, "output", &Option::name) == command.options.end())
    options.push_back({.name = "output", .help = "Write the result to this file", .letter = 'o'});
  return options;
}

Presentation TakePresentation(const Command& command, Options& options) {
  const Command presenting{.arguments = {.least = 0}, .options = PresentationOptions(command)};
  Options taken;
  for (const Option& option : presenting.options) {
    while (options.contains(option.name)) taken.insert(options.extract(option.name));
  }
  const Request request(presenting, {}, taken);
  Presentation presentation{.format = *request.Text("format"), .table = request.Text("table")};
  if (taken.contains("output")) presentation.output = *request.Text("output");
  if (const std::optional<std::int64_t> rows = request.Integer("top")) {
    if (*rows < 0) throw UsageError("--top takes a number of rows, or 0 for all");
    presentation.top = *rows == 0 ? kAllRows : static_cast<std::size_t>(*rows);
  }
  // Execute refuses a count that is out of range.
  if (const auto threads = options.find("threads"); threads != options.end())
    presentation.threads = ParseNumber<int>(threads->second).value_or(0);
  return presentation;
}

void Present(const Command& command, const Presentation& presentation, Report report,
             OutputFile& out) {
  if (presentation.table) report.tables = {report.table(*presentation.table)};
  const auto write = [&](std::string_view text) { out.Write(text); };
  const std::size_t top = presentation.top.value_or(kAllRows);
  if (presentation.format == "json") {
    WithThreads(presentation.threads, [&] { WriteJson(report, write, top); });
  } else if (presentation.format == "csv") {
    if (!report.tables.empty())
      WithThreads(presentation.threads, [&] { WriteCsv(report.tables.front(), write, top); });
    // CSV has no place for findings, and they must reach the user.
    Page({}, [](std::string_view text) {
      std::fwrite(text.data(), 1, text.size(), stderr);
    }).Findings(report.findings);
  } else {
    Page page(StyleFor(presentation), write);
    // What says that the rest cannot be trusted must be read before it.
    const auto rest = std::ranges::find_if_not(report.findings, VoidsResult);
    page.Findings({report.findings.begin(), rest}, "This result cannot be trusted");
    presentation.table ? ShowTables(report, page) : command.show(report, page);
    page.Findings({rest, report.findings.end()});
  }
  out.Commit();
}

}  // namespace xplainer
