#include "topology/readers/machine.h"

#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <set>
#include <tuple>

#include "base/strings.h"

namespace xplainer::topology {
namespace {

constexpr std::size_t kDeepestXml = 64;

// Named as nvidia-smi names it.
Link PciePathBetween(const PciRoute& a, const PciRoute& b, std::size_t port_nodes) {
  std::size_t shared = 0;
  while (shared < std::min(a.nodes.size(), b.nodes.size()) &&
         a.nodes[shared].element == b.nodes[shared].element) {
    ++shared;
  }
  Link link{.pci_nodes = a.nodes.size() + b.nodes.size() - 2 * shared};
  if (shared > 0) {
    const bool one_switch = std::max(a.nodes.size(), b.nodes.size()) <= shared + port_nodes + 1;
    link.type = one_switch ? "PIX" : "PXB";
  } else if (a.processor != b.processor) {
    link.type = "SYS";
  } else {
    link.type = a.host_bridge == b.host_bridge ? "PHB" : "NODE";
  }
  for (const PciRoute* route : {&a, &b}) {
    for (std::size_t i = shared; i < route->nodes.size(); ++i) {
      const std::optional<double>& gbps = route->nodes[i].gbps;
      if (gbps) link.stated_gbps = std::min(*gbps, link.stated_gbps.value_or(*gbps));
    }
  }
  return link;
}

void AddUp(Link& sum, const Link& more) {
  constexpr int kMostBonded = 1 << 20;
  if (more.count) sum.count = std::min(sum.count.value_or(0) + *more.count, kMostBonded);
  if (more.stated_gbps) sum.stated_gbps = sum.stated_gbps.value_or(0) + *more.stated_gbps;
  const bool counted_nvlink = more.count && more.type.starts_with("NV");
  sum.type = counted_nvlink ? fmt::format("NV{}", *sum.count) : more.type;
}

}  // namespace

Machine::Machine(std::string form, std::size_t port_nodes, std::string_view text,
                 const Reading& reading)
    : topology_{.form = std::move(form)}, port_nodes_(port_nodes), text_(text), reading_(reading) {}

std::size_t Machine::Add(Device device, std::optional<PciRoute> route) {
  reading_.CheckDeviceCount(routes_.size() + 1, kMostPairedDevices);
  if (device.name.empty()) device.name = fmt::format("{}#{}", device.kind, routes_.size());
  topology_.devices.push_back(std::move(device));
  routes_.push_back(std::move(route));
  return routes_.size() - 1;
}

void Machine::AddLink(const Link& link) {
  if (link.from == link.to) return;
  const auto [entry, added] = links_.emplace(std::pair(link.from, link.to), link);
  if (!added) AddUp(entry->second, link);
}

void Machine::AddAbsent(std::string name) {
  if (std::ranges::find(topology_.absent, name) != topology_.absent.end()) return;
  reading_.CheckDeviceCount(topology_.absent.size() + 1, kMostPairedDevices);
  topology_.absent.push_back(std::move(name));
}

void Machine::NoteLinkToProcessor() const {
  reading_.findings.Info(FindingCode::kProcessorLinks,
                         "NVLink or C2C between GPUs and processors is left out, so paths through "
                         "the host have PCIe's rate and may be faster");
}

void Machine::NoteHiddenPeers() {
  hidden_peers_ = true;
  reading_.Warn(
      FindingCode::kHiddenPeers,
      "GPUs have direct links whose peers are hidden: each names its own GPU, as in some "
      "virtual machines. Only their PCIe paths are shown; `nvidia-smi topo -m` has the rest");
}

void Machine::Refuse(const pugi::xml_node& element, std::string_view problem) const {
  reading_.RefuseLine(LineAt(text_, static_cast<std::size_t>(element.offset_debug())), problem);
}

void Machine::CheckDepth(const pugi::xml_node& element, std::size_t depth) const {
  if (depth > kDeepestXml) Refuse(element, fmt::format("it nests more than {} deep", kDeepestXml));
}

Topology Machine::Finish() {
  if (topology_.devices.empty()) reading_.Refuse("it lists no devices");
  if (links_.empty() && !hidden_peers_ && topology_.Accelerators().size() > 1) {
    reading_.findings.Info(
        FindingCode::kPcieOnly,
        "the XML states no NVLink or xGMI, so the links are PCIe paths; the machine may have "
        "faster ones, which `nvidia-smi topo -m` shows");
  }
  NumberGpus();
  LinkThroughSwitches();
  LinkThroughPci();
  SortDevices();
  return std::move(topology_);
}

void Machine::NumberGpus() {
  std::map<std::string_view, std::vector<Device*>> by_host;
  for (Device& device : topology_.devices) {
    if (device.accelerator()) by_host[device.host].push_back(&device);
  }
  for (auto& [host, gpus] : by_host) {
    if (std::ranges::all_of(gpus, [](const Device* gpu) { return gpu->number.has_value(); })) {
      continue;
    }
    std::ranges::sort(gpus, {}, &Device::pci_address);
    for (int number = 0; Device * gpu : gpus) {
      gpu->number = number++;
      gpu->numbered_by_pci = true;
    }
  }
}

void Machine::LinkThroughSwitches() {
  std::map<std::size_t, Link> ports;
  std::map<std::size_t, std::set<std::size_t>> switches;
  for (const auto& [ends, link] : links_) {
    if (!device(link.from).accelerator() || device(link.to).kind != kSwitch) continue;
    AddUp(ports[link.from], link);
    switches[link.from].insert(link.to);
  }
  for (const auto& [from, out] : ports) {
    for (const auto& [to, in] : ports) {
      if (from == to) continue;
      Link link =
          std::tie(out.count, out.stated_gbps) < std::tie(in.count, in.stated_gbps) ? out : in;
      link.from = from;
      link.to = to;
      link.switched = true;
      links_.emplace(std::pair(from, to), std::move(link));
      if (std::ranges::find_first_of(switches[from], switches[to]) == switches[from].end()) {
        reading_.findings.Info(
            FindingCode::kSwitchesJoined,
            "the XML does not show links between switches; as NCCL does, they are taken for "
            "one fabric");
      }
    }
  }
}

void Machine::LinkThroughPci() {
  for (std::size_t from = 0; from < routes_.size(); ++from) {
    for (std::size_t to = 0; to < routes_.size(); ++to) {
      if (from == to || !routes_[from] || !routes_[to] || device(from).host != device(to).host ||
          (!device(from).accelerator() && !device(to).accelerator())) {
        continue;
      }
      Link link = PciePathBetween(*routes_[from], *routes_[to], port_nodes_);
      link.from = from;
      link.to = to;
      links_.emplace(std::pair(from, to), std::move(link));
    }
  }
}

void Machine::SortDevices() {
  std::vector<Device> devices = std::move(topology_.devices);
  std::vector<std::size_t> order(devices.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::size_t i) {
    const Device& one = devices[i];
    return std::tuple(std::string_view(one.host), !one.accelerator(), one.kind == kSwitch,
                      one.kind == kCpu, one.number, i);
  });
  std::vector<std::size_t> positions(order.size());
  topology_.devices.clear();
  for (const std::size_t old : order) {
    positions[old] = topology_.devices.size();
    topology_.devices.push_back(std::move(devices[old]));
  }
  std::map<std::pair<std::size_t, std::size_t>, Link> sorted;
  for (auto& [ends, link] : links_) {
    link.from = positions[link.from];
    link.to = positions[link.to];
    sorted[{link.from, link.to}] = link;
  }
  for (auto& [ends, link] : sorted) topology_.links.push_back(std::move(link));
}

