#include "steps/mesh_axes.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <span>

#include "base/strings.h"
#include "base/time.h"

namespace xplainer::steps {
namespace {

hlo::Groups InOrder(hlo::Groups groups) {
  for (auto& group : groups) std::ranges::sort(group);
  std::ranges::sort(groups);
  return groups;
}

std::string ShapeOfGroups(const hlo::Groups& groups) {
  constexpr std::size_t kMostListed = 4;
  const std::vector<std::int64_t>& first = groups.front();
  std::string devices = Counted(first.size(), "device");
  if (groups.size() == 1) return "all " + devices;
  if (first.size() < 2) return devices;
  const Sum stride = Sum{first[1]} - first[0];
  const auto uneven = [&](std::int64_t a, std::int64_t b) { return Sum{b} - a != stride; };
  if (std::ranges::adjacent_find(first, uneven) != first.end()) {
    return fmt::format("{}, like {{{}{}}}", devices,
                       fmt::join(std::span(first).first(std::min(first.size(), kMostListed)), ","),
                       first.size() > kMostListed ? ",…" : "");
  }
  return stride == 1 ? fmt::format("{} adjacent devices", first.size())
                     : fmt::format("{}, {} apart", devices, stride);
}

}  // namespace

void MeshAxes::Learn(const hlo::Collective& collective) {
  if (collective.axis.empty() || collective.groups.empty()) return;
  std::string& name = names_.try_emplace(InOrder(collective.groups), collective.axis).first->second;
  if (name != collective.axis) name.clear();
}

std::string MeshAxes::NameOf(const hlo::Collective& collective) const {
  if (!collective.axis.empty()) return collective.axis;
  const hlo::Groups groups =
      InOrder(collective.groups.empty() ? collective.device_groups : collective.groups);
  if (groups.empty()) {
    const auto size = static_cast<std::size_t>(collective.group_size.value_or(0));
    return size > 0 ? Counted(size, "device") : "";
  }
  const auto named = names_.find(groups);
  return named == names_.end() || named->second.empty() ? ShapeOfGroups(groups) : named->second;
}

}  // namespace xplainer::steps
