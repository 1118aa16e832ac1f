#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <set>
#include <vector>

#include "merge/arrivals.h"

namespace xplainer::merge {

// A device's number among all the job's.
struct DeviceId {
  std::optional<std::int64_t> id;
  bool assumed = false;  // It follows from the order of the hosts' names.
};

// A profile numbers only its own host's devices, while replica groups number the whole job's.
class DeviceIds {
 public:
  // For each of the host's devices.
  std::vector<DeviceId> Add(const HostArrivals& host);

 private:
  std::set<std::int64_t> stated_ids_;
};

// The position of a device's group among the collective's, or nothing if it is in none.
std::optional<std::size_t> GroupOf(const hlo::Collective& collective, const DeviceId& device);

}  // namespace xplainer::merge
