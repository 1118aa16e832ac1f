#include "commands/topology/topo_views.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "base/findings.h"
#include "base/strings.h"
#include "base/unicode.h"
#include "table/json.h"
#include "topology/topology.h"

namespace xplainer::topo {
namespace {

constexpr std::size_t kWidestMatrix = 32;
constexpr std::size_t kWidestWithNics = 16;
constexpr std::size_t kMostMatrices = 4;
constexpr std::size_t kMostIdsInCode = 256;
constexpr std::size_t kDevicesShown = 48;

// A host and a name.
using DeviceKey = std::pair<std::string_view, std::string_view>;
using Cells = std::map<std::pair<DeviceKey, DeviceKey>, std::string>;

// "/job:worker/replica:0/task:0/device:GPU:1" is "GPU:1".
std::string ShortName(std::string_view name) {
  const std::size_t at = name.rfind("device:");
  return Printable(at == std::string_view::npos ? name : name.substr(at + 7));
}

std::string Padded(const std::string& text, std::size_t width) {
  return text + std::string(width + 1 - DisplayWidth(text), ' ');
}

// Columns are numbered when the names would not fit over them.
std::vector<std::string> MatrixLines(const std::vector<DeviceKey>& devices, const Cells& cells,
                                     std::size_t page_width) {
  std::vector<std::vector<std::string>> rows(1, {""});
  std::size_t named_width = 0;
  for (const DeviceKey& device : devices) {
    named_width += std::max<std::size_t>(DisplayWidth(ShortName(device.second)), 5) + 1;
  }
  const bool numbered = named_width + named_width / devices.size() > page_width;
  for (std::size_t i = 0; i < devices.size(); ++i) {
    const std::string name = ShortName(devices[i].second);
    rows[0].push_back(numbered ? std::to_string(i) : name);
    rows.push_back({numbered ? fmt::format("{:>2} {}", i, name) : name});
    for (const DeviceKey& to : devices) {
      const auto cell = cells.find({devices[i], to});
      rows.back().push_back(cell != cells.end() ? cell->second : to == devices[i] ? "X" : "·");
    }
  }
  std::vector<std::string> lines(rows.size());
  for (std::size_t column = 0; column <= devices.size(); ++column) {
    std::size_t width = 0;
    for (const auto& row : rows) width = std::max(width, DisplayWidth(row[column]));
    for (std::size_t i = 0; i < rows.size(); ++i) lines[i] += Padded(rows[i][column], width);
  }
  for (std::string& line : lines) line.erase(line.find_last_not_of(' ') + 1);
  return lines;
}

std::string LabelOfRow(const Table& links, std::size_t row) {
  topology::Link link{.type = std::string(links.at(row, "type").text())};
  if (const Cell count = links.at(row, "count"); !count.null()) {
    link.count = static_cast<int>(count.integer());
  }
  return Printable(link.Label());
}

void ShowStrengths(const Table& links, Page& page) {
  std::set<std::pair<std::int64_t, std::string>, std::greater<>> kinds;
  for (std::size_t row = 0; row < links.rows(); ++row) {
    const std::int64_t strength = links.at(row, "strength").integer();
    const bool assumed = !links.at(row, "assumed_gbps").null();
    const bool rate = assumed || !links.at(row, "stated_gbps").null();
    const bool stated = links.at(row, "strength_stated").boolean() || (rate && !assumed);
    kinds.emplace(strength, fmt::format("{} {}{} ({})", LabelOfRow(links, row), strength,
                                        rate ? " Gb/s" : "", stated ? "stated" : "assumed"));
  }
  std::vector<std::string> texts;
  texts.reserve(kinds.size());
  for (const auto& kind : kinds) texts.push_back(kind.second);
  page.Paragraph(fmt::format("Strengths: {}.", Listed(texts, 16)), Tone::kFaint);
}

void ShowLinks(const Table& devices, const Table& links, Page& page) {
  Cells cells;
  std::set<DeviceKey> linked;
  bool between_hosts = false;
  for (std::size_t row = 0; row < links.rows(); ++row) {
    const DeviceKey from(links.at(row, "host").text(), links.at(row, "from").text());
    const DeviceKey to(links.at(row, "to_host").text(), links.at(row, "to").text());
    cells[{from, to}] = LabelOfRow(links, row);
    linked.insert({from, to});
    between_hosts = between_hosts || from.first != to.first;
  }
  std::map<std::string_view, std::vector<DeviceKey>> matrices;
  std::set<DeviceKey> nics;
  for (std::size_t row = 0; row < devices.rows(); ++row) {
    const DeviceKey key(devices.at(row, "host").text(), devices.at(row, "name").text());
    const std::string_view kind = devices.at(row, "kind").text();
    if (kind == topology::kSwitch || (kind != topology::kGpu && !linked.contains(key))) continue;
    if (kind == topology::kNic) nics.insert(key);
    matrices[between_hosts ? "" : key.first].push_back(key);
  }
  for (auto& [host, members] : matrices) {
    if (members.size() <= kWidestWithNics) continue;
    std::erase_if(members, [&](const DeviceKey& key) { return nics.contains(key); });
  }
  std::erase_if(matrices, [](const auto& matrix) { return matrix.second.empty(); });
  const auto too_wide = [](const auto& matrix) { return matrix.second.size() > kWidestMatrix; };
  if (matrices.size() > kMostMatrices || std::ranges::any_of(matrices, too_wide)) {
    page.Section(links);
  } else {
    for (const auto& [host, members] : matrices) {
      page.Heading(matrices.size() == 1 ? "Links" : fmt::format("Links of {}", host));
      page.Verbatim(MatrixLines(members, cells, page.style().width));
    }
  }
  ShowStrengths(links, page);
}

void ShowIslands(const Table& islands, Page& page) {
  if (islands.rows() < 2) return;
  std::map<std::int64_t, std::vector<std::string>> members;
  for (std::size_t row = 0; row < islands.rows(); ++row) {
    members[islands.at(row, "island").integer()].emplace_back(islands.at(row, "device").text());
  }
  Table summary("islands", {{"island", Type::kInteger}, {"size", Type::kInteger}, {"devices"}});
  for (const auto& [island, names] : members)
    summary.AddRow({island, names.size(), Listed(names, 16)});
  page.Section(summary);
}

void ShowEnvironment(const Table& environment, Page& page) {
  std::vector<std::string> lines;
  for (std::size_t row = 0; row < environment.rows(); ++row) {
    if (environment.rows() > 2 && row % 2 == 0) {
      lines.push_back(fmt::format("# on {}", environment.at(row, "host").text()));
    }
    lines.push_back(fmt::format("export {}={}", environment.at(row, "name").text(),
                                environment.at(row, "value").text()));
  }
  if (!lines.empty()) page.Verbatim(lines);
}

void ShowMeshCode(const Report& report, Page& page) {
  const Table& mesh = report.table("mesh");
  const Table& axes = report.table("axes");
  std::string sizes;
  std::string names;
  for (std::size_t row = 0; row < axes.rows(); ++row) {
    sizes += fmt::format("{}{}", row == 0 ? "" : ", ", axes.at(row, "size").integer());
    AppendJsonString(axes.at(row, "axis").text(), names);
    names += axes.rows() == 1 ? "," : row + 1 < axes.rows() ? ", " : "";
  }
  const auto code = [&](std::string_view devices) {
    return fmt::format("mesh = jax.sharding.Mesh(np.array({}).reshape({}), ({}))", devices, sizes,
                       names);
  };
  const std::size_t hosts_with_gpus = report.table("environment").rows() / 2;
  if (hosts_with_gpus == 1) page.Verbatim({code("jax.devices()")});
  if (hosts_with_gpus > 0) return;
  if (mesh.rows() > kMostIdsInCode) {
    page.Paragraph("--format csv lists every device's id, in the mesh's order.", Tone::kFaint);
    return;
  }
  std::vector<std::int64_t> ids(mesh.rows());
  for (std::size_t row = 0; row < ids.size(); ++row) ids[row] = mesh.at(row, "id").integer();
  page.Verbatim({"by_id = {device.id: device for device in jax.devices()}",
                 fmt::format("order = [{}]", fmt::join(ids, ", ")),
                 code("[by_id[i] for i in order]")});
}

}  // namespace

void ShowDescription(const Report& report, Page& page) {
  page.Section(report.table("devices"), kDevicesShown);
  if (report.table("links").rows() == 0) {
    page.Paragraph("No links between devices are known.");
  } else {
    ShowLinks(report.table("devices"), report.table("links"), page);
  }
  ShowIslands(report.table("islands"), page);
  page.Section(report.table("nearest"));
}

void ShowChoice(const Report& report, Page& page) {
  page.Section(report.tables.front());
  const Table& score = report.table("score");
  if (report.tables.front().rows() > 1) {
    const Cell weakest = score.at(0, "weakest_strength");
    page.Paragraph(fmt::format(
        "{}, and the links total {}.{}",
        weakest.null() ? "Some pairs have no link"
                       : fmt::format("The weakest link has strength {}", weakest.integer()),
        score.at(0, "total_strength").integer(),
        score.at(0, "exact").boolean() ? " No choice is better." : ""));
  }
  ShowEnvironment(report.table("environment"), page);
}

void ShowMesh(const Report& report, Page& page) {
  for (const char* name : {"mesh", "axes", "edges"}) page.Section(report.table(name), 16);
  ShowEnvironment(report.table("environment"), page);
  ShowMeshCode(report, page);
}

void ShowDifferences(const Report& report, Page& page) {
  if (report.tables.front().rows() == 0) {
    page.Paragraph(fmt::format("No {}.", report.tables.front().name()), Tone::kGood);
  }
  for (const Table& table : report.tables) page.Section(table);
}

void ShowProblems(const Report& report, Page& page) {
  const bool partial = std::ranges::any_of(report.findings, [](const Finding& finding) {
    constexpr std::array kPartial = {FindingCode::kFewerLinks, FindingCode::kNoLinks,
                                     FindingCode::kPcieOnly, FindingCode::kPartialTopology,
                                     FindingCode::kNoPeerAccess};
    return std::ranges::count(kPartial, finding.code,
                              [](FindingCode code) { return NameOf(code); }) > 0 ||
           (HasCode(finding, FindingCode::kHiddenPeers) && finding.severity != Severity::kInfo);
  });
  if (report.tables.front().rows() > 0 || !partial) return ShowDifferences(report, page);
  page.Paragraph(report.outcome == Outcome::kCannotTell
                     ? "Cannot tell: a link may be down."
                     : "No fault shows, but this input cannot rule one out.",
                 Tone::kNotice);
  for (const Table& table : report.tables) page.Section(table);
}

}  // namespace xplainer::topo
