#pragma once

#include <map>
#include <span>
#include <vector>

#include "simulation/streams.h"

namespace xplainer::simulation {

// The streams that a host's next wait may be for. A wait is for all of them, but it need not be
// tied again to what an earlier wait of its step was for, and there may be thousands of both.
class UnsettledStreams {
 public:
  struct Entry {
    const DeviceStreams* device;
    const Stream* stream;
    // When its first slice ends that no wait has been for.
    std::int64_t due_ps = -kFarthestPs;
  };

  explicit UnsettledStreams(std::span<const DeviceStreams> devices);

  // Those that are due by `ps`, in the devices' order. Ask in the order of time.
  std::vector<Entry*> By(std::int64_t ps, std::int32_t step);
  // A wait was for the stream's work up to then.
  static void Settle(Entry& entry, std::int64_t ps);

 private:
  std::vector<Entry> entries_;
  std::vector<Entry*> given_;
  std::multimap<std::int64_t, Entry*> by_due_ps_;  // The rest.
  std::int32_t step_ = INT32_MIN;
};

}  // namespace xplainer::simulation
