#include "analysis/programs/memory.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "activity/allocations.h"
#include "analysis/programs/memory_plans.h"
#include "base/strings.h"
#include "hlo/buffers.h"
#include "table/columns.h"

namespace xplainer::analysis {
namespace {

using namespace column;

constexpr std::string_view kOlderThanCapture = "(reserved, or older than the capture)";

// Null if it has no event in that time.
const activity::Allocation* PeakOf(const activity::Allocator& allocator, TimeRange time) {
  const activity::Allocation* peak = nullptr;
  for (const activity::Allocation& event : allocator.events) {
    const bool chosen = time.Overlaps({event.at_ps, event.at_ps});
    if (chosen && event.in_use_bytes > (peak == nullptr ? -1 : peak->in_use_bytes)) peak = &event;
  }
  return peak;
}

// By op and shape, the bytes and the number of blocks.
using ByOwner =
    std::map<std::pair<std::string_view, std::string_view>, std::pair<Sum, std::int64_t>>;

ByOwner LiveAt(const activity::Allocator& allocator, const activity::Allocation* peak,
               const StringPool& strings) {
  // A TPU's releases have no size, so blocks are matched by address.
  HashMap<std::int64_t, const activity::Allocation*> blocks;
  for (const activity::Allocation* event = allocator.events.begin(); event <= peak; ++event) {
    event->frees != 0 ? static_cast<void>(blocks.erase(event->address))
                      : static_cast<void>(blocks[event->address] = event);
  }
  ByOwner by_owner;
  Sum older_bytes = peak->in_use_bytes;
  for (const auto& [address, block] : blocks) {
    auto& [bytes, count] = by_owner[{strings[block->op], strings[block->shape]}];
    bytes += std::max<std::int64_t>(block->size_bytes, 0);
    older_bytes -= std::max<std::int64_t>(block->size_bytes, 0);
    ++count;
  }
  if (older_bytes > 0) by_owner[{kOlderThanCapture, ""}] = {older_bytes, 0};
  return by_owner;
}

class MemoryCollector {
 public:
  explicit MemoryCollector(Capture& capture) : capture_(capture), plans_(capture.findings()) {}

  void Add(activity::Activity& activity) {
    const activity::Allocations allocations = activity.recording->ReadAllocations();
    for (const auto& [name, allocator] : allocations.by_name) {
      if (capture_.selection().match.Matches(name))
        AddAllocator(activity.host_name, name, allocator, allocations.strings);
    }
    activity.programs.LoadAll();
    activity.programs.Report(activity.host_name, capture_.findings());
    for (const activity::Program& program : activity.programs.all()) {
      if (!program.module || !capture_.selection().match.Matches(program.name.module)) continue;
      if (seen_.emplace(program.name.module, program.name.id).second) plans_.Add(program);
    }
  }

  Report Finish() {
    if (allocators_.rows() == 0) {
      capture_.findings().Info(FindingCode::kNoAllocations,
                               "no allocator recorded its work; those of GPUs and TPUs do, at host "
                               "tracer level 2, but not the CPU's");
    }
    MemoryPlans::Tables plans = plans_.Finish();
    return capture_.Finish(std::move(allocators_), std::move(live_), std::move(plans.modules),
                           std::move(plans.buffers), std::move(plans.peak),
                           std::move(plans.donatable), std::move(timeline_),
                           std::move(plans.program_order));
  }

 private:
  // The highest and the last level in each of some equal stretches of time.
  void AddTimeline(const std::string& host, const std::string& name,
                   const activity::Allocator& allocator) {
    const TimeRange time = capture_.selection().time.Clip(
        {allocator.events.begin()->at_ps, allocator.events.end()[-1].at_ps});
    const std::int64_t stretch_ps = time.duration_ps() / kMostMemoryPoints + 1;
    std::vector<const activity::Allocation*> highest(kMostMemoryPoints);
    std::vector<const activity::Allocation*> last(kMostMemoryPoints);
    for (const activity::Allocation& event : allocator.events) {
      if (event.in_use_bytes < 0 || !capture_.selection().time.Overlaps({event.at_ps, event.at_ps}))
        continue;
      const auto i = static_cast<std::size_t>((event.at_ps - time.start_ps) / stretch_ps);
      if (highest[i] == nullptr || event.in_use_bytes > highest[i]->in_use_bytes)
        highest[i] = &event;
      last[i] = &event;
    }
    for (std::size_t i = 0; i < highest.size(); ++i) {
      if (highest[i] == nullptr) continue;
      timeline_.AddRow({host, name, highest[i]->at_ps, highest[i]->in_use_bytes});
      // The level that then holds until the next event.
      if (last[i]->in_use_bytes != highest[i]->in_use_bytes)
        timeline_.AddRow({host, name, last[i]->at_ps, last[i]->in_use_bytes});
    }
  }

