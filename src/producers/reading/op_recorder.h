#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <tuple>

#include "base/hash_map.h"
#include "producers/producer.h"
#include "producers/read_activity.h"
#include "producers/reading/op_event.h"
#include "profile/nesting.h"
#include "profile/scan.h"

namespace xplainer::producers {

// The serial half of reading ops: adds each event to its site's totals and its device's timeline.
// It owns the rule of what a time filter does to an op.
class OpRecorder {
 public:
  // For a device that the user did not choose, and for the sites on it.
  static constexpr std::uint32_t kLeftOut = UINT32_MAX;
  static constexpr std::size_t kNoInterval = UINT32_MAX;

  // A line whose events are whole ops, and may enclose others.
  struct Line {
    // Its ops prepare input beside the device, and are only in totals.
    bool background = false;
    profile::Nesting nesting;
    std::int64_t last_start_ps = 0;
    bool last_on_device_clock = false;
  };

  OpRecorder(Activity& activity, const ReadOptions& options, profile::Scan& scan)
      : activity_(activity),
        options_(options),
        scan_(scan),
        time_(options.time),
        clips_(!options.time.unbounded()),
        keeps_intervals_(options.detail == Detail::kTimeline) {}

  // For a producer whose totals can only be found on a timeline.
  void KeepIntervals() { keeps_intervals_ = true; }
  bool keeps_intervals() const { return keeps_intervals_; }
  TimeRange time() const { return time_; }
  bool Chooses(TimeRange range) const { return !clips_ || time_.Overlaps(range); }

  std::uint32_t CpuDevice(std::int64_t ordinal);
  std::uint32_t AddSite(Site site, std::uint32_t device);

  void AddAggregate(std::uint32_t site, const OpEvent& event);
  // Adds an event to its site's time and its device's window, and gives the time that it added.
  std::int64_t AddTime(std::uint32_t site, TimeRange range, std::int64_t duration_ps,
                       bool in_window = true) {
    if (clips_) [[unlikely]] {
      duration_ps = Clipped(duration_ps, range);
      range = time_.Clip(range);
    }
    Site& totals = activity_.sites[site];
    ++totals.events;
    totals.total_ps += duration_ps;
    totals.self_ps += duration_ps;
    if (in_window) activity_.devices[totals.device].window.Include(range);
    return duration_ps;
  }
  // Gives its place in its device's `ops`.
  std::size_t AddInterval(std::uint32_t site, TimeRange range) {
    BigArray<Interval>& intervals = activity_.devices[activity_.sites[site].device].ops;
    range = time_.Clip(range);
    intervals.push_back({.start_ps = range.start_ps, .end_ps = range.end_ps, .site = site});
    return intervals.size() - 1;
  }
  // Adds a kernel on a stream whose earlier ones run until `busy_until_ps`. Gives its interval, if
  // those are kept.
  Interval* AddKernel(std::uint32_t site, TimeRange range, bool begins_execution,
                      std::int64_t busy_until_ps) {
    AddTime(site, range, range.duration_ps());
    Site& totals = activity_.sites[site];
    totals.executions += begins_execution ? 1 : 0;
    // A kernel may be launched early, and then only waits for the one before it.
    if (range.start_ps < busy_until_ps) [[unlikely]]
      totals.self_ps -= time_.Clip(range.Clip({range.start_ps, busy_until_ps})).duration_ps();
    if (!keeps_intervals_) return nullptr;
    const std::size_t place = AddInterval(site, range);
    Interval& interval = activity_.devices[totals.device].ops[place];
    interval.begins_execution = begins_execution ? 1 : 0;
    return &interval;
  }

  // Adds one execution. `device_start_ps` is kAbsent unless the device has a clock of its own.
  void AddOp(Line& line, std::uint32_t site, const OpEvent& event, std::int64_t device_start_ps);
  // Makes the event part of the run with this id.
  void AddToRun(std::uint32_t number, std::int64_t run_id, TimeRange range) {
    range = time_.Clip(range);
    const Site& site = activity_.sites[number];
    if (site.device >= latest_runs_.size() || latest_runs_[site.device].id != run_id ||
        latest_runs_[site.device].program_id != activity_.ops[site.op].program_id.value_or(0))
        [[unlikely]]
      FindRun(site, run_id, range);
    latest_runs_[site.device].run->range.Include(range);
  }

  // Gives each site the kind of its op, once that is known.
  void FinishSites();
  // Also takes out the waits for input, and the intervals that were made to end before they start.
  void SortTimelines();

 private:
  struct LatestRun {
    std::int64_t id = kAbsent;
    std::uint64_t program_id = 0;
    Run* run = nullptr;
  };

  // Makes it the latest of its device. A new one has this range.
  [[gnu::noinline]] void FindRun(const Site& site, std::int64_t run_id, TimeRange range);
  // The part of `ps`, a time that `whole` took on any clock, that the filter keeps.
  std::int64_t Clipped(std::int64_t ps, TimeRange whole) const;

  Activity& activity_;
  const ReadOptions& options_;
  profile::Scan& scan_;
  const TimeRange time_;
  const bool clips_;
  bool keeps_intervals_;
  std::map<std::int64_t, std::uint32_t> cpu_devices_;
  HashMap<std::tuple<std::uint32_t, std::int64_t, std::uint64_t>, std::size_t> runs_;
  // By device, the run that its latest event was of.
  std::vector<LatestRun> latest_runs_;
};

void SortByStart(BigArray<Interval>& intervals);

inline void OpRecorder::AddOp(Line& line, std::uint32_t site, const OpEvent& event,
                              std::int64_t device_start_ps) {
  if (event.aggregated()) [[unlikely]] {
    AddAggregate(site, event);
    return;
  }
  if (!Chooses(event.range)) return;
  AddTime(site, event.range, event.duration_ps, !line.background);
  ++activity_.sites[site].executions;
  const std::size_t interval =
      keeps_intervals_ && !line.background ? AddInterval(site, event.range) : kNoInterval;

  // A TPU's own clock can step back, and must not be compared with the host's.
  const bool device_clock = device_start_ps != kAbsent;
  const std::int64_t start_ps = device_clock ? device_start_ps : event.range.start_ps;
  if (start_ps < line.last_start_ps || device_clock != line.last_on_device_clock) {
    line.nesting.Clear();
    line.last_on_device_clock = device_clock;
  }
  line.last_start_ps = start_ps;
  line.nesting.Add({start_ps, ClampInstant(Sum{start_ps} + event.duration_ps)},
                   std::min(interval, kNoInterval) << 32 | site,
                   [&](std::uint64_t tag, TimeRange covered) {
                     Site& parent = activity_.sites[tag & UINT32_MAX];
                     parent.self_ps -= device_clock ? Clipped(covered.duration_ps(), event.range)
                                                    : time_.Clip(covered).duration_ps();
                     if (tag >> 32 != kNoInterval)
                       activity_.devices[parent.device].ops[tag >> 32].parent = 1;
                   });
}

inline std::int64_t OpRecorder::Clipped(std::int64_t ps, TimeRange whole) const {
  if (time_.Contains(whole) || whole.duration_ps() == 0) return ps;
  return static_cast<std::int64_t>(Sum{ps} * time_.Clip(whole).duration_ps() / whole.duration_ps());
}

}  // namespace xplainer::producers
