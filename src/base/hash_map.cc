#include "base/hash_map.h"

#include <utility>

#include "base/big_memory.h"

namespace xplainer {

void ListIndex::Reserve(std::size_t count) {
  const std::size_t slots = count + count / 2 + 8;
  if (slots <= slots_.size()) return;
  const std::vector<Slot> old = std::exchange(slots_, {});
  ReserveLarge(slots_, slots);
  slots_.resize(slots);
  for (const Slot& entry : old) {
    if (entry.place != kNone) Insert(entry);
  }
}

}  // namespace xplainer
