// A tracer writes an event's stats in a few ways, again and again, with other values in them. So
// stats are parsed once for each way, and from then on only compared with it, 16 bytes at a time.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <deque>
#include <string_view>

#include "wire/padded.h"

namespace xplainer::profile {

// Which of the wanted stats an event has, and how far into its stats each one's value is.
struct StatPlaces {
  static constexpr std::size_t kSlots = 63;
  std::uint64_t present = 0;
  std::array<std::size_t, kSlots + 1> offsets;
};

class StatLayouts {
 public:
  // Null unless they are laid out like stats that were learnt with this picker, and so are valid.
  // They must be followed by wire::kPaddingBytes.
  [[gnu::always_inline]] const StatPlaces* Find(std::string_view stats,
                                                std::uint64_t picker) const {
    const Layout* layout = by_key_[KeyOf(stats)];
    if (layout == nullptr || layout->size != stats.size() || layout->picker != picker)
      return nullptr;
    const bool same =
        layout->Matches(0, stats) && (stats.size() <= kBlockBytes || layout->Matches(1, stats));
    return same ? &layout->places : nullptr;
  }

  // `stats` must be valid, each with an id and then a value.
  void Learn(std::string_view stats, std::uint64_t picker, const StatPlaces& places);

 private:
  static constexpr std::size_t kBlockBytes = wire::kPaddingBytes;
  static constexpr std::size_t kMostBytes = 2 * kBlockBytes;
  static constexpr int kKeyBits = 9;

  struct Layout {
    // The bits that make up tags, lengths, ids and the ends of numbers; and what they are.
    alignas(64) std::array<char, kMostBytes> mask;
    std::array<char, kMostBytes> pattern;
    std::size_t size;
    std::uint64_t picker;
    StatPlaces places;

    [[gnu::always_inline]] bool Matches(std::size_t block, std::string_view stats) const {
      const auto load = [](const char* at) {
        wire::WordPair words;
        std::memcpy(&words, at, sizeof words);
        return words;
      };
      wire::WordPair differences{};
      for (std::size_t at = block * kBlockBytes; at < (block + 1) * kBlockBytes;
           at += sizeof differences)
        differences |= (load(stats.data() + at) & load(&mask[at])) ^ load(&pattern[at]);
      return (differences[0] | differences[1]) == 0;
    }
  };

  // From their size, and the first one's length and id.
  [[gnu::always_inline]] static std::size_t KeyOf(std::string_view stats) {
    return (wire::LoadWord(stats.data()) << 32 | stats.size()) * 0x9e3779b97f4a7c15 >>
           (64 - kKeyBits);
  }

  std::array<Layout*, std::size_t{1} << kKeyBits> by_key_{};
  std::deque<Layout> layouts_;
  std::size_t misses_ = 0;
};

}  // namespace xplainer::profile
