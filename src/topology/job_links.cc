#include "topology/job_links.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <utility>

#include "base/strings.h"
#include "xplainer/error.h"

namespace xplainer::topology {
namespace {

const Topology* MachineNamed(const std::vector<Topology>& machines, std::string_view host) {
  if (machines.size() == 1) return machines.data();
  for (const Topology& machine : machines) {
    // A file is usually named after the host without its domain.
    const std::string& name = machine.devices.front().host;
    if (host == name || host.starts_with(name + ".")) return &machine;
  }
  return nullptr;
}

std::vector<std::size_t> VisiblePositions(const Topology& machine, std::string_view visible,
                                          int highest_number) {
  const AcceleratorFinder finder(machine);
  std::vector<std::size_t> positions;
  for (const std::string_view word : Split(visible, ',')) {
    const std::size_t position = finder.Find(Trim(word));
    if (std::ranges::count(positions, position) > 0) {
      throw UsageError(fmt::format("--visible-devices has {} twice", word));
    }
    positions.push_back(position);
  }
  if (highest_number >= std::ssize(positions)) {
    throw UsageError(
        fmt::format("--visible-devices names {}, but the profile has a device number {}",
                    Counted(positions.size(), "device"), highest_number));
  }
  return positions;
}

// By process and number, each device's number on its machine. Processes that were each shown only
// their own GPUs all count from 0, and are taken to have them in the order of their ranks.
std::map<std::pair<int, int>, int> NumbersOnMachine(const std::set<std::pair<int, int>>& devices) {
  std::set<int> distinct;
  for (const auto& device : devices) distinct.insert(device.second);
  std::map<std::pair<int, int>, int> numbers;
  for (const auto& device : devices) {
    const int next = static_cast<int>(numbers.size());
    numbers[device] = distinct.size() == devices.size() ? device.second : next;
  }
  return numbers;
}

}  // namespace

bool TakeGeneration(Topology& topology, std::span<const JobDevice> devices) {
  if (devices.empty() || devices.front().generation.empty()) return false;
  const std::string& generation = devices.front().generation;
  if (std::ranges::count(devices, generation, &JobDevice::generation) != std::ssize(devices))
    return false;
  bool changed = false;
  for (Device& device : topology.devices) {
    if (!device.accelerator() || !device.generation.empty()) continue;
    device.generation = generation;
    changed = true;
  }
  return changed;
}

JobLinks::JobLinks(Topology topology, std::span<const JobDevice> devices, std::string_view visible,
                   Findings& findings)
    : whole_(std::move(topology)), machines_(SplitByHost(whole_)) {
  std::map<std::string, std::set<std::pair<int, int>>> by_host;
  for (const JobDevice& device : devices)
    by_host[device.host].emplace(device.process, device.number);
  for (const auto& [name, own] : by_host) {
    Host& host = hosts_[name];
    host.machine = MachineNamed(machines_, name);
    if (host.machine == nullptr) continue;
    const std::map<std::pair<int, int>, int> numbers = NumbersOnMachine(own);
    int highest = 0;
    for (const auto& entry : numbers) highest = std::max(highest, entry.second);
    std::vector<std::size_t> positions = host.machine->Accelerators();
    if (!visible.empty()) {
      positions = VisiblePositions(*host.machine, visible, highest);
    } else if (own.size() == positions.size() && highest == std::ssize(positions) - 1) {
      findings.Info(FindingCode::kAssumedDeviceOrder,
                    "the profile's devices are taken to be in the topology's order; "
                    "--visible-devices gives another");
    } else {
      findings.Warn(FindingCode::kUnmappedDevices,
                    fmt::format("the job has {} of the topology's {}, and a profile does not say "
                                "which; give its CUDA_VISIBLE_DEVICES as --visible-devices",
                                own.size(), Counted(positions.size(), "accelerator")));
      continue;
    }
    for (const auto& [device, number] : numbers) {
      if (number >= 0) host.positions[device] = positions[static_cast<std::size_t>(number)];
    }
  }
}

BusBound JobLinks::Bound(std::span<const JobDevice> group, std::optional<std::int64_t> size) const {
  if (group.empty() || size < std::ssize(group)) return {.reason = "the group is unknown"};
  // For a group of the whole fabric it does not matter which device is which.
  const std::vector<std::size_t> all = whole_.Accelerators();
  if (size == std::ssize(all) && whole_.HasLinksBetweenHosts()) return BoundOfGroup(whole_, all);
  if (size != std::ssize(group)) return {.reason = "some of the group are not in these files"};
  const auto elsewhere = [&](const JobDevice& device) { return device.host != group.front().host; };
  if (std::ranges::any_of(group, elsewhere)) return {.reason = "the group spans hosts"};
  const Host& host = hosts_.at(group.front().host);
  if (host.machine == nullptr) return {.reason = "the topology has no host " + group.front().host};
  std::vector<std::size_t> positions;
  for (const JobDevice& device : group) {
    const auto position = host.positions.find({device.process, device.number});
    if (position == host.positions.end()) return {.reason = "the devices are not mapped"};
    positions.push_back(position->second);
  }
  return BoundOfGroup(*host.machine, positions);
}

}  // namespace xplainer::topology
