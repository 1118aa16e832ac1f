// The XML that NCCL and RCCL read from NCCL_TOPO_FILE and write to NCCL_TOPO_DUMP_FILE.
#include <fmt/format.h>

#include <map>
#include <set>
#include <vector>

#include "base/strings.h"
#include "topology/readers/machine.h"

namespace xplainer::topology {
namespace {

constexpr std::string_view kSwitchClass = "0x068000";
constexpr std::string_view kProcessorClass = "0x068001";
constexpr int kMostLinksInBond = 1024;

// The payload rate of link_speed="16.0 GT/s PCIe" link_width="16".
std::optional<double> NcclPcieGbps(const pugi::xml_node& pci) {
  const std::vector<std::string_view> speed = Words(pci.attribute("link_speed").value());
  const double transfers = speed.empty() ? 0 : ParseNumber<double>(speed[0]).value_or(0);
  const int lanes = pci.attribute("link_width").as_int();
  if (transfers > 0 && transfers < 1e3 && lanes > 0) {
    return transfers * lanes * (transfers < 8 ? 8.0 / 10 : 128.0 / 130);
  }
  return std::nullopt;
}

std::string NcclGeneration(const pugi::xml_node& gpu) {
  std::string gcn = gpu.attribute("gcn").value();
  if (gcn.starts_with("gfx")) return gcn;
  if (!gcn.empty()) return gcn == "910" ? "gfx90a" : "gfx" + gcn;
  return gpu.attribute("sm").empty() ? "" : fmt::format("sm{}", gpu.attribute("sm").value());
}

class NcclReader {
 public:
  explicit NcclReader(Machine& machine) : machine_(machine) {}

  void Read(const pugi::xml_node& system) {
    std::set<std::string_view> hashes;
    for (const pugi::xml_node& cpu : system.children("cpu")) {
      hashes.insert(cpu.attribute("host_hash").value());
      for (const pugi::xml_node& nic : cpu.children("nic")) {
        for (const pugi::xml_node& net : nic.children("net")) ++virtual_nets_[KeyOf(cpu, net)];
      }
    }
    for (const pugi::xml_node& cpu : system.children("cpu")) {
      const int numa_node = cpu.attribute("numaid").as_int(-1);
      near_ = {.host = hashes.size() > 1 ? cpu.attribute("host_hash").value() : "",
               .numa_node = numa_node < 0 ? std::nullopt : std::optional(numa_node),
               .cpus = CpuList(cpu.attribute("affinity").value())};
      Device processor = Near(numa_node < 0 ? "cpu" : fmt::format("cpu{}", numa_node), kCpu, "");
      processor.number = near_.numa_node;
      machine_.Add(std::move(processor));
      PciRoute route{.processor = cpu};
      Descend(cpu, route);
    }
    for (const auto& [position, gpu] : gpu_elements_) {
      for (const pugi::xml_node& link : gpu.children()) AddLink(position, link);
    }
    if (!unlisted_.empty()) {
      machine_.reading().Warn(
          FindingCode::kMissingDevice,
          fmt::format("links to GPUs that it does not list are left out: {}. A dump has only the "
                      "GPUs of its job",
                      Listed(unlisted_)));
    }
  }

 private:
  Device Near(std::string name, std::string_view kind, std::string address) const {
    Device device = near_;
    device.name = std::move(name);
    device.kind = kind;
    device.pci_address = std::move(address);
    return device;
  }

  void Descend(const pugi::xml_node& parent, PciRoute& route) {
    machine_.CheckDepth(parent, route.nodes.size());
    const std::string address = Lower(parent.attribute("busid").value());
    const std::string_view pci_class = parent.attribute("class").value();
    bool has_nets = false;
    for (const pugi::xml_node& nic : parent.children("nic")) {
      for (const pugi::xml_node& net : nic.children("net")) {
        AddNet(net, address, route);
        has_nets = true;
      }
    }
    if (!parent.child("gpu").empty() || pci_class.starts_with("0x03") ||
        pci_class.starts_with("0x1200")) {
      AddGpu(parent, address, route);
    } else if (!has_nets && pci_class.starts_with("0x02")) {
      machine_.Add(Near(address, kNic, address), route);
    }
    for (const pugi::xml_node& pci : parent.children("pci")) {
      route.nodes.push_back({pci, NcclPcieGbps(pci)});
      Descend(pci, route);
      route.nodes.pop_back();
    }
  }

