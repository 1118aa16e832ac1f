#include "merge/device_ids.h"

#include <algorithm>

namespace xplainer::merge {
namespace {

std::optional<std::size_t> GroupWith(const hlo::Groups& groups, std::int64_t id) {
  const auto own = std::ranges::find_if(
      groups, [&](const auto& group) { return std::ranges::count(group, id) > 0; });
  if (own == groups.end()) return std::nullopt;
  return static_cast<std::size_t>(own - groups.begin());
}

}  // namespace

std::vector<DeviceId> DeviceIds::Add(const HostArrivals& host) {
  std::vector<std::int64_t> ordinals;
  bool stated = true;
  for (const DeviceFacts& device : host.devices) {
    if (!device.member) continue;
    ordinals.push_back(device.ordinal);
    stated = device.global_id && stated_ids_.insert(*device.global_id).second && stated;
  }
  std::ranges::sort(ordinals);
  std::vector<DeviceId> ids;
  for (const DeviceFacts& device : host.devices) {
    DeviceId& own = ids.emplace_back();
    if (!device.member) continue;
    if (stated) {
      own.id = device.global_id;
    } else if (host.place.hosts == 1) {
      own.id = device.ordinal;
    } else if (!host.place.filtered) {
      // Every process of a job has as many devices.
      own = {host.place.order * std::ssize(ordinals) +
                 (std::ranges::lower_bound(ordinals, device.ordinal) - ordinals.begin()),
             true};
    }
  }
  return ids;
}

std::optional<std::size_t> GroupOf(const hlo::Collective& collective, const DeviceId& device) {
  const bool assigned = !collective.device_groups.empty();
  const hlo::Groups& groups = assigned ? collective.device_groups : collective.groups;
  if (groups.size() <= 1) return 0;
  if (!device.id) return std::nullopt;
  if (const auto group = GroupWith(groups, *device.id); group || !device.assumed) return group;
  // The job's ids have gaps, as those of CPU processes do, but they keep their order.
  std::vector<std::int64_t> ids;
  for (const auto& group : groups) ids.insert(ids.end(), group.begin(), group.end());
  std::ranges::sort(ids);
  if (*device.id >= std::ssize(ids)) return std::nullopt;
  return GroupWith(groups, ids[static_cast<std::size_t>(*device.id)]);
}

}  // namespace xplainer::merge
