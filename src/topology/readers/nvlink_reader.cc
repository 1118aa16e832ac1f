// The output of `nvidia-smi nvlink --status`: each GPU's links, but not where they lead.
#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>
#include <map>

#include "base/strings.h"
#include "topology/readers/readers.h"

namespace xplainer::topology {
namespace {

// Returns false if the line is about no link.
bool ReadPort(const std::string& line, std::size_t number, Device& gpu, const Reading& reading) {
  static const RE2 port(R"(Link (\d{1,3}):\s*(?:(\d{1,4}(?:\.\d+)?) GB/s|<?[Ii]nactive>?))",
                        RE2::Latin1);
  static const RE2 cut_off(R"(Link(?: \d+:?\s*(?:[\d.]+ ?G?B?/?|<\w*)?)?)", RE2::Latin1);
  int link = 0;
  std::string rate;
  if (RE2::FullMatch(line, port, &link, &rate)) {
    gpu.ports.push_back({link, 8 * ParseNumber<double>(rate).value_or(0)});
  } else if (Contains(Lower(line), "all links are inactive")) {
    gpu.all_ports_inactive = true;
  } else if (RE2::FullMatch(line, cut_off) && !gpu.ports.empty()) {
    reading.RefuseLine(number, "the state of a link is cut off; paste all of it");
  } else {
    return false;
  }
  return true;
}

std::optional<Topology> PortsOfGpus(std::string_view text, const Reading& reading) {
  static const RE2 heading(R"(GPU (\d{1,4}): (.*?)(?: \(UUID.*)?)", RE2::Latin1);
  if (!Contains(text, "Link ") && !Contains(text, "all links are")) return std::nullopt;
  std::vector<Topology> machines;
  std::map<std::string, std::size_t> latest_by_host;
  bool any = false;
  std::size_t number = 0;
  std::size_t devices = 0;
  for (const std::string_view raw : Split(text, '\n')) {
    ++number;
    std::string line(raw);
    std::string host = TakeHostLabel(line);
    if (host == "NVML") host.clear();
    auto latest = latest_by_host.find(host);
    Device gpu{.kind = std::string(kGpu), .host = host, .numbered_by_pci = true, .implied = true};
    if (RE2::FullMatch(line, heading, &gpu.number.emplace(), &gpu.model)) {
      if (latest == latest_by_host.end() ||
          machines[latest->second].devices.back().number >= gpu.number) {
        latest = latest_by_host.insert_or_assign(host, machines.size()).first;
        machines.push_back({.form = "nvidia-smi nvlink"});
      }
      gpu.name = fmt::format("GPU{}", *gpu.number);
      reading.CheckDeviceCount(++devices, kMostDevices);
      machines[latest->second].devices.push_back(std::move(gpu));
    } else if (latest != latest_by_host.end()) {
      any |= ReadPort(line, number, machines[latest->second].devices.back(), reading);
    }
  }
  if (!any) return std::nullopt;
  // `nvidia-smi -L` lists GPUs in the same words.
  std::erase_if(machines, [](const Topology& machine) {
    return std::ranges::all_of(machine.devices, [](const Device& gpu) {
      return gpu.ports.empty() && !gpu.all_ports_inactive;
    });
  });
  return JoinMachines(std::move(machines));
}

}  // namespace

std::optional<Topology> ReadNvlinkStatus(std::string_view text, const Reading& reading) {
  std::optional<Topology> topology = PortsOfGpus(text, reading);
  if (topology) {
    reading.findings.Info(FindingCode::kHiddenPeers,
                          "`nvidia-smi nvlink --status` does not say where the links lead; paste "
                          "`nvidia-smi topo -m` into the same file for that");
  }
  return topology;
}

void AddPorts(std::string_view text, Topology& topology, const Reading& reading) {
  const std::optional<Topology> status = PortsOfGpus(text, reading);
  if (!status) return;
  const bool one_host = topology.Hosts().size() == 1 && status->Hosts().size() == 1;
  std::map<std::pair<std::string_view, std::string_view>, const Device*> known;
  const auto key = [&](const Device& gpu) {
    return std::pair<std::string_view, std::string_view>(one_host ? std::string_view() : gpu.host,
                                                         gpu.name);
  };
  for (const Device& gpu : status->devices) known[key(gpu)] = &gpu;
  for (Device& device : topology.devices) {
    const auto found = known.find(key(device));
    if (found == known.end()) continue;
    device.model = found->second->model;
    device.ports = found->second->ports;
    device.all_ports_inactive = found->second->all_ports_inactive;
  }
}

}  // namespace xplainer::topology
