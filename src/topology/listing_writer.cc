#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <map>
#include <set>
#include <vector>

#include "base/strings.h"
#include "base/unicode.h"
#include "topology/listing.h"
#include "xplainer/devices.pb.h"

namespace xplainer::topology {
namespace {

// A device's task, and its N in /device:KIND:N.
struct ListedAs {
  std::size_t task = 0;
  int number = 0;
};

// A link can only name a peer in its own task, so hosts that links join become one task.
std::vector<ListedAs> ListingPlaces(const Topology& topology) {
  const bool one_task = topology.HasLinksBetweenHosts();
  std::map<std::string_view, std::size_t> tasks;
  std::map<std::pair<std::size_t, std::string_view>, std::vector<std::size_t>> groups;
  std::vector<ListedAs> places;
  for (const Device& device : topology.devices) {
    const std::size_t task = one_task ? 0 : tasks.emplace(device.host, tasks.size()).first->second;
    groups[{task, device.kind}].push_back(places.size());
    places.push_back({.task = task});
  }
  for (const auto& [key, members] : groups) {
    std::set<int> numbers;
    for (const std::size_t i : members) numbers.insert(topology.devices[i].number.value_or(-1));
    const bool usable = numbers.size() == members.size() && !numbers.contains(-1);
    int next = 0;
    for (const std::size_t i : members) {
      places[i].number = usable ? *topology.devices[i].number : next++;
    }
  }
  return places;
}

void Describe(const Device& device, int number, pb::DeviceAttributes& attributes) {
  attributes.set_device_type(ValidUtf8(device.kind));
  attributes.set_memory_limit(device.memory_bytes.value_or(0));
  attributes.set_xla_global_id(-1);
  pb::DeviceLocality& locality = *attributes.mutable_locality();
  if (device.numa_node) {
    locality.set_numa_node(*device.numa_node);
    locality.set_bus_id(std::min(*device.numa_node, std::numeric_limits<int>::max() - 1) + 1);
  }
  if (!device.accelerator()) return;
  locality.mutable_links();
  std::string description = fmt::format("device: {}", number);
  if (!device.model.empty()) description += ", name: " + device.model;
  if (!device.pci_address.empty()) description += ", pci bus id: " + device.pci_address;
  attributes.set_physical_device_desc(ValidUtf8(description));
}

void ReportNotExported(const Topology& topology, std::size_t links_left, Findings& findings) {
  std::vector<std::string> lost;
  for (const auto& [kind, noun] : {std::pair(kNic, "NICs"), std::pair(kSwitch, "switches")}) {
    std::vector<std::string> names;
    for (const Device& device : topology.devices) {
      if (device.kind == kind) names.push_back(device.name);
    }
    if (!names.empty()) lost.push_back(fmt::format("{} ({})", noun, Listed(names)));
  }
  if (links_left > 0) lost.push_back(Counted(links_left, "link") + " to or from them");
  const auto has_cpus = [](const Device& device) { return !device.cpus.empty(); };
  if (std::ranges::any_of(topology.devices, has_cpus)) lost.emplace_back("CPU affinities");
  if (topology.torus) lost.emplace_back("TPU coordinates");
  if (topology.HasLinksBetweenHosts()) lost.emplace_back("the hosts of linked devices");
  if (lost.empty()) return;
  findings.Warn(FindingCode::kNotExported,
                "a ListDevicesResponse cannot hold " + Listed(lost, lost.size()));
}

}  // namespace

void ToListing(const Topology& topology, pb::ListDevicesResponse& listing, Findings& findings) {
  if (topology.listing) {
    listing = *topology.listing;
    return;
  }
  listing.Clear();
  const std::vector<ListedAs> places = ListingPlaces(topology);
  const bool several_tasks = std::ranges::any_of(places, &ListedAs::task);
  std::vector<pb::DeviceAttributes*> written(places.size());
  for (std::size_t i = 0; i < places.size(); ++i) {
    const Device& device = topology.devices[i];
    if (device.kind == kNic || device.kind == kSwitch) continue;
    written[i] = places[i].task == 0 ? listing.add_local_device() : listing.add_remote_device();
    const std::string task =
        several_tasks ? fmt::format("/job:worker/replica:0/task:{}", places[i].task) : "";
    written[i]->set_name(
        ValidUtf8(fmt::format("{}/device:{}:{}", task, device.kind, places[i].number)));
    Describe(device, places[i].number, *written[i]);
  }
  std::size_t links_left = 0;
  for (const Link& link : topology.links) {
    if (written[link.from] == nullptr ||
        topology.devices[link.from].kind != topology.devices[link.to].kind) {
      ++links_left;
      continue;
    }
    pb::InterconnectLink& out =
        *written[link.from]->mutable_locality()->mutable_links()->add_link();
    out.set_device_id(places[link.to].number);
    out.set_type(ValidUtf8(link.type));
    out.set_strength(link.strength);
  }
  ReportNotExported(topology, links_left, findings);
}

}  // namespace xplainer::topology
