#include "producers/gpu/launch_calls.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "base/search_near.h"
#include "base/strings.h"
#include "producers/planes.h"
#include "producers/reading/collect.h"
#include "producers/reading/name_patterns.h"
#include "profile/own_stats.h"

namespace xplainer::producers::gpu {
namespace {

constexpr std::string_view kProgramCallSuffix = ":XLA GPU module";

// NVIDIA's tracer names a launch after its kernel, and any other call after the driver's function.
// A copy may well be empty, and leave no event.
bool LaunchesKernel(std::string_view name) {
  if (MatchesAny(name, "*LaunchKernel*|*GraphLaunch*|*LaunchCooperativeKernel*")) return true;
  for (const std::string_view api : {"cu", "cuda", "hip", "hsa_", "cupti", "nvtx"}) {
    if (!name.starts_with(api) || name.size() == api.size()) continue;
    const char next = name[api.size()];
    if (api.ends_with('_') || (next >= 'A' && next <= 'Z')) return false;
  }
  return !MatchesAny(name,
                     "|(*|<*|Mem*|Copy*|Host*|Generic*|Overhead*|UnifiedMemory*|Unsupported*");
}

constexpr std::string_view kGraphBeginnings = "*GraphCreate*|*StreamBeginCapture*";

// The N of "GPU_N_bfc".
std::optional<std::int64_t> OrdinalOfAllocator(std::string_view name) {
  if (!name.starts_with("GPU_")) return std::nullopt;
  name.remove_prefix(4);
  return ParseNumber<std::int64_t>(name.substr(0, name.find('_')));
}

}  // namespace

bool IdSet::Contains(std::int64_t id) const {
  const auto page = pages_.find(id >> kPageBits);
  return page != pages_.end() && (page->second[WordOf(id)] & BitOf(id)) != 0;
}

std::vector<std::int64_t> IdSet::Ids() const {
  std::vector<std::int64_t> ids;
  for (const auto& [key, page] : pages_) {
    for (std::int64_t word = 0; word < std::ssize(page); ++word) {
      for (std::uint64_t left = page[static_cast<std::size_t>(word)]; left != 0; left &= left - 1)
        ids.push_back(key << kPageBits | word << 6 | std::countr_zero(left));
    }
  }
  std::ranges::sort(ids);
  return ids;
}

class LaunchCalls::CallTap : public ThreadTap {
 public:
  CallTap(LaunchCalls& calls, const profile::Plane& plane)
      : calls_(calls),
        plane_(plane),
        timeline_(calls.reading_.timeline()),
        whole_(!plane.HasStatNamed(profile::kTrimmedStat)) {
    const bool some_empty = std::ranges::any_of(
        calls.reading_.device_planes, [](const DevicePlane& each) { return !HasOps(*each.plane); });
    const bool records = HasTypeMatching(plane, kGraphBeginnings);
    const auto sign_of = [&](std::string_view name) {
      if (name.ends_with(kProgramCallSuffix)) return Sign::kProgramCall;
      if (some_empty && name == "MemoryAllocation") return Sign::kAllocation;
      if (records && MatchesAny(name, kGraphBeginnings)) return Sign::kGraphBeginning;
      if (!whole_ || !LaunchesKernel(name)) return Sign::kNone;
      return records && Contains(name, "GraphLaunch") ? Sign::kGraphLaunch : Sign::kLaunch;
    };
    for (const profile::EventType& type : plane.event_types) signs_.push_back(sign_of(type.name));
  }

  bool WantsType(std::uint32_t type) const override {
    return signs_[type] == Sign::kProgramCall || signs_[type] == Sign::kAllocation;
  }
  // It adds to no totals.
  bool ReadsInParts() const override { return true; }
  std::uint64_t WantedStats() const override { return stat::Mask(stat::kCorrelationId); }

