#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string_view>
#include <vector>

#include "base/big_array.h"
#include "base/hash_map.h"
#include "producers/reading/reading.h"
#include "trackers/lost_launches.h"
#include "trackers/silent_calls.h"

namespace xplainer::producers::gpu {

// A set of ids that mostly follow one another, in about a bit each.
class IdSet {
 public:
  void Insert(std::int64_t id) { PageOf(id)[WordOf(id)] |= BitOf(id); }
  void Erase(std::int64_t id) { PageOf(id)[WordOf(id)] &= ~BitOf(id); }
  bool Contains(std::int64_t id) const;
  // In order.
  std::vector<std::int64_t> Ids() const;

 private:
  static constexpr int kPageBits = 9;
  using Page = std::array<std::uint64_t, (1 << kPageBits) / 64>;

  static std::size_t WordOf(std::int64_t id) { return static_cast<std::size_t>(id >> 6 & 7); }
  static std::uint64_t BitOf(std::int64_t id) { return std::uint64_t{1} << (id & 63); }
  Page& PageOf(std::int64_t id) {
    if (last_ == nullptr || id >> kPageBits != last_key_) [[unlikely]] {
      last_key_ = id >> kPageBits;
      last_ = &pages_[last_key_];
    }
    return *last_;
  }

  HashMap<std::int64_t, Page> pages_;
  Page* last_ = nullptr;
  std::int64_t last_key_ = 0;
};

// The host's side of a GPU job: its calls that launch kernels and programs.
class LaunchCalls {
 public:
  explicit LaunchCalls(Reading& reading) : reading_(reading) {}

  std::unique_ptr<ThreadTap> Tap(const profile::Plane& threads);
  // Call it between the threads and the devices.
  void Index();

  // When the call with this correlation id began. `hint` remembers where the last look-up ended,
  // since the next is usually beside it.
  std::optional<std::int64_t> Find(std::int64_t id, std::size_t& hint) const;
  void NoteRecorded(std::int64_t id) { unrecorded_.Erase(id); }

  bool marks_calls() const { return !program_calls_.empty(); }
  // When the host ran this program's launches, in order of start. Null if it does not say.
  const std::vector<TimeRange>* CallsOf(std::string_view module) const;

  // Raises findings for the work that the host launched and the tracer lost, and marks its time on
  // the devices as dropped. The timelines must be sorted.
  void ReportLosses(std::span<const Recorded> gpus) const;

 private:
  class CallTap;

  struct Call {
    std::int64_t id;
    std::int64_t at_ps;
  };

  struct ChunkIds {
    profile::ChunkRef chunk;
    std::int64_t least;
    std::int64_t most;
  };

  // A thread begins to record a graph, or launches one.
  struct GraphCall {
    std::int64_t at_ps;
    bool records;
  };

  // What a thread launches from when it makes a graph until it next launches one only goes into it.
  bool WentIntoGraph(const profile::Line* thread, std::int64_t launch_ps) const;
  // Scans again the parts of the threads that have any.
  std::vector<Unrecorded> FindUnrecorded(std::span<const Recorded> gpus) const;
  void ReportUnstamped(std::span<const Recorded> gpus) const;

  Reading& reading_;
  SilentCalls silent_calls_;
  BigArray<Call> calls_;
  IdSet unrecorded_;
  std::vector<ChunkIds> chunks_;
  std::map<const profile::Line*, std::vector<GraphCall>> graph_calls_;
  std::map<std::int64_t, std::size_t> launches_by_device_;
  std::map<std::string_view, std::vector<TimeRange>> program_calls_;
  // The GPUs whose allocators were at work, noted only if some GPU recorded nothing.
  std::set<std::int64_t> allocating_ordinals_;
};

}  // namespace xplainer::producers::gpu
