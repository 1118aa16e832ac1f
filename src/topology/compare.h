#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/findings.h"
#include "topology/topology.h"
#include "xplainer/table.h"

namespace xplainer::topology {

struct Difference {
  std::string host;
  std::string change;  // Such as "lost_link"; docs/topology.md lists them.
  std::string from;    // The device, if it is about one.
  std::string to;
  std::optional<Link> before;
  std::optional<Link> after;
};

// What `after` has lost, gained or changed. Hosts pair up by name, or else by order.
std::vector<Difference> Compare(const Topology& before, const Topology& after, Findings& findings);

// The parts that can be set side by side: each host, or all of it if links join its hosts.
std::vector<Topology> Units(const Topology& topology);

struct OwnFaults {
  std::vector<Difference> rows;
  // The GPUs are wired unevenly, as a bad link leaves them, but so may a part of a healthy machine
  // be.
  bool in_doubt = false;
  // Faults unless other hosts are built the same: a pair of cards with a whole bridge fewer.
  std::vector<Difference> unless_usual;
};

// What shows without anything to compare with, such as a link that leads only one way.
OwnFaults Faults(const Topology& unit, Findings& findings);

// For each unit, how it differs from what most units of its job have. A tie goes to the better.
std::vector<std::vector<Difference>> Deviations(std::span<const Topology> units,
                                                Findings& findings);

// A unit's name in results.
std::string UnitName(const Topology& unit);

// A row about a device of the unit, under that device's host. A peer on another host is named so.
Difference AboutDevice(const Topology& unit, std::string change, const Device& device,
                       const Device* peer = nullptr, const Link* before = nullptr,
                       const Link* after = nullptr);

// "Link 3", as nvidia-smi names it.
std::string PortName(const Port& port);

Table DifferenceTable(std::string name, const std::vector<Difference>& differences);

}  // namespace xplainer::topology