  bool Decode(std::size_t slot, const profile::ChunkReader& /*reader*/, const profile::Event& event,
              const profile::PickedStats& stats) override {
    if (event.aggregated) return false;
    Batch& batch = batches_[slot];
    const Sign sign = signs_[event.type];
    if (const auto id = stats.Integer(stat::kCorrelationId, plane_)) {
      if (timeline_) batch.calls.push_back({*id, event.start_ps});
      if (batch.marks.empty() || !batch.marks.back().program.empty())
        batch.marks.push_back({{}, event.range()});
      if (sign != Sign::kLaunch) {
        if (sign == Sign::kGraphBeginning || sign == Sign::kGraphLaunch)
          batch.graph_calls.push_back({event.start_ps, sign == Sign::kGraphBeginning});
        if (sign != Sign::kGraphLaunch) return false;
      }
      batch.launches.push_back(*id);
      const std::int64_t device = stats.Integer(stat::kDeviceId, plane_).value_or(kAbsent);
      if (batch.devices.empty() || batch.devices.back().first != device)
        batch.devices.emplace_back(device, 0);
      ++batch.devices.back().second;
    } else if (sign == Sign::kProgramCall) {
      std::string_view module = plane_.event_types[event.type].name;
      module.remove_suffix(kProgramCallSuffix.size());
      batch.marks.push_back({module, event.range()});
    } else if (sign == Sign::kAllocation) {
      if (const auto ordinal = OrdinalOfAllocator(plane_.View(stats.Get(stat::kAllocatorName))))
        batch.allocating.insert(*ordinal);
    }
    return false;
  }

  void Fold(std::size_t slot, const profile::ChunkRef& chunk) override {
    Batch& batch = batches_[slot];
    calls_.calls_.Append(batch.calls);
    for (const std::int64_t id : batch.launches) calls_.unrecorded_.Insert(id);
    if (!batch.launches.empty()) {
      const auto [least, most] = std::ranges::minmax(batch.launches);
      calls_.chunks_.push_back({chunk, least, most});
    }
    for (const auto& [device, count] : batch.devices) calls_.launches_by_device_[device] += count;
    for (const auto& [module, range] : batch.marks) {
      if (timeline_ && !module.empty()) calls_.program_calls_[module].push_back(range);
    }
    if (whole_) calls_.silent_calls_.Add(reinterpret_cast<std::intptr_t>(chunk.line), batch.marks);
    for (const GraphCall& call : batch.graph_calls) calls_.graph_calls_[chunk.line].push_back(call);
    batch.graph_calls.clear();
    calls_.allocating_ordinals_.merge(batch.allocating);
    batch.calls.clear();
    batch.launches.clear();
    batch.devices.clear();
    batch.marks.clear();
  }

 private:
  enum class Sign : std::uint8_t {
    kNone,
    kLaunch,
    kGraphBeginning,
    kGraphLaunch,
    kProgramCall,
    kAllocation
  };

  struct Batch {
    std::vector<Call> calls;
    std::vector<std::int64_t> launches;
    std::vector<std::pair<std::int64_t, std::size_t>> devices;
    std::vector<GraphCall> graph_calls;
    std::vector<SilentCalls::Sign> marks;
    std::set<std::int64_t> allocating;
  };

