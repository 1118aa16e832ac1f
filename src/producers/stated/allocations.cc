#include "producers/stated/allocations.h"

#include <algorithm>

#include "producers/reading/collect.h"
#include "producers/stated/event_types.h"

namespace xplainer::producers::stated {
namespace {

enum AllocationStat : std::uint8_t { kBytes, kAddress, kTotal };
constexpr std::array<std::string_view, 3> kAllocationStats = {"Bytes", "Addr", "Total Allocated"};

struct Owner {
  Allocator* allocator = nullptr;
  std::uint32_t name = 0;
};

// By event type.
std::vector<Owner> OwnersIn(const profile::Space& space, const profile::Plane& plane,
                            Allocations& all) {
  std::vector<Owner> owners;
  for (const profile::EventType& type : plane.event_types) {
    Owner& owner = owners.emplace_back();
    const std::string name(plane.View(plane.Find(type, imports::fact::kAllocator)));
    if (name.empty()) continue;
    const TypeFacts facts(plane, type);
    std::string place(facts.scope.empty() ? facts.source : facts.scope);
    place.append(place.empty() || facts.outer_op.empty() ? "" : "/").append(facts.outer_op);
    owner = {&all.by_name[name], all.strings.Number(place)};
    // The CPU's allocator keeps its books only while a profiler runs.
    if (name == "CPU") owner.allocator->counts_from_capture = true;
    const auto device = std::ranges::find(space.planes, "/device:" + name, &profile::Plane::name);
    if (device != space.planes.end())
      owner.allocator->capacity_bytes = device->Integer(device->Find(imports::fact::kMemorySize));
  }
  return owners;
}

// The oldest traces have no totals, so those are summed from the capture's start.
void FinishAllocator(Allocator& allocator) {
  SortRuns(allocator.events.begin(), allocator.events.end(),
           [](const Allocation& a, const Allocation& b) { return a.at_ps < b.at_ps; });
  Sum in_use_bytes = 0;
  for (Allocation& event : allocator.events) {
    in_use_bytes += event.frees != 0 ? -event.size_bytes : event.size_bytes;
    if (event.in_use_bytes >= 0) continue;
    event.in_use_bytes = ClampInstant(std::max<Sum>(in_use_bytes, 0));
    allocator.counts_from_capture = true;
  }
}

}  // namespace

void ReadAllocations(const profile::Space& space, const std::stop_token& stop, Allocations& all) {
  const std::uint32_t no_shape = all.strings.Number("");
  for (const profile::Plane& plane : space.planes) {
    if (!IsStated(plane) || !plane.HasStatNamed(imports::fact::kAllocator)) continue;
    const std::vector<Owner> owners = OwnersIn(space, plane, all);
    Collect<std::pair<Allocator*, Allocation>>(
        space, profile::ChunksOf(plane), kAllocationStats, stop,
        [&](const profile::Event& event, const profile::PickedStats& stats, auto& events) {
          const Owner& owner = owners[event.type];
          if (owner.allocator == nullptr) return;
          const std::int64_t bytes = ClampInstant(stats.Integer(kBytes, plane).value_or(0));
          events.emplace_back(owner.allocator,
                              Allocation{event.start_ps, stats.Integer(kAddress, plane).value_or(0),
                                         std::abs(bytes), stats.Integer(kTotal, plane).value_or(-1),
                                         owner.name, no_shape, bytes < 0});
        },
        [](const auto& each) { each.first->events.push_back(each.second); });
    for (auto& [name, allocator] : all.by_name) FinishAllocator(allocator);
  }
  std::erase_if(all.by_name, [](const auto& entry) { return entry.second.events.empty(); });
}

}  // namespace xplainer::producers::stated