  // A host and a name.
  using NetKey = std::pair<std::string_view, std::string_view>;

  static NetKey KeyOf(const pugi::xml_node& cpu, const pugi::xml_node& net) {
    return {cpu.attribute("host_hash").value(), net.attribute("name").value()};
  }

  // Each rank lists an interface without a PCI address under its own processor. It is one device,
  // whose place is unknown.
  void AddNet(const pugi::xml_node& net, const std::string& address, const PciRoute& route) {
    const std::string name = net.attribute("name").as_string(address.c_str());
    const NetKey key = KeyOf(route.processor, net);
    if (!route.nodes.empty() || virtual_nets_[key] < 2) {
      machine_.Add(Near(name, kNic, address), route);
    } else if (added_nets_.insert(key).second) {
      machine_.Add({.name = name, .kind = std::string(kNic), .host = near_.host});
    }
  }

  void AddGpu(const pugi::xml_node& pci, const std::string& address, const PciRoute& route) {
    const pugi::xml_node gpu = pci.child("gpu");
    if (address.empty()) machine_.Refuse(pci, "a GPU has no busid");
    Device device = Near(address, kGpu, address);
    device.generation = NcclGeneration(gpu);
    if (const int number = gpu.attribute("dev").as_int(-1); number >= 0) {
      device.name = fmt::format("GPU{}", number);
      device.number = number;
      device.numbered_by_pci = !device.generation.starts_with("gfx");
    }
    const std::size_t position = machine_.Add(std::move(device), route);
    if (!by_address_.emplace(std::pair(near_.host, address), position).second) {
      machine_.Refuse(pci, fmt::format("a second GPU at {}; remove one", address));
    }
    gpu_elements_.emplace_back(position, gpu);
  }

  void AddLink(std::size_t from, const pugi::xml_node& element) {
    const std::string_view tag = element.name();
    const std::string_view target_class = element.attribute("tclass").value();
    if (tag == "c2c" || target_class == kProcessorClass) {
      machine_.NoteLinkToProcessor();
      return;
    }
    if (tag != "nvlink" && tag != "xgmi") return;
    const int count = element.attribute("count").as_int(1);
    if (count < 0 || count > kMostLinksInBond) machine_.Refuse(element, "count is out of range");
    if (count == 0) return;
    const std::string target = Lower(element.attribute("target").value());
    const std::string host = machine_.device(from).host;
    Link link{
        .from = from, .type = tag == "xgmi" ? "xgmi" : fmt::format("NV{}", count), .count = count};
    auto peer = by_address_.find({host, target});
    if (peer == by_address_.end() && target_class == kSwitchClass) {
      const std::size_t position =
          machine_.Add({.name = target, .kind = std::string(kSwitch), .host = host});
      peer = by_address_.emplace(std::pair(host, target), position).first;
    }
    if (peer == by_address_.end()) {
      unlisted_.push_back(fmt::format("{} to {}", machine_.device(from).name, target));
      machine_.AddAbsent(target);
      return;
    }
    link.to = peer->second;
    if (link.to == from) return machine_.NoteHiddenPeers();
    machine_.AddLink(link);
    // A switch has no element of its own to state the way back.
    if (machine_.device(link.to).kind != kSwitch) return;
    machine_.device(link.to).generation = machine_.device(from).generation;
    std::swap(link.from, link.to);
    machine_.AddLink(link);
  }

  Machine& machine_;
  Device near_;  // What the devices under the current processor share.
  std::map<std::pair<std::string, std::string>, std::size_t> by_address_;
  std::vector<std::pair<std::size_t, pugi::xml_node>> gpu_elements_;
  std::vector<std::string> unlisted_;
  std::map<NetKey, int> virtual_nets_;  // How often each is listed.
  std::set<NetKey> added_nets_;
};

}  // namespace

void ReadNccl(const pugi::xml_node& system, Machine& machine) { NcclReader(machine).Read(system); }

}  // namespace xplainer::topology
