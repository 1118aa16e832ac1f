#include "cli/help_command.h"

#include <fmt/format.h>

#include "advice/rule.h"
#include "base/finding_codes.h"
#include "base/strings.h"
#include "table/columns.h"
#include "xplainer/error.h"

namespace xplainer {
namespace {

void AddAdvice(std::string_view code, std::vector<std::string>& known, Table& table) {
  for (const advice::Code each : advice::Codes()) {
    const advice::Rule& rule = RuleOf(each);
    if (known.emplace_back(rule.code) != code) continue;
    std::string text(rule.meaning);
    for (const advice::Remedy& remedy : rule.remedies) {
      const std::string where = advice::DescribeFacts(remedy.needs);
      text += fmt::format("\n{}: {}.", where.empty() ? "To try" : where, remedy.text);
    }
    table.AddRow({code, "advice", text, "docs/advice.md"});
  }
}

void AddFindings(std::string_view code, std::vector<std::string>& known, Table& table) {
  for (const FindingType& type : FindingTypes()) {
    if (known.emplace_back(type.name) == code)
      table.AddRow({code, "finding", type.help, fmt::format("docs/{}.md", type.page)});
  }
}

Report Explain(const Request& request) {
  using namespace column;
  const std::string& code = request.inputs().front().path;
  Table table("help", {Text("code"), Text("kind"), Text("text"), Text("page")});
  std::vector<std::string> known;
  AddAdvice(code, known, table);
  AddFindings(code, known, table);
  if (table.rows() == 0) {
    throw UsageError(fmt::format("no finding or advice has the code '{}'{}; a command has --help",
                                 code, Suggestion(code, known)));
  }
  Report report;
  report.tables.push_back(std::move(table));
  return report;
}

void ShowHelp(const Report& report, Page& page) {
  const Table& table = report.table("help");
  for (std::size_t row = 0; row < table.rows(); ++row) {
    page.Heading(fmt::format("{} ({}, in {})", table.at(row, "code").text(),
                             table.at(row, "kind").text(), table.at(row, "page").text()));
    for (const std::string_view paragraph : Split(table.at(row, "text").text(), '\n'))
      page.Paragraph(paragraph);
  }
}

}  // namespace

void AddHelpCommand(std::vector<Command>& commands) {
  commands.push_back({
      .name = "help",
      .summary = "Explain a finding or a piece of advice, and its remedy",
      .example = "input_bound",
      .arguments = {.name = "CODE", .help = "Its code", .most = 1, .first_input = Arguments::kAny},
      .run = Explain,
      .show = ShowHelp,
      .tables = {"help"},
  });
}

}  // namespace xplainer
