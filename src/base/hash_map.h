#pragma once

#include <tsl/robin_map.h>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

namespace xplainer {

// Mixes well enough for open addressing: ids in real files differ only in their high bits, or
// only in their low ones.
struct Hash {
  template <std::integral T>
  std::size_t operator()(T value) const {
    const __uint128_t product = __uint128_t{static_cast<std::uint64_t>(value)} * 0x9e3779b97f4a7c15;
    return static_cast<std::size_t>(product ^ (product >> 64));
  }

  std::size_t operator()(std::string_view text) const {
    return std::hash<std::string_view>()(text);
  }

  template <class... Parts>
  std::size_t operator()(const std::tuple<Parts...>& key) const {
    std::size_t hash = 0;
    std::apply([&](const auto&... part) { ((hash = (*this)(hash + WordOf(part))), ...); }, key);
    return hash;
  }

 private:
  template <class Part>
  std::size_t WordOf(const Part& part) const {
    if constexpr (std::integral<Part>) {
      return static_cast<std::size_t>(part);
    } else {
      return (*this)(part);
    }
  }
};

// Its order of iteration must never reach a result.
template <class Key, class Value>
class HashMap : public tsl::robin_map<Key, Value, Hash> {
 public:
  HashMap() { this->max_load_factor(0.8F); }
};

// Finds things in a list of the caller's. It holds no keys, so it is small however large they are.
class ListIndex {
 public:
  static constexpr std::uint32_t kNone = UINT32_MAX;
  static constexpr std::size_t kAhead = 16;

  // The place of the thing with this hash for which same(place) holds, or kNone.
  template <class Same>
  std::uint32_t Find(std::uint64_t hash, Same same) const {
    if (slots_.empty()) return kNone;
    const std::uint32_t key = KeyOf(hash);
    for (std::size_t slot = FirstSlotOf(key);; slot = NextSlot(slot)) {
      const auto [own_key, place] = slots_[slot];
      if (place == kNone || (own_key == key && same(place))) return place;
    }
  }
  void Add(std::uint64_t hash, std::size_t place) {
    if (++size_ > capacity_) Reserve(2 * size_);
    Insert({KeyOf(hash), static_cast<std::uint32_t>(place)});
  }
  void Reserve(std::size_t count);
  // In a large index, waiting for memory is most of a look-up, unless it is announced kAhead
  // earlier.
  void Expect(std::uint64_t hash) const {
    __builtin_prefetch(slots_.data() + FirstSlotOf(KeyOf(hash)));
  }

  template <class Archive>
  void serialize(Archive& archive) {
    archive(slots_, size_, capacity_);
  }

 private:
  struct Slot {
    std::uint32_t key = 0;
    std::uint32_t place = kNone;
  };

  static std::uint32_t KeyOf(std::uint64_t hash) { return static_cast<std::uint32_t>(hash >> 32); }
  std::size_t FirstSlotOf(std::uint32_t key) const { return key * slots_.size() >> 32; }
  std::size_t NextSlot(std::size_t slot) const { return slot + 1 == slots_.size() ? 0 : slot + 1; }
  void Insert(Slot entry) {
    std::size_t slot = FirstSlotOf(entry.key);
    while (slots_[slot].place != kNone) slot = NextSlot(slot);
    slots_[slot] = entry;
  }

  std::vector<Slot> slots_;
  std::size_t size_ = 0;
  std::size_t capacity_ = 0;
};

}  // namespace xplainer
