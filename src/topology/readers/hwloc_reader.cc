// The XML of `lstopo FILE.xml`. hwloc's own library refuses files of a later version than itself.
#include <fmt/format.h>

#include <array>
#include <map>
#include <vector>

#include "base/strings.h"
#include "topology/readers/machine.h"

namespace xplainer::topology {
namespace {

// The names under which an operating system or a runtime knows a GPU, the most telling first.
constexpr std::array<std::string_view, 5> kGpuBackends = {"nvml", "rsmi", "cuda", "ze", "opencl"};

std::string_view TypeOf(const pugi::xml_node& object) { return object.attribute("type").value(); }

// An <info> of the object, or else of one of its children.
std::string InfoOf(const pugi::xml_node& object, const char* name) {
  pugi::xml_node info = object.find_child_by_attribute("info", "name", name);
  for (const pugi::xml_node& child : object.children("object")) {
    if (info.empty()) info = child.find_child_by_attribute("info", "name", name);
  }
  return std::string(Trim(info.attribute("value").value()));
}

std::string OsDeviceNamed(const pugi::xml_node& pci, std::string_view prefix) {
  for (const pugi::xml_node& child : pci.children("object")) {
    const std::string_view name = child.attribute("name").value();
    if (TypeOf(child) == "OSDev" && name.starts_with(prefix)) return std::string(name);
  }
  return "";
}

std::optional<std::int64_t> GpuMemoryBytes(const pugi::xml_node& pci) {
  for (const char* name : {"CUDAGlobalMemorySize", "RSMIVRAMSize", "OpenCLGlobalMemorySize"}) {
    const std::string size = InfoOf(pci, name);
    const auto kib = ParseNumber<std::uint32_t>(size.substr(0, size.find('K')));
    if (kib) return std::int64_t{*kib} * 1024;
  }
  return std::nullopt;
}

bool IsNvidiaGpu(const pugi::xml_node& object) {
  const std::string_view type = object.attribute("pci_type").value();
  return type.starts_with("03") && Contains(type, "[10de:");
}

class HwlocReader {
 public:
  explicit HwlocReader(Machine& machine) : machine_(machine) {}

  void Read(const pugi::xml_node& root) {
    // Version 3 numbers the kinds of OS devices as bits.
    const bool bits = root.attribute("version").as_double() >= 3;
    network_types_ = bits ? std::array{16, 48} : std::array{2, 3};
    has_nvidia_gpu_ = !root.find_node(IsNvidiaGpu).empty();
    Descend(root, {}, {.host = InfoOf(root, "HostName")}, 0);
    for (const char* tag : {"distances2", "distances2hetero"}) {
      for (const pugi::xml_node& matrix : root.children(tag)) ReadBandwidths(matrix);
    }
  }

 private:
  void Descend(const pugi::xml_node& parent, const PciRoute& above, const Device& near,
               std::size_t depth) {
    machine_.CheckDepth(parent, depth);
    for (const pugi::xml_node& object : parent.children("object")) {
      PciRoute route = above;
      Device device = near;
      Locate(object, route, device);
      const std::optional<std::size_t> added = AddObject(object, route, device);
      by_id_.emplace(object.attribute("gp_index").value(), added);
      for (const pugi::xml_node& child : object.children("object")) {
        if (added && TypeOf(object) == "PCIDev")
          by_id_[child.attribute("gp_index").value()] = added;
      }
      Descend(object, route, device, depth + 1);
    }
  }

  // Follows the tree one step down.
  void Locate(const pugi::xml_node& object, PciRoute& route, Device& near) {
    if (const pugi::xml_attribute cpus = object.attribute("cpuset")) {
      const std::string nodes = CpuList(object.attribute("nodeset").value());
      near.cpus = CpuList(cpus.value());
      near.numa_node = ParseNumber<int>(nodes);
      route.processor = first_with_nodes_.emplace(nodes, object).first->second;
    } else if (object.attribute("pci_busid").empty()) {
      if (TypeOf(object) == "Bridge") route.host_bridge = object;
    } else {
      const double gbps = object.attribute("pci_link_speed").as_double() * 8;
      route.nodes.push_back({object, gbps > 0 && gbps < 1e6 ? std::optional(gbps) : std::nullopt});
    }
  }

  std::optional<std::size_t> AddObject(const pugi::xml_node& object, const PciRoute& route,
                                       Device device) {
    if (TypeOf(object) == "PCIDev") return AddPciDevice(object, route, std::move(device));
    if (TypeOf(object) == "NUMANode") {
      device.numa_node = device.number = ParseNumber<int>(object.attribute("os_index").value());
      device.name = fmt::format("NUMANode{}", object.attribute("os_index").value());
      device.kind = kCpu;
      device.memory_bytes = ParseNumber<std::int64_t>(object.attribute("local_memory").value());
      for (auto above = object; !above.empty() && device.model.empty(); above = above.parent()) {
        device.model = InfoOf(above, "CPUModel");
      }
      return machine_.Add(std::move(device));
    }
    // A virtual machine's network device need not be on a PCI bus.
    if (!IsNetwork(object) || TypeOf(object.parent()) == "PCIDev") return std::nullopt;
    device.name = object.attribute("name").value();
    device.kind = kNic;
    return machine_.Add(std::move(device));
  }

