#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/time.h"
#include "profile/space.h"
#include "profile/stat_layouts.h"
#include "wire/fields.h"
#include "wire/padded.h"

namespace xplainer::profile {

struct Event {
  std::uint32_t type = 0;  // Into the plane's event_types.
  // It has no position, and its duration is the sum over its occurrences.
  bool aggregated = false;
  std::int64_t occurrences = 1;
  std::int64_t start_ps = 0;  // On the job's clock.
  std::int64_t end_ps = 0;
  std::int64_t duration_ps = 0;
  std::string_view bytes;  // Valid until the reader loads another chunk.

  TimeRange range() const { return {start_ps, end_ps}; }
  // Whether a time filter keeps it.
  bool In(TimeRange time) const {
    return time.unbounded() || (!aggregated && time.Overlaps(range()));
  }
};

// Says which of a plane's stats a reader keeps: the n-th name goes to slot n.
class StatPicker {
 public:
  static constexpr std::size_t kSlots = StatPlaces::kSlots;

  // It keeps none, of any plane.
  StatPicker() { by_small_id_.fill(kSlots); }

  StatPicker(const Plane& plane, std::span<const std::string_view> names);

  // kSlots for a stat that is not wanted.
  std::size_t SlotOf(std::uint64_t id) const {
    if (id < by_small_id_.size()) return by_small_id_[id];
    return plane_ == nullptr ? kSlots
                             : by_index_[plane_->stat_index[static_cast<std::int64_t>(id)]];
  }
  // No other picker that keeps other stats has it.
  std::uint64_t serial() const { return serial_; }

 private:
  const Plane* plane_ = nullptr;
  std::uint64_t serial_ = 0;
  std::array<std::uint8_t, 128> by_small_id_{};
  std::vector<std::uint8_t> by_index_;
};

// The wanted stats of one event. A value is only decoded when it is asked for.
class PickedStats {
 public:
  PickedStats() = default;

  [[gnu::always_inline]] bool Has(std::size_t slot) const { return (present_ >> slot & 1) != 0; }
  bool HasAny(std::uint64_t slots) const { return (present_ & slots) != 0; }

  // Of kind kNone if it is absent. Its id is not set.
  Stat Get(std::size_t slot) const {
    if (!Has(slot)) return {};
    const char* at = ValueAt(slot);
    bool valid = true;
    const auto kind = static_cast<StatKind>(wire::TakeSmallVarint(at, valid) >> 3);
    if (kind == StatKind::kDouble) return {0, kind, wire::LoadWord(at)};
    const std::uint64_t word = wire::TakeVarint(at, valid);
    const bool has_bytes = kind == StatKind::kText || kind == StatKind::kBytes;
    return {0, kind, word, {at, has_bytes ? word : 0}};
  }

  [[gnu::always_inline]] std::optional<std::int64_t> Integer(std::size_t slot,
                                                             const Plane& plane) const {
    if (!Has(slot)) return std::nullopt;
    const char* at = ValueAt(slot);
    if (*at != wire::VarintTag(3) && *at != wire::VarintTag(4)) [[unlikely]] {
      // Taken apart, so that the usual path's result stays in registers.
      const std::optional<std::int64_t> converted = plane.Integer(Get(slot));
      if (!converted) return std::nullopt;
      const std::int64_t value = *converted;
      return value;
    }
    if ((at[1] & 0x80) == 0) return at[1];
    bool valid = true;
    return static_cast<std::int64_t>(wire::TakeVarint(++at, valid));
  }

  // A hash of `seed` and the encoded values in these slots. With 64 bits, the chance that any two
  // of a million ops share one is below 1e-7.
  [[gnu::always_inline]] std::uint64_t Fingerprint(std::uint64_t slots, std::uint64_t seed) const {
    std::uint64_t hash = Hash()(seed << 32 ^ (present_ & slots));
    for (std::uint64_t left = present_ & slots; left != 0; left &= left - 1) {
      const auto slot = static_cast<std::size_t>(std::countr_zero(left));
      const std::uint64_t word = wire::LoadWord(ValueAt(slot));
      const std::uint64_t stops = ~word & (wire::kContinuationBits << 8);
      // A tag and a varint that fit one word are hashed as they stand.
      if ((word & 0x87) == 0 && stops != 0) [[likely]] {
        hash = Hash()(hash ^ (word & (stops ^ (stops - 1))));
      } else {
        const Stat stat = Get(slot);
        hash = Hash()(hash ^ stat.word ^ Hash()(stat.bytes));
      }
    }
    return hash;
  }

