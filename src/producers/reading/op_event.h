#pragma once

#include <cstdint>
#include <limits>
#include <string_view>

#include "base/hash_map.h"
#include "producers/producer.h"
#include "producers/reading/stats.h"
#include "profile/chunk_reader.h"

namespace xplainer::producers {

// Stands for an id or a time that an event lacks.
inline constexpr std::int64_t kAbsent = std::numeric_limits<std::int64_t>::min();

// Events of one type that agree in these stats belong to one site.
inline constexpr std::uint64_t kIdentityStats =
    stat::Mask(stat::kHloOp, stat::kHloModule, stat::kProgramId, stat::kTfOp,
               stat::kOutermostAnnotation, stat::kName, stat::kDeviceOrdinal);

// An op's or a kernel's event, as the parallel half of a scan hands it to the serial half.
struct OpEvent {
  OpEvent(const profile::ChunkReader& reader, const profile::Event& event,
          const profile::PickedStats& stats)
      : range(event.range()),
        duration_ps(event.duration_ps),
        occurrences(event.aggregated ? event.occurrences : kAbsent),
        fingerprint(stats.Fingerprint(kIdentityStats, event.type)),
        bytes(reader.InFile(event.bytes).data()),
        size(static_cast<std::uint32_t>(event.bytes.size())),
        type(event.type) {}

  bool aggregated() const { return occurrences != kAbsent; }
  EncodedEvent In(const profile::Plane& plane) const { return {&plane, type, {bytes, size}}; }

  TimeRange range;
  // What totals use. On TPUs it is on the device's own clock.
  std::int64_t duration_ps;
  std::int64_t occurrences;
  // Equal for the events of one site, so that only a site's first event has its stats read as text.
  std::uint64_t fingerprint;
  const char* bytes;  // In the file.
  std::uint32_t size;
  std::uint32_t type;
};

// Finds the site of an event by its fingerprint.
class SiteIndex {
 public:
  // Calls add() for the site of a fingerprint that is new.
  template <class Add>
  std::uint32_t Find(std::uint64_t fingerprint, Add&& add) {
    // Programs repeat their order. Following it avoids a table too large for the cache.
    ++last_;
    const bool as_before =
        large() && last_ < entries_.size() && entries_[last_].fingerprint == fingerprint;
    if (as_before) return entries_[last_].site;
    last_ = places_.Find(fingerprint, [&](std::uint32_t place) {
      return entries_[place].fingerprint == fingerprint;
    });
    if (last_ == ListIndex::kNone) [[unlikely]] {
      const std::uint32_t site = add();
      last_ = entries_.size();
      places_.Add(fingerprint, last_);
      entries_.push_back({fingerprint, site});
    }
    return entries_[last_].site;
  }

  // A large index that has only just grown is likely to wait for memory at each look-up.
  template <class Events>
  void Expect(const Events& events) const {
    if (!large() || last_ + 1 != entries_.size()) return;
    for (const auto& each : events) places_.Expect(each.event.fingerprint);
  }

 private:
  bool large() const {
    constexpr std::size_t kSitesThatFitTheCache = 8192;
    return entries_.size() > kSitesThatFitTheCache;
  }

  struct Entry {
    std::uint64_t fingerprint;
    std::uint32_t site;
  };
  ListIndex places_;
  std::vector<Entry> entries_;
  std::size_t last_ = 0;
};

}  // namespace xplainer::producers
