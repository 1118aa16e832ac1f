#include "commands/topology/topo_tables.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <limits>
#include <map>
#include <set>
#include <string>
#include <tuple>

#include "base/strings.h"
#include "table/columns.h"
#include "topology/bandwidth.h"

namespace xplainer::topo {
namespace {

using column::Detail;
using column::Integer;
using column::Text;
using topology::Device;
using topology::Graph;
using topology::Link;
using topology::Nodes;
using topology::Topology;

// People need it only where there are several hosts.
Column HostColumn(const Topology& topology) {
  return topology.Hosts().size() > 1 ? Text("host") : Detail(Text("host"));
}

std::string Coordinates(const Device& device) {
  if (!device.place) return "";
  const topology::Place& place = *device.place;
  return fmt::format("({},{},{})", place[1], place[2], place[3]);
}

Table DeviceTable(const Topology& topology) {
  Table table("devices", {Text("name"), Text("kind"), Integer("numa_node"),
                          column::Bytes("memory_bytes"), HostColumn(topology), Text("cpus"),
                          Text("model"), Text("pci_address"), Text("coordinates")});
  for (const Device& device : topology.devices) {
    table.AddRow({device.name, device.kind, device.numa_node, device.memory_bytes, device.host,
                  TextOrNull(device.cpus), TextOrNull(device.model), TextOrNull(device.pci_address),
                  TextOrNull(Coordinates(device))});
  }
  return table;
}

Table LinkTable(const Topology& topology) {
  Table table("links",
              {Text("from"), Text("to"), Text("type"), Integer("strength"),
               Detail(column::Boolean("strength_stated")), column::Real("stated_gbps"),
               column::Real("assumed_gbps"), Integer("count"), Detail(column::Boolean("switched")),
               HostColumn(topology), Detail(Text("to_host"))});
  for (const Link& link : topology.links) {
    const Device& from = topology.devices[link.from];
    const Device& to = topology.devices[link.to];
    table.AddRow({from.name, to.name, link.type, link.strength, link.stated_strength.has_value(),
                  link.stated_gbps, link.assumed_gbps, link.count, link.switched, from.host,
                  to.host});
  }
  return table;
}

Table IslandTable(const Topology& topology) {
  Table table("islands", {Integer("island"), Text("device"), HostColumn(topology)});
  const Graph graph(topology);
  for (std::size_t island = 0; const Nodes& nodes : topology::Islands(graph)) {
    for (const std::size_t node : nodes) {
      table.AddRow({island, graph.device(node).name, graph.device(node).host});
    }
    ++island;
  }
  return table;
}

// Of several NICs that are as near, a GPU gets the one that the fewest others have.
Table NearestTable(const Topology& topology) {
  Table table("nearest", {Text("device"), Text("nic"), Text("type"), Integer("numa_node"),
                          Text("cpus"), HostColumn(topology)});
  std::vector<std::vector<const Link*>> to_nics(topology.devices.size());
  for (const Link& link : topology.links) {
    if (topology.devices[link.to].kind == topology::kNic) to_nics[link.from].push_back(&link);
  }
  std::vector<int> users(topology.devices.size());
  for (const std::size_t i : topology.Accelerators()) {
    const Device& device = topology.devices[i];
    if (to_nics[i].empty() && !device.numa_node && device.cpus.empty()) continue;
    const auto best = std::ranges::min_element(to_nics[i], {}, [&](const Link* link) {
      return std::tuple(topology::PcieDistance(link->type), link->pci_nodes, -link->strength,
                        users[link->to]);
    });
    const Link* link = best == to_nics[i].end() ? nullptr : *best;
    if (link != nullptr) ++users[link->to];
    table.AddRow({device.name, link == nullptr ? Cell() : Cell(topology.devices[link->to].name),
                  link == nullptr ? Cell() : Cell(link->type), device.numa_node,
                  TextOrNull(device.cpus), device.host});
  }
  return table;
}

// What CUDA calls each GPU of a host when it counts by PCI address.
std::map<const Device*, int> CudaNumbers(const std::vector<const Device*>& gpus,
                                         Findings& findings) {
  std::set<std::string_view> addresses;
  for (const Device* gpu : gpus) addresses.insert(gpu->pci_address);
  const bool sure = std::ranges::all_of(gpus, &Device::numbered_by_pci);
  const bool by_amd =
      gpus.front()->generation.starts_with("gfx") || gpus.front()->name.starts_with("rsmi");
  if (by_amd) {
    findings.Info(FindingCode::kDeviceNumbering,
                  "these are the input's numbers; ROCm reads CUDA_VISIBLE_DEVICES but has an order "
                  "of its own, so check them against `rocm-smi --showbus`");
  } else if (!sure) {
    findings.Warn(FindingCode::kDeviceNumbering,
                  "the input has one process's numbers for its GPUs, so CUDA_VISIBLE_DEVICES is "
                  "right only if that process saw them all; `nvidia-smi topo -m` is sure");
  }
  const bool by_address = !sure && !by_amd && !addresses.contains("");
  std::map<const Device*, int> numbers;
  for (const Device* gpu : gpus) {
    numbers[gpu] =
        by_address
            ? static_cast<int>(std::distance(addresses.begin(), addresses.find(gpu->pci_address)))
            : gpu->number.value_or(static_cast<int>(numbers.size()));
  }
  return numbers;
}

Table EnvironmentTable(const Graph& graph, const Nodes& order, Findings& findings) {
  Table table("environment", {Text("name"), Text("value"), HostColumn(graph.topology())});
  std::map<std::string_view, std::vector<const Device*>> all;
  std::map<std::string_view, std::vector<const Device*>> chosen;
  for (const Device& device : graph.topology().devices) {
    if (device.kind == topology::kGpu) all[device.host].push_back(&device);
  }
  for (const std::size_t node : order) {
    const Device& device = graph.device(node);
    if (device.kind == topology::kGpu) chosen[device.host].push_back(&device);
  }
  for (const auto& [host, gpus] : chosen) {
    const std::map<const Device*, int> numbers = CudaNumbers(all[host], findings);
    std::vector<int> visible;
    for (const Device* gpu : gpus) {
      // Virtual devices share a card, and CUDA refuses a number that comes twice.
      if (std::ranges::count(visible, numbers.at(gpu)) == 0) visible.push_back(numbers.at(gpu));
    }
    table.AddRow({"CUDA_DEVICE_ORDER", "PCI_BUS_ID", host});
    table.AddRow({"CUDA_VISIBLE_DEVICES", fmt::format("{}", fmt::join(visible, ",")), host});
  }
  return table;
}

Table AxisTable(const topology::Shape& shape, const std::vector<topology::MeshEdge>& edges) {
  Table table("axes", {Text("axis"), Integer("size"), Integer("edges"), Integer("indirect_edges"),
                       Integer("max_hops"), Integer("total_hops"), Integer("weakest_strength")});
  for (std::size_t axis = 0; axis < shape.sizes.size(); ++axis) {
    const auto along = std::ranges::equal_range(edges, axis, {}, &topology::MeshEdge::axis);
    std::size_t indirect = 0;
    std::int64_t total_hops = 0;
    int max_hops = 0;
    int weakest = std::numeric_limits<int>::max();
    bool reachable = true;
    for (const topology::MeshEdge& edge : along) {
      reachable = reachable && edge.hops;
      total_hops += edge.hops.value_or(0);
      max_hops = std::max(max_hops, edge.hops.value_or(0));
      if (edge.link == nullptr) ++indirect;
      if (edge.link != nullptr) weakest = std::min(weakest, edge.link->strength);
    }
    table.AddRow({shape.names[axis], shape.sizes[axis], along.size(), indirect,
                  reachable ? Cell(max_hops) : Cell(), reachable ? Cell(total_hops) : Cell(),
                  indirect == 0 && !along.empty() ? Cell(weakest) : Cell()});
  }
  return table;
}

Table EdgeTable(const Graph& graph, const topology::Shape& shape,
                const std::vector<topology::MeshEdge>& edges, Findings& findings) {
  Table table("edges", {Text("axis"), Text("from"), Text("to"), Integer("hops"), Text("type"),
                        Integer("strength")});
  std::vector<std::string> long_edges;
  std::vector<std::string> unlinked;
  for (const topology::MeshEdge& edge : edges) {
    const std::string from = graph.Name(edge.from);
    const std::string to = graph.Name(edge.to);
    table.AddRow({shape.names[edge.axis], from, to, edge.hops,
                  edge.link == nullptr ? Cell() : Cell(edge.link->type),
                  edge.link == nullptr ? Cell() : Cell(edge.link->strength)});
    if (!edge.hops) unlinked.push_back(fmt::format("{} to {}", from, to));
    if (edge.hops > 1)
      long_edges.push_back(fmt::format("{} to {} ({} hops)", from, to, *edge.hops));
  }
  if (!long_edges.empty()) {
    findings.Warn(FindingCode::kLongEdges,
                  fmt::format("{} of {} edges take more than one hop: {}", long_edges.size(),
                              edges.size(), Listed(long_edges)));
  }
  if (!unlinked.empty()) {
    findings.Warn(FindingCode::kUnlinkedEdges,
                  fmt::format("{} of {} edges have no way over the known links, and go through "
                              "hosts or the network: {}",
                              unlinked.size(), edges.size(), Listed(unlinked)));
  }
  return table;
}

}  // namespace

std::vector<Table> DescriptionTables(const Topology& topology) {
  return {DeviceTable(topology), LinkTable(topology), IslandTable(topology),
          NearestTable(topology)};
}

std::vector<Table> RingTables(const Graph& graph, const topology::Ring& ring, Findings& findings) {
  Table table("ring", {Integer("position"), Text("device"), HostColumn(graph.topology()),
                       Text("type"), Integer("strength")});
  for (std::size_t i = 0; i < ring.order.size(); ++i) {
    const Device& device = graph.device(ring.order[i]);
    const Graph::Arc* arc = graph.Find(ring.order[i], ring.order[(i + 1) % ring.order.size()]);
    table.AddRow({i, device.name, device.host, arc == nullptr ? Cell() : Cell(arc->link->type),
                  arc == nullptr ? Cell() : Cell(arc->link->strength)});
  }
  const bool exact = ring.score == ring.bound;
  Table score("score",
              {Integer("weakest_strength"), Integer("total_strength"), column::Boolean("exact"),
               Integer("weakest_bound"), Integer("total_bound")});
  if (ring.order.size() > 1) {
    score.AddRow(
        {ring.score.weakest, ring.score.total, exact, ring.bound.weakest, ring.bound.total});
  }
  if (graph.size() > topology::kMostForExactRing) {
    findings.Info(FindingCode::kHeuristic,
                  fmt::format("past {} devices the search is a heuristic; no ring has a weakest "
                              "link above {} or a total above {}{}",
                              topology::kMostForExactRing, ring.bound.weakest, ring.bound.total,
                              exact ? ", so this one is the best" : ""));
  }
  return {std::move(table), std::move(score), EnvironmentTable(graph, ring.order, findings)};
}

std::vector<Table> PickTables(const Graph& graph, const topology::Pick& pick, Findings& findings) {
  Table table("pick", {Text("device"), HostColumn(graph.topology())});
  for (const std::size_t node : pick.nodes) {
    table.AddRow({graph.device(node).name, graph.device(node).host});
  }
  Table score("score",
              {Integer("weakest_strength"), Integer("total_strength"), column::Boolean("exact")});
  score.AddRow(
      {pick.score.weakest > 0 ? Cell(pick.score.weakest) : Cell(), pick.score.total, pick.exact});
  if (!pick.exact) {
    findings.Info(FindingCode::kHeuristic,
                  "there are too many sets to try them all, so a better one may exist");
  }
  if (!pick.score.connected) {
    findings.Warn(FindingCode::kNotConnected, "the links do not join all of the chosen devices");
  }
  return {std::move(table), std::move(score), EnvironmentTable(graph, pick.nodes, findings)};
}

std::vector<Table> MeshTables(const Graph& graph, const topology::Shape& shape, const Nodes& order,
                              Findings& findings) {
  Table table("mesh", {Integer("position"), Text("device"), Detail(Integer("id")),
                       HostColumn(graph.topology()), column::Json("index"), Text("coordinates")});
  for (std::size_t i = 0; i < order.size(); ++i) {
    std::vector<std::size_t> index(shape.sizes.size());
    for (std::size_t axis = 0; axis < index.size(); ++axis) {
      index[axis] = i / shape.Stride(axis) % shape.sizes[axis];
    }
    const Device& device = graph.device(order[i]);
    table.AddRow({i, device.name, device.number, device.host,
                  fmt::format("[{}]", fmt::join(index, ",")), TextOrNull(Coordinates(device))});
  }
  const std::vector<topology::MeshEdge> edges = topology::MeshEdges(graph, shape, order);
  return {std::move(table), AxisTable(shape, edges), EdgeTable(graph, shape, edges, findings),
          EnvironmentTable(graph, order, findings)};
}

}  // namespace xplainer::topo
