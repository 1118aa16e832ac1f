#include "topology/bandwidth.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <set>

#include "base/strings.h"
#include "xplainer/error.h"

namespace xplainer::topology {
namespace {

constexpr double kPcie3Gbps = 126;
constexpr double kMostGbps = 1e6;
constexpr int kMostNvlinks = 18;
constexpr int kOnChipStrength = 1000;

// A path gets `share` of its narrowest PCIe link, less 1 Gb/s where that ranks it under a nearer
// one.
struct PciePath {
  std::string_view type;
  double share;
  double less_gbps;
};

constexpr auto kPciePaths = std::to_array<PciePath>({
    {"pix", 1, 0},
    {"pxb", 1, 1},
    {"phb", 5.0 / 6, 0},
    {"node", 5.0 / 6, 1},
    {"sys", 80 / kPcie3Gbps, 0},
    {"soc", 80 / kPcie3Gbps, 0},
});

// One link. The first row whose `generation` starts the device's is taken.
struct Wire {
  std::string_view family;
  std::string_view generation;
  double gbps;
};

constexpr auto kWires = std::to_array<Wire>({
    {"nv", "sm60", 160},
    {"nv", "sm86", 112.5},
    {"nv", "sm10", 400},
    {"nv", "", 200},
    {"xgmi", "gfx908", 368},
    {"xgmi", "gfx94", 512},
    {"xgmi", "gfx95", 512},
    {"xgmi", "", 400},
    {"ici", "", 360},
});

std::optional<int> NvlinkCount(std::string_view lower_type) {
  return lower_type.starts_with("nv") ? ParseNumber<int>(lower_type.substr(2)) : std::nullopt;
}

// "nv" for NV2 and NVLink; else the type in lower case.
std::string FamilyOf(std::string_view type) {
  std::string lower = Lower(type);
  return lower == "nvlink" || NvlinkCount(lower) ? "nv" : lower;
}

std::optional<double> TableGbps(const Link& link, const Device& from, std::string_view family) {
  const auto* path = std::ranges::find(kPciePaths, family, &PciePath::type);
  if (path != kPciePaths.end()) {
    return std::max(
        1.0, std::round(link.stated_gbps.value_or(kPcie3Gbps) * path->share) - path->less_gbps);
  }
  for (const Wire& wire : kWires) {
    if (wire.family == family && from.generation.starts_with(wire.generation)) {
      return wire.gbps * link.count.value_or(1);
    }
  }
  return std::nullopt;
}

class Assumer {
 public:
  explicit Assumer(const Overrides& overrides) : overrides_(overrides) {}

  void Fill(Link& link, const Device& from) {
    const Medium medium = MediumOf(link.type);
    if (!link.count) link.count = NvlinkCount(Lower(link.type));
    if (!link.stated_gbps || medium == Medium::kPcie)
      link.assumed_gbps = Assume(link, from, medium);
    const double gbps = std::clamp(link.gbps().value_or(1), 1.0, kMostGbps);
    link.strength = link.stated_strength.value_or(medium == Medium::kOnChip && !link.gbps()
                                                      ? kOnChipStrength
                                                      : static_cast<int>(std::lround(gbps)));
  }

  void Report(Findings& findings) const {
    if (!from_table_.empty()) {
      findings.Info(FindingCode::kAssumedBandwidth,
                    fmt::format("the input gives no bandwidth for {}, so it is taken from a table "
                                "of typical hardware; --bandwidth TYPE=GBPS sets your own",
                                Listed({from_table_.begin(), from_table_.end()}, 8)));
    }
  }

