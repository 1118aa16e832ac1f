#include "commands/local_copies.h"

#include "base/urls.h"
#include "xplainer/error.h"

namespace xplainer {
namespace {

std::string WithUrls(std::string text, const LocalCopies& copies) {
  for (const auto& [path, url] : copies.urls) {
    for (std::size_t at = text.find(path); at != std::string::npos;
         at = text.find(path, at + url.size()))
      text.replace(at, path.size(), url);
  }
  return text;
}

Table WithUrls(const Table& table, const LocalCopies& copies) {
  Table named(table.name(), table.columns());
  std::vector<Cell> cells(table.columns().size());
  std::vector<std::string> texts(cells.size());
  for (std::size_t row = 0; row < table.rows(); ++row) {
    for (std::size_t i = 0; i < cells.size(); ++i) {
      cells[i] = table.at(row, i);
      if (table.columns()[i].type == Type::kText && !cells[i].null())
        cells[i] = texts[i] = WithUrls(std::string(cells[i].text()), copies);
    }
    named.AddRow(cells);
  }
  return named;
}

}  // namespace

Report LocalCopies::Named(const std::function<Report()>& run) const {
  if (urls.empty()) return run();
  LocalCopies shown = *this;
  for (auto& [path, url] : shown.urls) url = ShownUrl(url);
  try {
    Report report = run();
    for (Finding& finding : report.findings) finding.message = WithUrls(finding.message, shown);
    for (Table& table : report.tables) {
      if (!table.streamed()) table = WithUrls(table, shown);
    }
    return report;
  } catch (const InputError& error) {
    throw InputError(WithUrls(error.what(), shown));
  } catch (const UsageError& error) {
    throw UsageError(WithUrls(error.what(), shown));
  }
}

}  // namespace xplainer