  LaunchCalls& calls_;
  const profile::Plane& plane_;
  const bool timeline_;
  // A trim may have dropped kernels and kept their launches.
  const bool whole_;
  std::vector<Sign> signs_;
  Batches<Batch> batches_;
};

std::unique_ptr<ThreadTap> LaunchCalls::Tap(const profile::Plane& threads) {
  return std::make_unique<CallTap>(*this, threads);
}

void LaunchCalls::Index() {
  SortRuns(calls_.begin(), calls_.end(), [](const Call& a, const Call& b) { return a.id < b.id; });
  for (auto& [thread, calls] : graph_calls_) std::ranges::sort(calls, {}, &GraphCall::at_ps);
  // Each device's thread makes its own call, and those of one execution overlap.
  for (auto& [module, calls] : program_calls_) {
    std::ranges::sort(calls, {}, &TimeRange::start_ps);
    for (std::size_t i = 1; i < calls.size(); ++i)
      calls[i].end_ps = std::max(calls[i].end_ps, calls[i - 1].end_ps);
  }
}

std::optional<std::int64_t> LaunchCalls::Find(std::int64_t id, std::size_t& hint) const {
  hint = PartitionPointNear<Call>(calls_, hint, [&](const Call& call) { return call.id < id; });
  if (hint == calls_.size() || calls_[hint].id != id) return std::nullopt;
  return calls_[hint].at_ps;
}

const std::vector<TimeRange>* LaunchCalls::CallsOf(std::string_view module) const {
  const auto found = program_calls_.find(module);
  return found == program_calls_.end() ? nullptr : &found->second;
}

bool LaunchCalls::WentIntoGraph(const profile::Line* thread, std::int64_t launch_ps) const {
  const auto calls = graph_calls_.find(thread);
  if (calls == graph_calls_.end()) return false;
  const auto next = std::ranges::upper_bound(calls->second, launch_ps, {}, &GraphCall::at_ps);
  return next != calls->second.begin() && next[-1].records;
}

std::vector<Unrecorded> LaunchCalls::FindUnrecorded(std::span<const Recorded> gpus) const {
  const std::vector<std::int64_t> ids = unrecorded_.Ids();
  // Only NVIDIA's tracer gives a launch its device's ordinal.
  std::map<std::int64_t, std::vector<Unrecorded>> by_device;
  profile::ChunkReader reader;
  for (const ChunkIds& each : chunks_) {
    const auto next = std::ranges::lower_bound(ids, each.least);
    if (next == ids.end() || *next > each.most) continue;
    CheckStop(reading_.options.stop);
    const profile::Plane& plane = *each.chunk.plane;
    reader.Load(reading_.space, each.chunk);
    reader.ForEach(profile::StatPicker(plane, stat::kNames),
                   [&](const profile::Event& event, const profile::PickedStats& stats) {
                     const auto id = stats.Integer(stat::kCorrelationId, plane);
                     if (!id || event.aggregated || !unrecorded_.Contains(*id) ||
                         WentIntoGraph(each.chunk.line, event.start_ps))
                       return;
                     by_device[stats.Integer(stat::kDeviceId, plane).value_or(kAbsent)].push_back(
                         {*id, event.start_ps, nullptr});
                   });
  }
  std::vector<Unrecorded> found;
  for (const auto& [device, launches] : by_device) {
    const auto gpu = std::ranges::find(gpus, std::optional(device),
                                       [](const Recorded& each) { return OrdinalOf(each.name); });
    // If all its launches lack their work, the device's plane was taken out of the file.
    const auto all = launches_by_device_.find(device);
    if (gpu == gpus.end() && device != kAbsent && all != launches_by_device_.end() &&
        launches.size() >= all->second)
      continue;
    for (const Unrecorded& launch : launches)
      found.push_back({launch.id, launch.at_ps, gpu == gpus.end() ? nullptr : &*gpu});
  }
  return found;
}

void LaunchCalls::ReportUnstamped(std::span<const Recorded> gpus) const {
  Activity& activity = reading_.activity;
  std::size_t count = 0;
  std::int64_t start_ps = activity.events_range.end_ps;
  for (const Recorded& gpu : gpus) {
    count += gpu.unstamped;
    start_ps = std::min(start_ps, gpu.window.start_ps);
  }
  if (count == 0) return;
  for (const profile::Plane& plane : reading_.space.planes) {
    if (!IsDevicePlane(plane))
      start_ps = std::min(start_ps, reading_.scan.counts().Of(plane).range.start_ps);
  }
  activity.events_range.start_ps = start_ps;
  activity.findings.Warn(
      FindingCode::kUnstampedKernels,
      fmt::format("{}: the tracer handed in {} without a time, which {} left out",
                  activity.host_name, Counted(count, "kernel"), count == 1 ? "is" : "are"));
}

void LaunchCalls::ReportLosses(std::span<const Recorded> gpus) const {
  Activity& activity = reading_.activity;
  ReportUnstamped(gpus);
  if (std::ranges::count(gpus, kNoTime, &Recorded::window) == std::ssize(gpus) ||
      std::ranges::any_of(reading_.space.planes, &profile::Plane::cut_off))
    return;
  std::vector<std::string> silent;
  for (const Recorded& gpu : gpus) {
    if (gpu.window == kNoTime && allocating_ordinals_.contains(OrdinalOf(gpu.name).value_or(-1)))
      silent.emplace_back(gpu.name);
  }
  if (!silent.empty()) {
    activity.findings.Warn(
        FindingCode::kUnrecordedDevices,
        fmt::format("{}: the job used {}, but the tracer recorded none of their work, so averages "
                    "over devices are not the job's; capture again, with a newer tracer if you can",
                    activity.host_name, Listed(silent)));
  }
  // Calls name no device, so they would mark time as lost on the few that were recorded.
  if (!activity.findings.Has(FindingCode::kUnrecordedDevices)) silent_calls_.Mark(activity);
  MarkUnrecorded(activity, FindUnrecorded(gpus), gpus);
}

}  // namespace xplainer::producers::gpu
