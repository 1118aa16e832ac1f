#include "topology/wiring.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <utility>

#include "base/strings.h"
#include "topology/bandwidth.h"
#include "topology/graph.h"

namespace xplainer::topology {
namespace {

// A job may see only some GPUs of a board. One that sees so many has all of it.
constexpr std::size_t kBoardGpus = 8;
// Cube meshes bond up to three NVLinks, unevenly. Boards that bond more treat all pairs alike.
constexpr int kLeastEvenBond = 4;
// A bridge joins two or four cards. Where a pair takes several, each carries so many NVLinks.
constexpr int kBridgeLinks = 4;

bool IsDirect(const Graph::Arc& arc) { return MediumOf(arc.link->type) == Medium::kDedicated; }
bool IsNvlink(const Link& link) { return link.type.starts_with("NV"); }
bool IsEvenlyBonded(const Link& link) {
  return link.switched || (IsNvlink(link) && link.count >= kLeastEvenBond);
}

class WiringCheck {
 public:
  explicit WiringCheck(const Topology& unit)
      : unit_(unit), graph_(unit), islands_(graph_.Groups(IsDirect)), gpus_(graph_.size()) {
    for (std::size_t node = 0; node < graph_.size(); ++node) {
      for (const Graph::Arc& arc : graph_.arcs(node)) {
        if (!IsDirect(arc)) continue;
        gpus_[node].wired += arc.weight;
        for (const Link** best : {&gpus_[node].best, &best_}) {
          if (*best == nullptr || arc.link->strength > (*best)->strength) *best = arc.link;
        }
      }
    }
  }

  OwnFaults Run(Findings& findings) {
    if (best_ == nullptr) return {};
    if (best_->switched) CheckSwitchPorts();
    for (const Nodes& island : islands_) CheckMesh(island);
    if (faults_.rows.empty()) CheckUnlinked();
    if (faults_.rows.empty() && !best_->switched) CheckTotals();
    if (!odd_.empty()) {
      findings.Warn(FindingCode::kFewerLinks,
                    fmt::format("{}: {} {} fewer direct links than the other GPUs; compare with a "
                                "healthy host to be sure",
                                UnitName(unit_), Listed(odd_), odd_.size() == 1 ? "has" : "have"));
    }
    return std::move(faults_);
  }

 private:
  struct Gpu {
    std::int64_t wired = 0;  // The strengths of its direct links.
    const Link* best = nullptr;
    bool reported = false;
  };

  // The better direction, since a lopsided link is a fault of its own. Null without a direct link.
  const Link* Between(std::size_t a, std::size_t b) const {
    const Link* better = nullptr;
    for (const Graph::Arc* arc : {graph_.Find(a, b), graph_.Find(b, a)}) {
      if (arc != nullptr && IsDirect(*arc) &&
          (better == nullptr || arc->link->strength > better->strength)) {
        better = arc->link;
      }
    }
    return better;
  }

  void ReportGpu(std::size_t node) {
    const Link* own = gpus_[node].best;
    faults_.rows.push_back(AboutDevice(unit_, own == nullptr ? "lost_link" : "weaker_link",
                                       graph_.device(node), nullptr, best_, own));
    gpus_[node].reported = true;
  }

  void ReportPair(std::size_t a, std::size_t b, const Link* expected) {
    for (const auto& [from, to] : {std::pair(a, b), std::pair(b, a)}) {
      const Graph::Arc* arc = graph_.Find(from, to);
      faults_.rows.push_back(AboutDevice(
          unit_, arc != nullptr && IsDirect(*arc) ? "weaker_link" : "lost_link",
          graph_.device(from), &graph_.device(to), expected, arc == nullptr ? nullptr : arc->link));
    }
  }

  // Behind a switch all GPUs have as many links, so one with fewer has lost some.
  void CheckSwitchPorts() {
    for (std::size_t node = 0; node < graph_.size(); ++node) {
      const Link* own = gpus_[node].best;
      if (own == nullptr || (own->switched && own->strength < best_->strength)) ReportGpu(node);
    }
  }

