#pragma once

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "import/glance.h"

namespace xplainer::profile {

inline constexpr std::int64_t kNsPerSecond = 1'000'000'000;

// In nanoseconds since the epoch.
struct WallTime {
  std::int64_t start_ns = 0;
  // The latest time that was seen. The capture may have gone on, unless `ends`.
  std::int64_t stop_ns = 0;
  bool ends = false;

  // 0 or less if they overlap.
  std::int64_t GapNs(const WallTime& other) const {
    return std::max(start_ns, other.start_ns) - std::min(stop_ns, other.stop_ns);
  }
};

// A file that may be a profile, and what its name and its two ends say of it.
struct ProfileFile {
  enum class Origin : std::uint8_t {
    kProfiler,
    // A Chrome trace that is not PyTorch's.
    kOtherTracer,
    // A Chrome trace that was made of a profile, by its framework or by `export`.
    kExported,
    // By `merge` or `trim`.
    kRewritten,
  };
  // What tells the processes of its job apart.
  enum class Member : std::uint8_t { kRank, kHost, kOnlyProcess };
  enum class Communicates : std::uint8_t { kYes, kNo, kUnseen };

  std::filesystem::path path;
  bool is_trace = false;
  Origin origin = Origin::kProfiler;
  Member member = Member::kHost;
  std::optional<std::int64_t> rank;
  // Only a name says that it is one of several, and "lora_rank8" does not mean that.
  bool ranked_by_name = false;
  std::optional<std::int64_t> world_size;
  // The ranks in a converted or merged profile, each with its world size.
  std::map<std::int64_t, std::int64_t> merged_ranks;
  // Each replica of a server counts its ranks from 0.
  std::string replica;
  // Empty if it does not say.
  std::string machine;
  // The names of an XSpace's hosts.
  std::vector<std::string> hosts;
  // Of an XSpace, those with any line.
  int gpus = 0;
  std::optional<WallTime> time;
  // Of a trace without a wall clock, on its own clock.
  std::optional<WallTime> own_time;
  std::optional<std::int64_t> first_step;
  // It is named as a trace is, but is empty or ends before its events.
  bool failed = false;
  // Of a trace, or of the trace that it was converted from.
  std::optional<std::int64_t> fingerprint;
  bool converted = false;
  // The time in its name, else in its folder's, else the file's own, which copying resets.
  std::int64_t written_ns = 0;
  std::int64_t modified_ns = 0;

  // These are filled only when they decide something.
  mutable std::optional<imports::Collectives> collectives;
  mutable std::optional<Communicates> communicates;
  // More of it was asked for than could be read, as of a remote file that is only sketched.
  mutable bool wanted_whole = false;

  std::filesystem::path folder() const { return path.parent_path(); }
};

}  // namespace xplainer::profile
