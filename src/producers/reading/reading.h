#pragma once

#include <cstdint>
#include <deque>
#include <stop_token>
#include <vector>

#include "base/pattern.h"
#include "producers/producer.h"
#include "producers/reading/op_recorder.h"
#include "producers/reading/stream_repairs.h"
#include "profile/scan.h"
#include "trackers/clock_shift.h"
#include "trackers/host_states.h"

namespace xplainer::producers {

struct DevicePlane {
  const profile::Plane* plane;
  const Producer* producer;
  std::uint32_t device;  // Into activity.devices, or OpRecorder::kLeftOut.
};

// What the producers share while one host is read.
struct Reading {
  const profile::Space& space;
  Activity& activity;
  const ReadOptions& options;
  profile::Scan& scan;
  StreamRepairs& repairs;
  // Ops on the host's threads count, since there are no others or the user asked for them.
  bool host_ops;
  std::vector<DevicePlane> device_planes;
  OpRecorder recorder{activity, options, scan};
  ClockShift clock_shift;
  // Those of each plane of threads.
  std::deque<std::vector<SpanType>> span_types;
  HostStates host_states{activity};
  SharedParts shared{activity};

  bool timeline() const { return options.detail == Detail::kTimeline; }
};

// Lines that ran side by side are read side by side, so that what links them need not wait long.
void SortByTime(std::vector<profile::ChunkRef>& chunks);

}  // namespace xplainer::producers
