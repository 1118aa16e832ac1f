#pragma once

#include <span>
#include <stop_token>
#include <string_view>
#include <vector>

#include "base/parallel.h"
#include "profile/scan.h"

namespace xplainer::producers {

// A batch for each slot of a scan, each on cache lines of its own.
template <class Batch>
class Batches {
 public:
  Batch& operator[](std::size_t slot) { return slots_[slot].batch; }

 private:
  struct alignas(128) Slot {
    Batch batch;
  };
  std::vector<Slot> slots_{FoldSlots()};
};

// Reads a few of the events in some chunks of one plane, apart from the main scan. On many threads,
// pick(event, stats, items) adds items for timed events; then take(item) gets each, in order.
template <class Item, class Pick, class Take>
void Collect(const profile::Space& space, const std::vector<profile::ChunkRef>& chunks,
             std::span<const std::string_view> stat_names, const std::stop_token& stop, Pick pick,
             Take take) {
  if (chunks.empty()) return;
  const profile::StatPicker picker(*chunks.front().plane, stat_names);
  Batches<std::vector<Item>> batches;
  profile::Scan scan(space, stop);
  scan.AllowAnyOrder();
  scan.Run(
      chunks,
      [&](profile::ChunkReader& reader, std::size_t slot) {
        batches[slot].clear();
        reader.ForEach(picker, [&](const profile::Event& event, const profile::PickedStats& stats) {
          if (!event.aggregated) pick(event, stats, batches[slot]);
        });
      },
      [&](const profile::ChunkRef&, std::size_t slot) {
        for (const Item& item : batches[slot]) take(item);
      });
}

}  // namespace xplainer::producers
