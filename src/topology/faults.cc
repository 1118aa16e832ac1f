// The faults that one host shows by itself.
#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>
#include <map>
#include <numeric>

#include "base/strings.h"
#include "topology/bandwidth.h"
#include "topology/compare.h"
#include "topology/graph.h"
#include "topology/wiring.h"

namespace xplainer::topology {
namespace {

void AddLopsidedLinks(const Topology& unit, std::vector<Difference>& rows) {
  std::vector<std::size_t> all(unit.devices.size());
  std::iota(all.begin(), all.end(), 0);
  const Graph graph(unit, std::move(all));
  for (std::size_t from = 0; from < graph.size(); ++from) {
    for (const Graph::Arc& arc : graph.arcs(from)) {
      const Device& here = graph.device(from);
      const Device& peer = graph.device(arc.to);
      if (peer.implied) continue;
      const Graph::Arc* back = graph.Find(arc.to, from);
      if (back == nullptr || (MediumOf(arc.link->type) == Medium::kDedicated &&
                              MediumOf(back->link->type) == Medium::kPcie)) {
        rows.push_back(AboutDevice(unit, "one_way_link", here, &peer, nullptr, arc.link));
      } else if (back->weight > arc.weight &&
                 MediumOf(back->link->type) == MediumOf(arc.link->type)) {
        rows.push_back(AboutDevice(unit, "weaker_link", here, &peer, back->link, arc.link));
      } else if (arc.link->no_peer_access &&
                 (!back->link->no_peer_access || MediumOf(arc.link->type) == Medium::kDedicated)) {
        // Over PCIe many cards have none either way, by design.
        rows.push_back(AboutDevice(unit, "no_peer_access", here, &peer, nullptr, arc.link));
      }
    }
  }
}

// Cards in slots use only the links that their bridges join, so some are inactive by design.
bool InactiveByDesign(const Device& gpu, std::ptrdiff_t most_active) {
  static const RE2 card(R"((?i)PCIe|\bNVL\b|RTX|Quadro|TITAN|\bA[34]0\b)");
  const auto active =
      std::ranges::count_if(gpu.ports, [](const Port& port) { return port.gbps > 0; });
  return active == most_active && RE2::PartialMatch(gpu.model, card);
}

void AddBadPorts(const Topology& unit, std::vector<Difference>& rows, Findings& findings) {
  constexpr double kFullRateShare = 0.9;
  double fastest_gbps = 0;
  std::ptrdiff_t most_active = 0;
  std::map<std::string_view, std::ptrdiff_t> most_by_model;
  for (const Device& gpu : unit.devices) {
    most_by_model[gpu.model] = std::max(most_by_model[gpu.model], std::ssize(gpu.ports));
    for (const Port& port : gpu.ports) fastest_gbps = std::max(fastest_gbps, port.gbps);
    most_active =
        std::max(most_active,
                 std::ranges::count_if(gpu.ports, [](const Port& port) { return port.gbps > 0; }));
  }
  for (const Device& gpu : unit.devices) {
    std::vector<Difference> bad;
    if (gpu.all_ports_inactive) bad.push_back(AboutDevice(unit, "inactive_link", gpu));
    for (const Port& port : gpu.ports) {
      if (port.gbps > kFullRateShare * fastest_gbps) continue;
      (port.gbps > 0 ? rows : bad)
          .emplace_back(AboutDevice(unit, port.gbps > 0 ? "weaker_link" : "inactive_link", gpu))
          .to = PortName(port);
    }
    // A link that is down may also be left out of the list.
    if (bad.empty() && !gpu.ports.empty() && std::ssize(gpu.ports) < most_by_model[gpu.model])
      rows.push_back(AboutDevice(unit, "weaker_link", gpu));
    if (!bad.empty() && InactiveByDesign(gpu, most_active)) {
      findings.Info(FindingCode::kUnusedLinks,
                    "some NVLinks are inactive, on every card alike; cards in slots use only those "
                    "that a bridge joins");
    } else {
      std::ranges::move(bad, std::back_inserter(rows));
    }
  }
}

}  // namespace

OwnFaults Faults(const Topology& unit, Findings& findings) {
  std::vector<Difference> rows;
  rows.reserve(unit.absent.size());
  for (const std::string& name : unit.absent) {
    rows.push_back({UnitName(unit), "missing_device", name});
  }
  AddLopsidedLinks(unit, rows);
  OwnFaults wiring = CheckWiring(unit, findings);
  std::ranges::move(wiring.rows, std::back_inserter(rows));
  AddBadPorts(unit, rows, findings);
  return {std::move(rows), wiring.in_doubt, std::move(wiring.unless_usual)};
}

}  // namespace xplainer::topology
