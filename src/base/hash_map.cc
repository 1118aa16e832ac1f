#include "base/hash_map.h"

#include <algorithm>
#include <utility>

#include "base/big_memory.h"

namespace xplainer {

void ListIndex::Reserve(std::size_t count) {
  // While it fits the cache, spare room costs little, and saves the wrong guesses of a second
  // probe.
  constexpr std::size_t kMostSpareSlots = 4096;
  const std::size_t slots = count + count / 2 + std::min(4 * count, kMostSpareSlots) + 8;
  if (count <= capacity_) return;
  capacity_ = count;
  const std::vector<Slot> old = std::exchange(slots_, {});
  ReserveLarge(slots_, slots);
  slots_.resize(slots);
  for (const Slot& entry : old) {
    if (entry.place != kNone) Insert(entry);
  }
}

}  // namespace xplainer