  void AddAllocator(const std::string& host, const std::string& name,
                    const activity::Allocator& allocator, const StringPool& strings) {
    const activity::Allocation* peak = PeakOf(allocator, capture_.selection().time);
    if (peak == nullptr) return;
    allocators_.AddRow({host, name, peak->in_use_bytes, peak->at_ps, allocator.capacity_bytes,
                        allocator.lifetime_peak_bytes, allocator.events.size()});
    AddTimeline(host, name, allocator);

    const ByOwner by_owner = LiveAt(allocator, peak, strings);
    std::vector<std::pair<ByOwner::key_type, std::pair<Sum, std::int64_t>>> owners(by_owner.begin(),
                                                                                   by_owner.end());
    std::ranges::stable_sort(owners, std::greater(),
                             [](const auto& owner) { return owner.second.first; });
    for (const auto& [owner, totals] : owners) {
      live_.AddRow({host, name, owner.first.empty() ? activity::kUnattributed : owner.first,
                    TextOrNull(owner.second), totals.second == 0 ? Cell() : Cell(totals.second),
                    capture_.Checked(totals.first)});
    }
  }

  Capture& capture_;
  std::set<std::pair<std::string, std::optional<std::uint64_t>>> seen_;
  MemoryPlans plans_;
  Table timeline_{"timeline",
                  {Text("host"), Text("allocator"), Ps("at_ps"), Bytes("in_use_bytes")}};
  Table allocators_{"allocators",
                    {Text("host"), Text("name"), Bytes("peak_bytes"), Ps("peak_at_ps"),
                     Bytes("capacity_bytes"), Bytes("lifetime_peak_bytes"), Integer("events")}};
  Table live_{"live",
              {Text("host"), Text("allocator"), Text("name"), Text("shape"), Integer("count"),
               Bytes("size_bytes")}};
};

std::optional<PeakMemory> AllocatedPeak(const activity::Activity& activity, TimeRange time) {
  const bool on_host = std::ranges::all_of(activity.devices, &activity::Device::on_host);
  std::optional<PeakMemory> most;
  bool counts_from_capture = false;
  const activity::Allocations allocations = activity.recording->ReadAllocations();
  for (const auto& [name, allocator] : allocations.by_name) {
    const bool hosts = Contains(Lower(name), "host") || Contains(Lower(name), "cpu");
    const activity::Allocation* peak = PeakOf(allocator, time);
    if (peak == nullptr || (hosts && !on_host)) continue;
    counts_from_capture = counts_from_capture || allocator.counts_from_capture;
    if (most && peak->in_use_bytes <= most->bytes) continue;
    most = {peak->in_use_bytes, "allocator"};
    for (const auto& [owner, totals] : LiveAt(allocator, peak, allocations.strings))
      most->by_owner[std::string(owner.first.empty() ? owner.second : owner.first)] += totals.first;
  }
  if (most) most->counts_from_capture = counts_from_capture;
  return most;
}

std::optional<PeakMemory> PlannedPeak(const activity::Activity& activity) {
  std::optional<PeakMemory> most;
  std::set<const hlo::Module*> seen = {nullptr};
  for (const activity::Op& op : activity.ops) {
    if (!seen.insert(op.program).second) continue;
    for (const hlo::StaticMemory& plan : hlo::StaticMemoryOf(*op.program)) {
      if (plan.space != 0 || (most && plan.peak_bytes <= most->bytes)) continue;
      most = {plan.peak_bytes, "compiler"};
      for (const hlo::Buffer& buffer : plan.live_at_peak)
        most->by_owner[MemoryPlans::OwnerOf(*op.program, buffer.instruction)] += buffer.size_bytes;
    }
  }
  return most;
}

}  // namespace

std::optional<PeakMemory> PeakMemoryOf(const activity::Activity& activity, TimeRange time) {
  std::optional<PeakMemory> allocated = AllocatedPeak(activity, time);
  return allocated ? allocated : PlannedPeak(activity);
}

Report Memory(Capture& capture) {
  MemoryCollector collector(capture);
  capture.ForEachHost(activity::Detail::kTotals,
                      [&](activity::Activity& activity) { collector.Add(activity); });
  return collector.Finish();
}

}  // namespace xplainer::analysis