  bool IsNetwork(const pugi::xml_node& object) const {
    const int type = object.attribute("osdev_type").as_int(-1);
    return TypeOf(object) == "OSDev" && (type == network_types_[0] || type == network_types_[1]);
  }

  std::optional<std::size_t> AddPciDevice(const pugi::xml_node& pci, const PciRoute& route,
                                          Device device) {
    const std::string_view type = pci.attribute("pci_type").value();
    device.name = device.pci_address = Lower(pci.attribute("pci_busid").value());
    device.model = InfoOf(pci, "GPUModel");
    if (device.model.empty()) device.model = InfoOf(pci, "PCIDevice");
    if (std::string_view(pci.attribute("subtype").value()) == "NVSwitch") {
      device.kind = kSwitch;
      return machine_.Add(std::move(device));
    }
    if (type.starts_with("02") || type.starts_with("0c06")) {
      device.kind = kNic;
      NameNic(pci, device);
      return machine_.Add(std::move(device), route);
    }
    // A server's console adapter is a display device too, but of these makers only the ES1000.
    const bool by_gpu_maker =
        Contains(type, "[10de:") || (Contains(type, "[1002:") && !Contains(type, ":515e]"));
    const bool named = NameGpu(pci, device);
    if (!named && !(by_gpu_maker && (type.starts_with("03") || type.starts_with("1200")))) {
      return std::nullopt;
    }
    if (has_nvidia_gpu_ && type.starts_with("0300") && !IsNvidiaGpu(pci)) {
      machine_.reading().findings.Info(
          FindingCode::kOtherGraphics,
          fmt::format("the display adapter at {} is left out, as CUDA does not count it",
                      device.pci_address));
      return std::nullopt;
    }
    device.kind = kGpu;
    device.memory_bytes = GpuMemoryBytes(pci);
    return machine_.Add(std::move(device), route);
  }

  // By its RDMA name, such as mlx5_0, if it has one.
  void NameNic(const pugi::xml_node& pci, Device& device) const {
    for (const int type : network_types_) {
      const pugi::xml_node port =
          pci.find_child_by_attribute("object", "osdev_type", std::to_string(type).c_str());
      if (!port.empty()) device.name = port.attribute("name").value();
    }
  }

  static bool NameGpu(const pugi::xml_node& pci, Device& device) {
    for (const std::string_view backend : kGpuBackends) {
      const std::string name = OsDeviceNamed(pci, backend);
      if (name.empty()) continue;
      device.name = name;
      if (backend == "nvml" || backend == "rsmi") {
        device.number = ParseNumber<int>(name.substr(backend.size()));
        device.numbered_by_pci = backend == "nvml";
      }
      return true;
    }
    return false;
  }

  static std::vector<std::string_view> WordsOf(const pugi::xml_node& matrix, const char* tag) {
    std::vector<std::string_view> words;
    for (const pugi::xml_node& part : matrix.children(tag)) {
      for (const std::string_view word : Words(part.child_value())) words.push_back(word);
    }
    return words;
  }

  // A matrix such as NVLinkBandwidth, in MB/s.
  void ReadBandwidths(const pugi::xml_node& matrix) {
    const std::string_view name = matrix.attribute("name").value();
    if (name != "NVLinkBandwidth" && name != "XGMIBandwidth" && name != "XeLinkBandwidth") return;
    std::vector<std::optional<std::size_t>> ends;
    for (const std::string_view id : WordsOf(matrix, "indexes")) {
      const auto found = by_id_.find(id.substr(id.find(':') + 1));
      if (found == by_id_.end()) {
        machine_.Refuse(matrix, fmt::format("{} has links to {}, which is not listed; copy the "
                                            "file again",
                                            name, id));
      }
      ends.push_back(found->second);
    }
    const std::vector<std::string_view> values = WordsOf(matrix, "u64values");
    if (values.size() != ends.size() * ends.size()) {
      machine_.Refuse(matrix,
                      fmt::format("{} has {} for {}; copy the file again", name,
                                  Counted(values.size(), "value"), Counted(ends.size(), "device")));
    }
    for (std::size_t i = 0; i < values.size(); ++i) {
      const auto megabytes = ParseNumber<std::uint64_t>(values[i]);
      if (!megabytes) machine_.Refuse(matrix, fmt::format("'{}' is not a bandwidth", values[i]));
      const auto from = ends[i / ends.size()];
      const auto to = ends[i % ends.size()];
      if (*megabytes > 0 && from.has_value() != to.has_value()) machine_.NoteLinkToProcessor();
      if (*megabytes == 0 || !from || !to) continue;
      machine_.AddLink({.from = *from,
                        .to = *to,
                        .type = std::string(name.substr(0, name.find("Bandwidth"))),
                        .stated_gbps = static_cast<double>(*megabytes) * 8 / 1000});
    }
  }

  Machine& machine_;
  std::array<int, 2> network_types_{};  // Plain, and RDMA.
  bool has_nvidia_gpu_ = false;
  std::map<std::string, pugi::xml_node> first_with_nodes_;
  // Every object by its gp_index, with the device that it is or belongs to.
  std::map<std::string_view, std::optional<std::size_t>> by_id_;
};

}  // namespace

void ReadHwloc(const pugi::xml_node& root, Machine& machine) { HwlocReader(machine).Read(root); }

}  // namespace xplainer::topology
