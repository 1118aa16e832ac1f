#include "simulation/unsettled_streams.h"

#include <algorithm>
#include <utility>

namespace xplainer::simulation {

UnsettledStreams::UnsettledStreams(std::span<const DeviceStreams> devices) {
  for (const DeviceStreams& device : devices) {
    for (const Stream& stream : device.streams) entries_.push_back({&device, &stream});
  }
}

std::vector<UnsettledStreams::Entry*> UnsettledStreams::By(std::int64_t ps, std::int32_t step) {
  // A block may leave the earlier step out, with its waits.
  if (std::exchange(step_, step) != step) {
    by_due_ps_.clear();
    given_.clear();
    for (Entry& entry : entries_) {
      entry.due_ps = -kFarthestPs;
      given_.push_back(&entry);
    }
  }
  std::erase_if(given_, [&](Entry* entry) {
    if (entry->due_ps > ps) by_due_ps_.emplace(entry->due_ps, entry);
    return entry->due_ps > ps;
  });
  while (!by_due_ps_.empty() && by_due_ps_.begin()->first <= ps)
    given_.push_back(by_due_ps_.extract(by_due_ps_.begin()).mapped());
  std::ranges::sort(given_);
  return given_;
}

void UnsettledStreams::Settle(Entry& entry, std::int64_t ps) {
  // The main stream also stands for the steps before the block.
  if (entry.stream->main) return;
  const std::vector<Slice>& slices = entry.stream->slices;
  const Slice* last = entry.stream->LastBy(ps);
  const Slice* next = last == nullptr ? slices.data() : last + 1;
  entry.due_ps = next == slices.data() + slices.size() ? kFarthestPs : next->range.end_ps;
}

}  // namespace xplainer::simulation