 private:
  std::optional<double> Assume(const Link& link, const Device& from, Medium medium) {
    const std::string family = FamilyOf(link.type);
    const double count = link.count.value_or(1);
    const auto exact = overrides_.find(Lower(link.type));
    if (exact != overrides_.end() && exact->first != family) return exact->second;
    if (const auto each = overrides_.find(family); each != overrides_.end()) {
      return each->second * count;
    }
    if (medium == Medium::kUnstated || medium == Medium::kOnChip) return std::nullopt;
    // A strength is meant as Gb/s, and with a type that names the wiring it can be trusted to be.
    if (link.stated_strength) {
      return *link.stated_strength > 1 ? std::optional<double>(*link.stated_strength)
                                       : std::nullopt;
    }
    const std::optional<double> gbps = TableGbps(link, from, family);
    if (gbps) from_table_.insert(link.type);
    return gbps;
  }

  const Overrides& overrides_;
  std::set<std::string> from_table_;
};

// nvidia-smi writes NV6 both for six links to one peer and for six links to a switch. If the
// pairs add up to more links than any GPU has, they share a switch.
void MarkSwitched(Topology& topology) {
  std::vector<double> nvlinks(topology.devices.size());
  const auto between_gpus = [&](const Link& link) {
    return topology.devices[link.from].accelerator() && topology.devices[link.to].accelerator() &&
           FamilyOf(link.type) == "nv";
  };
  for (const Link& link : topology.links) {
    if (!between_gpus(link)) continue;
    constexpr double kFastestNvlinkGbps = 400;
    nvlinks[link.from] += link.count ? *link.count : link.strength / kFastestNvlinkGbps;
  }
  for (Link& link : topology.links) {
    if (std::max(nvlinks[link.from], nvlinks[link.to]) > kMostNvlinks && between_gpus(link)) {
      link.switched = true;
    }
  }
}

}  // namespace

Medium MediumOf(std::string_view type) {
  const std::string family = FamilyOf(type);
  if (family == "same_device" || family == "same_chip") return Medium::kOnChip;
  if (std::ranges::find(kPciePaths, family, &PciePath::type) != kPciePaths.end()) {
    return Medium::kPcie;
  }
  const bool wired = std::ranges::find(kWires, family, &Wire::family) != kWires.end();
  return wired || family == "xelink" ? Medium::kDedicated : Medium::kUnstated;
}

std::ptrdiff_t PcieDistance(std::string_view type) {
  return std::ranges::find(kPciePaths, Lower(type), &PciePath::type) - kPciePaths.begin();
}

Overrides ParseOverrides(const std::vector<std::string>& values) {
  Overrides overrides;
  for (const std::string& value : values) {
    for (const std::string_view item : Split(value, ',')) {
      const std::size_t equals = std::min(item.find('='), item.size());
      std::string_view rate = Trim(item.substr(std::min(equals + 1, item.size())));
      const double scale = rate.ends_with("GB/s") ? 8 : 1;
      if (rate.ends_with("GB/s") || rate.ends_with("Gb/s")) rate.remove_suffix(4);
      const double gbps = ParseNumber<double>(Trim(rate)).value_or(0) * scale;
      const std::string type = Lower(Trim(item.substr(0, equals)));
      if (type.empty() || std::isnan(gbps) || gbps < 1 || gbps > kMostGbps) {
        throw UsageError(fmt::format(
            "--bandwidth takes a link type and its Gb/s, such as NV=400 or PIX=32GB/s, not '{}'",
            item));
      }
      overrides[type == "nvlink" ? "nv" : type] = gbps;
    }
  }
  return overrides;
}

void AssumeBandwidths(Topology& topology, const Overrides& overrides, Findings& findings) {
  Assumer assumer(overrides);
  for (Link& link : topology.links) assumer.Fill(link, topology.devices[link.from]);
  assumer.Report(findings);
  MarkSwitched(topology);
  for (const auto& entry : overrides) {
    const auto uses = [&](const Link& link) {
      return link.assumed_gbps &&
             (Lower(link.type) == entry.first || FamilyOf(link.type) == entry.first);
    };
    if (std::ranges::none_of(topology.links, uses)) {
      findings.Warn(
          FindingCode::kUnusedBandwidth,
          fmt::format("--bandwidth names '{}', but no link of that type needs one", entry.first));
    }
  }
}

}  // namespace xplainer::topology
