#include "topology/compare.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <utility>

#include "base/strings.h"
#include "table/columns.h"
#include "topology/bandwidth.h"

namespace xplainer::topology {
namespace {

using Ends = std::pair<std::size_t, std::size_t>;
using LinksByEnds = std::map<Ends, const Link*>;
// From the devices of one topology to those of another.
using Matches = std::map<std::size_t, std::size_t>;

LinksByEnds StrongestLinks(const Topology& topology) {
  LinksByEnds links;
  for (const Link& link : topology.links) {
    const Link*& best = links[{link.from, link.to}];
    if (best == nullptr || link.strength > best->strength) best = &link;
  }
  return links;
}

const Link* LinkAt(const LinksByEnds& links, std::size_t from, std::size_t to) {
  const auto found = links.find({from, to});
  return found == links.end() ? nullptr : found->second;
}

std::optional<Link> Copied(const Link* link) {
  return link == nullptr ? std::nullopt : std::optional(*link);
}

// The ways to recognise a device, the surest first: numbers shift when a device drops out.
std::array<std::string, 4> Identities(const Device& device) {
  return {device.pci_address, device.kind == kNic ? device.model : "", device.name,
          device.number ? std::to_string(*device.number) : ""};
}

// Within each kind, by the identity that recognises the most devices.
Matches MatchDevices(const Topology& from, const Topology& to) {
  constexpr std::size_t kWays = std::tuple_size_v<decltype(Identities({}))>;
  std::map<std::string_view, std::array<std::multimap<std::string, std::size_t>, kWays>> known;
  for (std::size_t i = 0; i < to.devices.size(); ++i) {
    for (std::size_t way = 0; const std::string& identity : Identities(to.devices[i])) {
      if (!identity.empty()) known[to.devices[i].kind][way].emplace(identity, i);
      ++way;
    }
  }
  std::map<std::string_view, std::array<Matches, kWays>> tries;
  for (std::size_t i = 0; i < from.devices.size(); ++i) {
    for (std::size_t way = 0; const std::string& identity : Identities(from.devices[i])) {
      auto& candidates = known[from.devices[i].kind][way];
      const auto found = candidates.lower_bound(identity);
      if (found != candidates.end() && found->first == identity) {
        tries[from.devices[i].kind][way][i] = found->second;
        candidates.erase(found);
      }
      ++way;
    }
  }
  Matches matches;
  for (auto& [kind, ways] : tries)
    matches.merge(*std::ranges::max_element(ways, {}, &Matches::size));
  return matches;
}

// Empty if the links are alike.
std::string_view ChangeOfLink(const Link* before, const Link* after) {
  if (before == nullptr || after == nullptr) return after == nullptr ? "lost_link" : "added_link";
  const Medium was = MediumOf(before->type);
  const Medium is = MediumOf(after->type);
  if (was == Medium::kDedicated && is == Medium::kPcie) return "lost_link";
  if (was == Medium::kPcie && is == Medium::kDedicated) return "added_link";
  if (was != is) return "changed_link";
  if (after->strength != before->strength) {
    return after->strength < before->strength ? "weaker_link" : "stronger_link";
  }
  // Forms have different words for one wire, such as NV6 and NVLink.
  return is == Medium::kDedicated || before->type == after->type ? "" : "changed_link";
}

class UnitComparison {
 public:
  UnitComparison(const Topology& before, const Topology& after, Findings& findings)
      : before_(before), after_(after), findings_(findings), forward_(MatchDevices(before, after)) {
    for (const auto& [old, now] : forward_) backward_[now] = old;
  }

  std::vector<Difference> Run() {
    AddUnmatched(before_, forward_, after_, "missing_device");
    AddUnmatched(after_, backward_, before_, "added_device");
    for (const auto& [old, now] : forward_) {
      const std::optional<int>& was = before_.devices[old].numa_node;
      const std::optional<int>& is = after_.devices[now].numa_node;
      if (was && is && was != is)
        rows_.push_back(AboutDevice(after_, "moved_device", after_.devices[now]));
      AddLostPorts(before_.devices[old], after_.devices[now]);
    }
    AddLinks();
    return std::move(rows_);
  }

 private:
  void AddUnmatched(const Topology& side, const Matches& matches, const Topology& other,
                    const char* change) {
    for (std::size_t i = 0; i < side.devices.size(); ++i) {
      const Device& device = side.devices[i];
      if (matches.contains(i)) continue;
      if (side.form != other.form && !device.accelerator()) {
        findings_.Info(FindingCode::kDifferentForms,
                       "the inputs are in different forms, which list different NICs, CPUs and "
                       "switches; those that only one has are not compared");
      } else {
        rows_.push_back(AboutDevice(after_, change, device));
      }
    }
  }

