#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string_view>
#include <tuple>
#include <vector>

#include "base/hash_map.h"
#include "producers/producer.h"
#include "producers/reading/collect.h"
#include "producers/reading/op_event.h"
#include "producers/xla_cpu/pool_task.h"

namespace xplainer::producers::xla_cpu {

inline constexpr std::string_view kEndMarkerPrefix = "end: ";

struct CpuOpEvent {
  OpEvent event;
  std::int64_t ordinal;
  std::int64_t run_id;
  // The id that its end marker has, or kAbsent.
  std::int64_t link = kAbsent;
  // Where its marker began, if that came straight after it. Then `event` reaches to the marker.
  std::int64_t marker_ps = kAbsent;
};

// An op that has started. The sink fills in what it will need at the end.
struct StartedOp {
  static constexpr std::uint32_t kIgnored = UINT32_MAX;

  TimeRange range;
  std::int64_t ordinal;
  std::int64_t run_id;
  std::int64_t link;
  std::uint32_t type;
  std::uint32_t site = 0;
  std::size_t interval = 0;
  bool collective = false;
};

// The rule of where an op on XLA:CPU ends. Its own event lasts only until it hands work to other
// threads, and a marker that one of them writes says when that was done.
//
// A Sink has Start(plane, const CpuOpEvent&, StartedOp&), and End(const StartedOp&, end_ps,
// marker), where `marker` is the time of the op's marker, or kNoTime.
template <class Sink>
class OpEnds : public ThreadTap {
 public:
  OpEnds(const profile::Plane& plane, Sink& sink) : plane_(plane), sink_(sink) {
    for (const profile::EventType& type : plane.event_types) {
      const Sign sign = SignOf(type.name);
      signs_.push_back(sign);
      has_markers_ = has_markers_ || sign == Sign::kEndMarker;
      has_run_ends_ = has_run_ends_ || sign == Sign::kRunEnd;
    }
  }

  bool WantsType(std::uint32_t type) const override { return signs_[type] != Sign::kNone; }
  bool ReadsInParts() const override { return true; }
  std::uint64_t WantedStats() const override { return stat::Mask(stat::kHloOp); }

  bool IsMarker(const profile::Event& event, const profile::PickedStats& stats) const {
    return signs_[event.type] == Sign::kEndMarker && stats.Has(stat::kConsumer);
  }
  // A GPU's launch calls repeat their kernels' hlo_op.
  static bool IsOp(const profile::PickedStats& stats) {
    return stats.Has(stat::kHloOp) && !stats.Has(stat::kCorrelationId);
  }

  [[gnu::flatten]] bool Decode(std::size_t slot, const profile::ChunkReader& reader,
                               const profile::Event& event,
                               const profile::PickedStats& stats) override {
    Batch& batch = batches_[slot];
    if (IsMarker(event, stats)) {
      DecodeMarker(event, stats, batch);
      return true;
    }
    if (IsOp(stats)) {
      DecodeOp(reader, event, stats, batch);
      return true;
    }
    if (signs_[event.type] == Sign::kTaskStart) batch.task = {.began = true};
    if (signs_[event.type] == Sign::kRunEnd && !event.aggregated) {
      const auto run_id = stats.Integer(stat::kRunId, plane_);
      const auto ordinal = stats.Integer(stat::kDeviceOrdinal, plane_);
      if (run_id && ordinal) batch.run_ends.emplace_back(RunKey(*run_id, *ordinal), event.end_ps);
    }
    return false;
  }

  [[gnu::flatten]] void Fold(std::size_t slot, const profile::ChunkRef& chunk) override {
    Batch& batch = batches_[slot];
    for (const auto& [run, end_ps] : batch.run_ends) AddRunEnd(run, end_ps);
    for (const CpuOpEvent& op : batch.ops) AddOp(op);
    PoolTask& task = tasks_[chunk.line];
    for (EndMarker& marker : batch.markers) {
      marker.task = marker.task.After(task);
      AddMarker(marker);
    }
    task = std::exchange(batch.task, {}).After(task);
    batch.ops.clear();
    batch.markers.clear();
    batch.run_ends.clear();
  }

  void Finish() override {
    for (const auto& [id, op] : unended_) sink_.End(op, op.range.end_ps, kNoTime);
    for (const auto& [run, waiting] : awaiting_run_end_) {
      for (const Marked& marked : waiting) End(marked, marked.end_ps);
    }
    sink_.late_markers += late_markers_;
  }

 private:
  enum class Sign : std::uint8_t { kNone, kEndMarker, kTaskStart, kRunEnd };
  // A run's id and its device. Joined captures can repeat an id.
  using RunKey = std::tuple<std::int64_t, std::int64_t>;

  struct EndMarker {
    std::int64_t link;
    TimeRange range;
    PoolTask task;
  };

  struct Marked {
    StartedOp op;
    TimeRange marker;
    std::int64_t end_ps;
  };

  struct Batch {
    std::vector<CpuOpEvent> ops;
    std::vector<EndMarker> markers;
    std::vector<std::pair<RunKey, std::int64_t>> run_ends;
    PoolTask task;
  };

  static Sign SignOf(std::string_view name) {
    if (name.starts_with(kEndMarkerPrefix)) return Sign::kEndMarker;
    if (name == "ThreadpoolListener::StartRegion") return Sign::kTaskStart;
    // The thread that started a run sees it finish.
    return name == "ThunkExecutor::Execute (wait for completion)" ? Sign::kRunEnd : Sign::kNone;
  }

