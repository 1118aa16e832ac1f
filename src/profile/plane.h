#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/hash_map.h"
#include "base/source.h"

namespace xplainer::profile {

// The values are XStat's field numbers.
enum class StatKind : std::uint8_t {
  kNone = 0,
  kDouble = 2,
  kUnsigned = 3,
  kSigned = 4,
  kText = 5,
  kBytes = 6,
  kReference = 7,
};

struct Stat {
  std::int64_t id = 0;
  StatKind kind = StatKind::kNone;
  std::uint64_t word = 0;
  std::string_view bytes;
};

// Throws wire::Malformed.
Stat ReadStat(std::string_view message);

// Numbers a dictionary's ids, which may be sparse or negative, from 1. Others give 0.
class IdIndex {
 public:
  void Set(std::int64_t id, std::uint32_t index);

  std::uint32_t operator[](std::int64_t id) const { return Finder(*this)[id]; }

  // For a loop, in which it stays in registers.
  class Finder {
   public:
    explicit Finder(const IdIndex& index) : index_(index), dense_(index.dense_) {}
    std::uint32_t operator[](std::int64_t id) const {
      if (static_cast<std::uint64_t>(id) < dense_.size()) [[likely]] {
        if (const std::uint32_t index = dense_[static_cast<std::size_t>(id)]) [[likely]]
          return index;
      }
      return index_.FindSparse(id);
    }

   private:
    const IdIndex& index_;
    std::span<const std::uint32_t> dense_;
  };

 private:
  [[gnu::noinline]] std::uint32_t FindSparse(std::int64_t id) const;

  std::vector<std::uint32_t> dense_;
  HashMap<std::int64_t, std::uint32_t> sparse_;
};

// An XEventMetadata.
struct EventType {
  std::int64_t id = 0;
  std::string_view name;
  std::string_view display_name;
  std::string_view bytes;
};

// An XStatMetadata.
struct StatType {
  std::int64_t id = 0;
  std::string_view name;
};

// Whole fields of a line. Its size does not depend on the number of threads.
struct Chunk {
  const Source* source = nullptr;
  std::string_view bytes;
  std::int64_t first_offset_ps = 0;
};

struct Line {
  std::int64_t id = 0;
  std::int64_t display_id = 0;
  std::string name;
  std::string display_name;
  std::int64_t timestamp_ns = 0;
  // What offset 0 is on the job's clock.
  std::int64_t origin_ps = 0;
  // Empty if it has no events.
  std::vector<Chunk> chunks;
  // Its chunks' bounds are guesses, which a scan verifies.
  bool guessed = false;

  const std::string& label() const { return name.empty() ? display_name : name; }
};

// One XPlane's lines and dictionaries. The first entry of each dictionary stands for ids that it
// lacks. Views point into the file.
struct Plane {
  std::int64_t id = 0;
  std::string_view name;
  std::vector<Line> lines;
  std::vector<EventType> event_types = {{.name = "(unknown)"}};
  IdIndex event_index;
  std::vector<StatType> stat_types = {{.name = "(unknown)"}};
  IdIndex stat_index;
  std::vector<Stat> stats;
  // The file ends inside it, so its dictionaries are partial or lost.
  bool cut_off = false;
  // All of it, as it stands in the file.
  std::string_view bytes;

  bool HasEvents() const;
  bool HasStatNamed(std::string_view stat_name) const;
  std::string_view NameOf(const Stat& stat) const { return stat_types[stat_index[stat.id]].name; }

  // Producers vary a stat's kind, so these convert. Text follows a reference and spells a number.
  std::string Text(const Stat& stat) const;
  // Empty for a number.
  std::string_view View(const Stat& stat) const;
  std::optional<double> Real(const Stat& stat) const;
  // An unsigned value keeps its bits, so ids compare equal in either kind.
  [[gnu::noinline]] std::optional<std::int64_t> Integer(const Stat& stat) const;

  // These give a stat of kind kNone if there is none of that name.
  Stat Find(std::string_view stat_name) const;
  Stat Find(const EventType& type, std::string_view stat_name) const;
};

// The stats of an event type, and of an encoded XEvent.
std::vector<Stat> StatsOf(const EventType& type);
std::vector<Stat> StatsOfEvent(std::string_view event);

}  // namespace xplainer::profile