  void AddLostPorts(const Device& was, const Device& is) {
    for (const Port& port : was.ports) {
      const auto now = std::ranges::find(is.ports, port.number, &Port::number);
      if (port.gbps > 0 && (now == is.ports.end() ? is.all_ports_inactive : now->gbps == 0))
        rows_.emplace_back(AboutDevice(after_, "inactive_link", is)).to = PortName(port);
    }
  }

  void AddLinks() {
    const LinksByEnds links_after = StrongestLinks(after_);
    LinksByEnds links_before;
    std::set<Ends> pairs;
    for (const auto& [ends, link] : StrongestLinks(before_)) {
      if (!forward_.contains(ends.first) || !forward_.contains(ends.second)) continue;
      const Ends now(forward_.at(ends.first), forward_.at(ends.second));
      links_before[now] = link;
      pairs.insert(now);
    }
    for (const auto& [ends, link] : links_after) {
      if (backward_.contains(ends.first) && backward_.contains(ends.second)) pairs.insert(ends);
    }
    for (const auto& [from, to] : pairs) {
      const Device& source = after_.devices[from];
      if (source.implied || before_.devices[backward_.at(from)].implied) continue;
      const Link* was = LinkAt(links_before, from, to);
      const Link* is = LinkAt(links_after, from, to);
      // Only some forms link NICs with each other.
      const bool minor = !source.accelerator() && !after_.devices[to].accelerator();
      const std::string_view change = ChangeOfLink(was, is);
      if (change.empty() || (minor && before_.form != after_.form)) continue;
      rows_.push_back(
          AboutDevice(after_, std::string(change), source, &after_.devices[to], was, is));
      const Link* back = LinkAt(links_after, to, from);
      if (change == "lost_link" && back != nullptr && ChangeOfLink(was, back) != "lost_link") {
        rows_.push_back(
            AboutDevice(after_, "one_way_link", after_.devices[to], &source, nullptr, back));
      }
    }
  }