  void DecodeOp(const profile::ChunkReader& reader, const profile::Event& event,
                const profile::PickedStats& stats, Batch& batch) const {
    CpuOpEvent& op =
        batch.ops.emplace_back(CpuOpEvent{{reader, event, stats},
                                          stats.Integer(stat::kDeviceOrdinal, plane_).value_or(0),
                                          stats.Integer(stat::kRunId, plane_).value_or(kAbsent)});
    if (!has_markers_ || !stats.Has(stat::kProducer) || event.aggregated) return;
    op.link = stats.Integer(stat::kProducer, plane_).value_or(0);
    batch.task.AddOp(event.start_ps, op.ordinal);
  }

  // Most ops end on their own thread, just after they start.
  void DecodeMarker(const profile::Event& event, const profile::PickedStats& stats,
                    Batch& batch) const {
    const std::int64_t link = stats.Integer(stat::kConsumer, plane_).value_or(0);
    if (batch.ops.empty() || batch.ops.back().link != link ||
        batch.ops.back().marker_ps != kAbsent) {
      batch.markers.push_back({link, event.range(), batch.task});
      return;
    }
    CpuOpEvent& op = batch.ops.back();
    op.event.range.end_ps = std::max(op.event.range.end_ps, event.end_ps);
    op.marker_ps = event.start_ps;
  }

  void AddOp(const CpuOpEvent& event) {
    StartedOp op{event.event.range, event.ordinal, event.run_id, event.link, event.event.type};
    sink_.Start(plane_, event, op);
    if (op.site == StartedOp::kIgnored) return;
    if (event.link == kAbsent || event.marker_ps != kAbsent) [[likely]] {
      sink_.End(op, op.range.end_ps,
                event.link == kAbsent ? kNoTime : TimeRange{event.marker_ps, op.range.end_ps});
    } else if (const auto early = early_markers_.find(op.link); early != early_markers_.end()) {
      EndAtMarker(op, early->second);
      early_markers_.erase(op.link);
    } else if (const auto [entry, added] = unended_.try_emplace(op.link, op); !added) {
      sink_.End(entry->second, entry->second.range.end_ps, kNoTime);
      entry.value() = op;
    }
  }

  void AddMarker(const EndMarker& marker) {
    const auto found = unended_.find(marker.link);
    if (found == unended_.end()) {
      early_markers_[marker.link] = marker;
      return;
    }
    EndAtMarker(found->second, marker);
    unended_.erase(marker.link);
  }

  void EndAtMarker(const StartedOp& op, const EndMarker& marker) {
    const bool went_on = marker.task.Follows(op.range.start_ps, op.ordinal) && !op.collective;
    EndWithinRun({op, marker.range,
                  std::min(went_on ? marker.task.first_op_ps : kMaxPs, marker.range.end_ps)});
  }

  // A pool thread marks an op's end after it has announced the result, so on a busy machine the
  // mark can come long after the whole run is over.
  void EndWithinRun(const Marked& marked) {
    const StartedOp& op = marked.op;
    if (!has_run_ends_ || op.run_id == kAbsent || marked.end_ps <= op.range.end_ps) {
      End(marked, marked.end_ps);
      return;
    }
    const RunKey run(op.run_id, op.ordinal);
    const std::vector<std::int64_t>& ends_ps = run_ends_ps_[run];
    const auto run_end_ps = std::ranges::lower_bound(ends_ps, op.range.start_ps);
    if (run_end_ps == ends_ps.end()) {
      awaiting_run_end_[run].push_back(marked);
      return;
    }
    late_markers_ += marked.end_ps > *run_end_ps ? 1 : 0;
    End(marked, std::min(marked.end_ps, *run_end_ps));
  }

  void AddRunEnd(const RunKey& run, std::int64_t end_ps) {
    std::vector<std::int64_t>& ends_ps = run_ends_ps_[run];
    ends_ps.insert(std::ranges::upper_bound(ends_ps, end_ps), end_ps);
    const auto waiting = awaiting_run_end_.extract(run);
    if (waiting.empty()) return;
    for (const Marked& marked : waiting.mapped()) EndWithinRun(marked);
  }

  void End(const Marked& marked, std::int64_t end_ps) {
    sink_.End(marked.op, std::max(marked.op.range.end_ps, end_ps), marked.marker);
  }

  const profile::Plane& plane_;
  Sink& sink_;
  std::vector<Sign> signs_;
  bool has_markers_ = false;
  bool has_run_ends_ = false;
  Batches<Batch> batches_;
  // What follows changes with every event, so it keeps off the cache lines that all threads read.
  alignas(128) std::map<const profile::Line*, PoolTask> tasks_;
  HashMap<std::int64_t, StartedOp> unended_;
  HashMap<std::int64_t, EndMarker> early_markers_;
  HashMap<RunKey, std::vector<std::int64_t>> run_ends_ps_;
  std::map<RunKey, std::vector<Marked>> awaiting_run_end_;
  std::size_t late_markers_ = 0;
};

// Old versions name no devices, but they name a collective after its opcode.
bool IsCollective(std::string_view op_name);

}  // namespace xplainer::producers::xla_cpu