 private:
  friend class ChunkReader;

  PickedStats(const char* first, const StatPlaces& places)
      : present_(places.present), first_(first), places_(&places) {}
  // It points at the value's tag.
  const char* ValueAt(std::size_t slot) const { return first_ + places_->offsets[slot]; }

  std::uint64_t present_ = 0;
  const char* first_ = nullptr;
  const StatPlaces* places_ = nullptr;
};

struct ChunkRef {
  const Plane* plane = nullptr;
  const Line* line = nullptr;
  const Chunk* chunk = nullptr;
};

// What decoding a chunk or a line saw, apart from the events themselves.
struct Tally {
  struct Position {
    std::int64_t start_ps;
    std::int64_t duration_ps;

    bool Precedes(const Position& other) const {
      return start_ps < other.start_ps ||
             (start_ps == other.start_ps && duration_ps > other.duration_ps);
    }
  };

  std::int64_t events = 0;
  std::int64_t aggregated = 0;
  std::int64_t unnamed = 0;
  std::int64_t negative = 0;
  std::int64_t out_of_range = 0;
  std::int64_t unknown_fields = 0;
  TimeRange range = kNoTime;
  bool sorted = true;
  Position first = {kMaxPs, 0};
  Position last = {-kMaxPs, 0};

  // Adds the chunk that follows.
  void Append(const Tally& next);
};

// Decodes the events of one chunk at a time, checking every byte.
class ChunkReader {
 public:
  void Load(const Space& space, ChunkRef chunk);

  const ChunkRef& ref() const { return ref_; }
  // Of the last ForEach.
  const Tally& tally() const { return tally_; }
  // The same bytes in the file, where they outlive the chunk.
  std::string_view InFile(std::string_view bytes) const {
    return {ref_.chunk->bytes.data() + (bytes.data() - buffer_.data()), bytes.size()};
  }

  // Calls visit(const Event&, const PickedStats&) for each event. Throws InputError for damage,
  // or NeedsExactIndex if a wrong guess may be to blame.
  template <class Visit>
  void ForEach(const StatPicker& picker, Visit visit);
  // Only checks and tallies them.
  void Skim();

 private:
  struct Decoded {
    Event event;
    PickedStats stats;
  };
  struct Encoded {
    std::int64_t metadata_id = 0;
    std::int64_t offset_ps = 0;
    std::int64_t duration_ps = 0;
    std::string_view bytes;
  };

  // Decoding is a long chain of steps that wait for each other. In a loop of its own, the processor
  // can have several events under way.
  std::span<const Decoded> ReadBlock(const char*& at, const StatPicker& picker);
  // Fills the block with events as producers write them, up to any other. Only its first may bring
  // a new layout, which could replace that of another.
  Decoded* ReadUsual(const char*& from, const StatPicker& picker);
  // Puts stats in `places_` and learns their layout, if they are written as producers do.
  bool ReadUsualStats(std::string_view stats, const StatPicker& picker);
  // Tallies events that have a position.
  void Note(std::span<const Decoded> block);
  // Reads the next field in any form. Nothing if it was no event. Its stats are in `places_`.
  std::optional<Event> ReadAny(const char*& at, const char* end, const StatPicker& picker);
  Event ReadAnyEvent(std::string_view bytes, const StatPicker& picker);
  void ReadAnyStat(std::string_view stat, const char* event, const StatPicker& picker);
  Event Checked(const Encoded& encoded, std::optional<std::int64_t> occurrences);

  const Space* space_ = nullptr;
  ChunkRef ref_;
  std::string buffer_;
  Tally tally_;
  StatLayouts layouts_;
  StatPlaces places_;
  std::array<Decoded, 64> block_;
};

template <class Visit>
[[gnu::flatten]] void ChunkReader::ForEach(const StatPicker& picker, Visit visit) {
  tally_ = {};
  const char* end = buffer_.data() + ref_.chunk->bytes.size();
  for (const char* at = buffer_.data(); at != end;) {
    for (const Decoded& each : ReadBlock(at, picker)) visit(each.event, each.stats);
  }
}

}  // namespace xplainer::profile