  const Topology& before_;
  const Topology& after_;
  Findings& findings_;
  Matches forward_;
  Matches backward_;
  std::vector<Difference> rows_;
};

// Parameter servers and workers are not meant to be alike.
std::string JobOf(const Topology& unit) {
  const std::string& name = unit.devices.front().name;
  return name.starts_with("/job:") ? name.substr(0, name.find('/', 1)) : "";
}

// The link that most units have, or null if most have none. A tie goes to the strongest.
const Link* ElectLink(const std::vector<const Link*>& votes) {
  std::map<std::pair<int, std::string_view>, std::pair<std::size_t, const Link*>> tally;
  for (const Link* link : votes) {
    auto& entry = link == nullptr ? tally[{-1, ""}] : tally[{link->strength, link->type}];
    entry = {entry.first + 1, link};
  }
  const auto count = [](const auto& entry) { return entry.second.first; };
  return tally.empty()
             ? nullptr
             : std::ranges::max_element(tally.rbegin(), tally.rend(), {}, count)->second.second;
}

// Votes on each device and link by itself, so that it is right even if every unit has some fault.
Topology Consensus(const std::vector<const Topology*>& units) {
  const Topology& fullest = *std::ranges::max(units, {}, [](const Topology* unit) {
    return std::pair(unit->Accelerators().size(), unit->devices.size());
  });
  std::vector<Matches> matches;
  std::vector<LinksByEnds> links;
  std::set<Ends> pairs;
  std::vector<std::map<std::optional<int>, std::size_t>> numa_votes(fullest.devices.size());
  for (const Topology* unit : units) {
    const Matches& into = matches.emplace_back(MatchDevices(*unit, fullest));
    LinksByEnds& mine = links.emplace_back();
    for (const auto& [ends, link] : StrongestLinks(*unit)) {
      if (!into.contains(ends.first) || !into.contains(ends.second)) continue;
      mine[*pairs.emplace(into.at(ends.first), into.at(ends.second)).first] = link;
    }
    for (const auto& [own, common] : into) ++numa_votes[common][unit->devices[own].numa_node];
  }
  std::vector<std::set<std::size_t>> present(units.size());
  std::vector<std::size_t> owners(fullest.devices.size());
  for (std::size_t unit = 0; unit < units.size(); ++unit) {
    for (const auto& [own, common] : matches[unit]) {
      ++owners[common];
      if (!units[unit]->devices[own].implied) present[unit].insert(common);
    }
  }
  Topology consensus{.form = fullest.form};
  Matches kept;
  for (std::size_t i = 0; i < fullest.devices.size(); ++i) {
    if (2 * owners[i] < units.size()) continue;
    kept[i] = consensus.devices.size();
    const auto votes = [](const auto& entry) { return entry.second; };
    consensus.devices.emplace_back(fullest.devices[i]).numa_node =
        std::ranges::max_element(numa_votes[i], {}, votes)->first;
  }
  for (const auto& [from, to] : pairs) {
    std::vector<const Link*> votes;
    for (std::size_t unit = 0; unit < units.size(); ++unit) {
      if (present[unit].contains(from) && present[unit].contains(to)) {
        votes.push_back(LinkAt(links[unit], from, to));
      }
    }
    const Link* elected = ElectLink(votes);
    if (elected == nullptr || !kept.contains(from) || !kept.contains(to)) continue;
    Link& link = consensus.links.emplace_back(*elected);
    link.from = kept[from];
    link.to = kept[to];
  }
  return consensus;
}

}  // namespace

std::string UnitName(const Topology& unit) {
  const std::vector<std::string> hosts = unit.Hosts();
  return hosts.size() == 1 ? hosts.front() : Listed(hosts, 1);
}

Difference AboutDevice(const Topology& unit, std::string change, const Device& device,
                       const Device* peer, const Link* before, const Link* after) {
  // A TPU slice is one machine, whose chips are numbered across its hosts.
  const bool one_name = unit.torus || unit.devices.front().host == unit.devices.back().host;
  Difference row{unit.torus ? UnitName(unit)
                 : one_name ? unit.devices.front().host
                            : device.host,
                 std::move(change),
                 device.name,
                 "",
                 Copied(before),
                 Copied(after)};
  if (peer != nullptr)
    row.to = one_name || peer->host == device.host ? peer->name : peer->host + "/" + peer->name;
  return row;
}

std::string PortName(const Port& port) { return fmt::format("Link {}", port.number); }

std::vector<Topology> Units(const Topology& topology) {
  return topology.HasLinksBetweenHosts() ? std::vector{topology} : SplitByHost(topology);
}

std::vector<Difference> Compare(const Topology& before, const Topology& after, Findings& findings) {
  const std::vector<Topology> old_units = Units(before);
  const std::vector<Topology> new_units = Units(after);
  std::map<std::string, const Topology*> by_name;
  for (const Topology& unit : old_units) by_name[UnitName(unit)] = &unit;
  const bool named = std::ranges::any_of(
      new_units, [&](const Topology& unit) { return by_name.contains(UnitName(unit)); });
  std::vector<Difference> rows;
  const auto add_all = [&](const Topology& unit, const char* change) {
    for (const Device& device : unit.devices) rows.push_back(AboutDevice(unit, change, device));
  };
  for (std::size_t i = 0; i < new_units.size(); ++i) {
    const auto old =
        by_name.find(UnitName(named || i >= old_units.size() ? new_units[i] : old_units[i]));
    if (old == by_name.end()) {
      add_all(new_units[i], "added_device");
      continue;
    }
    std::ranges::move(UnitComparison(*old->second, new_units[i], findings).Run(),
                      std::back_inserter(rows));
    by_name.erase(old);
  }
  for (const auto& [name, unit] : by_name) add_all(*unit, "missing_device");
  return rows;
}

std::vector<std::vector<Difference>> Deviations(std::span<const Topology> units,
                                                Findings& findings) {
  std::map<std::string, std::vector<const Topology*>> jobs;
  for (const Topology& unit : units) jobs[JobOf(unit)].push_back(&unit);
  std::vector<std::vector<Difference>> deviations(units.size());
  for (const auto& [job, members] : jobs) {
    if (members.size() == 1) continue;
    const Topology consensus = Consensus(members);
    for (const Topology* unit : members) {
      deviations[static_cast<std::size_t>(unit - units.data())] =
          UnitComparison(consensus, *unit, findings).Run();
    }
  }
  return deviations;
}

Table DifferenceTable(std::string name, const std::vector<Difference>& differences) {
  Table table(std::move(name),
              {column::Text("host"), column::Text("change"), column::Text("from"),
               column::Text("to"), column::Text("before"), column::Text("after"),
               column::Integer("before_strength"), column::Integer("after_strength")});
  const auto label = [](const std::optional<Link>& link) {
    return link ? std::optional(link->Label()) : std::nullopt;
  };
  const auto strength = [](const std::optional<Link>& link) {
    return link ? Cell(link->strength) : Cell();
  };
  for (const Difference& row : differences) {
    table.AddRow({row.host, row.change, TextOrNull(row.from), TextOrNull(row.to), label(row.before),
                  label(row.after), strength(row.before), strength(row.after)});
  }
  return table;
}

}  // namespace xplainer::topology
