#include "producers/xla/allocations.h"

#include <algorithm>
#include <array>
#include <vector>

#include "producers/reading/collect.h"

namespace xplainer::producers::xla {
namespace {

enum MemoryStat : std::uint8_t {
  kAllocatorName,
  kIndexOnHost,
  kOrdinal,
  kReserved,
  kAllocated,
  kAvailable,
  kLifetimePeak,
  kRequested,
  kGranted,
  kAddress,
  kOwner,
  kShape,
};

constexpr std::array<std::string_view, 12> kMemoryStats = {"allocator_name",
                                                           "index_on_host",
                                                           "device_ordinal",
                                                           "bytes_reserved",
                                                           "bytes_allocated",
                                                           "bytes_available",
                                                           "peak_bytes_in_use",
                                                           "requested_bytes",
                                                           "allocation_bytes",
                                                           "addr",
                                                           "tf_op",
                                                           "shape"};

struct MemoryEvent {
  Allocation allocation;
  std::string allocator;
  std::string op;
  std::string shape;
  std::optional<std::int64_t> capacity_bytes;
  std::optional<std::int64_t> lifetime_peak_bytes;
};

MemoryEvent ReadMemoryEvent(const profile::Plane& plane, const profile::Event& event,
                            const profile::PickedStats& stats, bool frees) {
  const auto integer = [&](MemoryStat stat) { return stats.Integer(stat, plane); };
  const auto text = [&](MemoryStat stat) {
    const std::string_view value = plane.View(stats.Get(stat));
    return std::string(value == "(null)" || value == "dummy" ? std::string_view() : value);
  };
  const auto plus = [](std::optional<std::int64_t> a, std::optional<std::int64_t> b) {
    return a && b ? Narrow(Sum{*a} + *b) : std::nullopt;
  };
  const std::optional<std::int64_t> in_use =
      plus(integer(kReserved).value_or(0), integer(kAllocated));
  std::string allocator = text(kAllocatorName);
  if (allocator.empty())
    allocator =
        "device " + std::to_string(integer(kIndexOnHost).value_or(integer(kOrdinal).value_or(0)));
  return {{event.start_ps, integer(kAddress).value_or(0),
           integer(kGranted).value_or(integer(kRequested).value_or(-1)), in_use.value_or(-1), 0, 0,
           frees},
          std::move(allocator),
          frees ? "" : text(kOwner),
          frees ? "" : text(kShape),
          plus(in_use, integer(kAvailable)),
          integer(kLifetimePeak)};
}

}  // namespace

void ReadAllocations(const profile::Space& space, const std::stop_token& stop, Allocations& all) {
  for (const profile::Plane& plane : space.planes) {
    if (!plane.HasStatNamed(kMemoryStats[kAllocated])) continue;
    std::vector<std::optional<bool>> frees_by_type;
    for (const profile::EventType& type : plane.event_types) {
      const bool frees = type.name == "MemoryDeallocation";
      frees_by_type.push_back(frees || type.name == "MemoryAllocation" ? std::optional(frees)
                                                                       : std::nullopt);
    }
    Collect<MemoryEvent>(
        space, profile::ChunksOf(plane), kMemoryStats, stop,
        [&](const profile::Event& event, const profile::PickedStats& stats, auto& events) {
          if (const std::optional<bool> frees = frees_by_type[event.type])
            events.push_back(ReadMemoryEvent(plane, event, stats, *frees));
        },
        [&](const MemoryEvent& event) {
          Allocator& allocator = all.by_name[event.allocator];
          allocator.events.push_back(event.allocation);
          allocator.events.back().op = all.strings.Number(event.op);
          allocator.events.back().shape = all.strings.Number(event.shape);
          allocator.capacity_bytes = std::max(allocator.capacity_bytes, event.capacity_bytes);
          allocator.lifetime_peak_bytes =
              std::max(allocator.lifetime_peak_bytes, event.lifetime_peak_bytes);
        });
  }
  for (auto& [name, allocator] : all.by_name) {
    SortRuns(allocator.events.begin(), allocator.events.end(),
             [](const Allocation& a, const Allocation& b) { return a.at_ps < b.at_ps; });
  }
}

}  // namespace xplainer::producers::xla