std::string CpuList(std::string_view mask) {
  constexpr std::size_t kWordBits = 32;
  static const RE2 hex("([0-9a-fA-F]+)");
  std::vector<std::string_view> words = Split(mask, ',');
  std::ranges::reverse(words);
  std::vector<bool> bits;
  for (std::string_view word : words) {
    if (word.starts_with("0x")) word.remove_prefix(2);
    std::uint32_t value = 0;
    // hwloc writes nothing for a word of zeros.
    if (!word.empty() && !RE2::FullMatch(word, hex, RE2::Hex(&value))) return "";
    for (std::size_t bit = 0; bit < kWordBits; ++bit) bits.push_back(((value >> bit) & 1U) != 0);
  }
  std::string list;
  for (std::size_t first = 0; first < bits.size(); ++first) {
    if (!bits[first]) continue;
    std::size_t last = first;
    while (last + 1 < bits.size() && bits[last + 1]) ++last;
    list += fmt::format("{}{}", list.empty() ? "" : ",", first);
    if (last > first) list += fmt::format("-{}", last);
    first = last;
  }
  return list;
}

std::optional<Topology> ReadXml(std::string_view text, const Reading& reading) {
  static const RE2 root_tag(R"(<(system|topology)[\s>/])", RE2::Latin1);
  if (!RE2::PartialMatch(text, root_tag)) return std::nullopt;
  // pugixml skips a DOCTYPE, so the entities that one declares are never expanded.
  pugi::xml_document document;
  const pugi::xml_parse_result result =
      document.load_buffer(text.data(), text.size(), pugi::parse_default, pugi::encoding_utf8);
  if (!result) {
    reading.RefuseLine(LineAt(text, static_cast<std::size_t>(result.offset)),
                       fmt::format("the XML is cut off or damaged ({}); copy it again",
                                   Lower(result.description())));
  }
  // `cat` of several hosts' files gives several roots.
  std::vector<Topology> machines;
  std::size_t devices = 0;
  for (const pugi::xml_node& root : document.children()) {
    const std::string_view tag = root.name();
    const bool nccl = tag == "system";
    if (!nccl && tag != "topology") continue;
    Machine machine(nccl ? "NCCL" : "hwloc", nccl ? 0 : 1, text, reading);
    nccl ? ReadNccl(root, machine) : ReadHwloc(root, machine);
    devices += machines.emplace_back(machine.Finish()).devices.size();
    reading.CheckDeviceCount(devices, kMostDevices);
  }
  if (machines.empty()) return std::nullopt;
  return JoinMachines(std::move(machines));
}

}  // namespace xplainer::topology