  // The link that every pair of the island should have; null unless it is built so.
  const Link* MeshLink(const Nodes& island) const {
    const Link* best = nullptr;
    std::map<int, std::size_t> arcs_by_strength;
    std::size_t arcs = 0;
    for (const std::size_t node : island) {
      for (const Graph::Arc& arc : graph_.arcs(node)) {
        if (!IsDirect(arc)) continue;
        ++arcs;
        ++arcs_by_strength[arc.link->strength];
        if (best == nullptr || arc.link->strength > best->strength) best = arc.link;
      }
    }
    const std::size_t all_arcs = island.size() * (island.size() - 1);
    if (best == nullptr || 2 * arcs < all_arcs) return nullptr;
    // In no part of a ring or a cube mesh are over three quarters of the pairs linked alike.
    return IsEvenlyBonded(*best) || 4 * arcs_by_strength[best->strength] > 3 * all_arcs ? best
                                                                                        : nullptr;
  }

  void CheckMesh(const Nodes& island) {
    const Link* expected = MeshLink(island);
    if (expected == nullptr) return;
    for (std::size_t i = 0; i < island.size(); ++i) {
      for (std::size_t j = i + 1; j < island.size(); ++j) {
        if (gpus_[island[i]].reported || gpus_[island[j]].reported) continue;
        const Link* link = Between(island[i], island[j]);
        if (link == nullptr || link->strength < expected->strength)
          ReportPair(island[i], island[j], expected);
      }
    }
  }

  // On a whole board with few exceptions, these are faults. Elsewhere they may be cards of their
  // own.
  void CheckUnlinked() {
    Nodes unlinked;
    bool odd_mesh = false;
    bool bridged = IsNvlink(*best_) && !best_->switched;
    for (const Nodes& island : islands_) {
      if (island.size() == 1) unlinked.push_back(island.front());
      odd_mesh |= island.size() % 2 == 1 && MeshLink(island) != nullptr;
      bridged &= island.size() <= 2 || island.size() == 4;
    }
    const bool of_board = graph_.size() % kBoardGpus == 0 && AreFew(unlinked);
    if (of_board && !bridged) {
      for (const std::size_t node : unlinked) ReportGpu(node);
    } else if ((of_board || odd_mesh) && !unlinked.empty()) {
      // Bridges and boards join even numbers of GPUs, and a bridge may be down or never fitted.
      for (const std::size_t node : unlinked) odd_.push_back(graph_.Name(node));
      faults_.in_doubt = true;
    }
  }

  // Each GPU of a board spends all its links, so their totals are equal.
  void CheckTotals() {
    const std::int64_t full = std::ranges::max(gpus_, {}, &Gpu::wired).wired;
    Nodes short_ones;
    for (std::size_t node = 0; node < graph_.size(); ++node) {
      if (gpus_[node].wired > 0 && gpus_[node].wired < full) short_ones.push_back(node);
    }
    const bool whole = graph_.size() % kBoardGpus == 0;
    if (short_ones.size() == 2) {
      const std::size_t a = short_ones[0];
      const std::size_t b = short_ones[1];
      // The two ends of one link.
      if (whole && gpus_[a].wired == gpus_[b].wired) {
        const Link* link = Between(a, b);
        ReportPair(a, b, nullptr);
        if (link != nullptr && IsNvlink(*link) && link->strength == gpus_[a].wired &&
            link->count.value_or(1) % kBridgeLinks == 0) {
          faults_.unless_usual = std::exchange(faults_.rows, {});
        }
        return;
      }
    }
    if (short_ones.empty()) return;
    const bool doubtful = IsNvlink(*best_) && (whole || IsEvenlyBonded(*best_));
    if (!doubtful && 2 * short_ones.size() > graph_.size()) return;
    for (const std::size_t node : short_ones) odd_.push_back(graph_.Name(node));
    faults_.in_doubt |= doubtful;
  }

  bool AreFew(const Nodes& nodes) const { return 4 * nodes.size() <= graph_.size(); }

  const Topology& unit_;
  Graph graph_;
  std::vector<Nodes> islands_;
  std::vector<Gpu> gpus_;
  const Link* best_ = nullptr;
  OwnFaults faults_;
  std::vector<std::string> odd_;
};

}  // namespace

OwnFaults CheckWiring(const Topology& unit, Findings& findings) {
  // A slice's links follow from its chips' places, and those at an edge have fewer.
  if (unit.torus) return {};
  return WiringCheck(unit).Run(findings);
}

}  // namespace xplainer::topology
