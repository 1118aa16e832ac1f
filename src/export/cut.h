#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/capture.h"
#include "producers/producer.h"

// Which planes and events a trimmed profile keeps.
namespace xplainer::exports {

// What `trim` filters by, besides a capture's selection.
struct Cut {
  Pattern planes;
  std::int64_t min_duration_ps = 0;
  // The selection's time is that of some steps.
  bool by_step = false;
};

// The chosen time on one host.
struct Windows {
  TimeRange work;
  // For host events other than ops. Where devices lag, it reaches back to the steps' launches.
  TimeRange threads;
  // Step markers that begin outside it are those of other steps.
  TimeRange markers;
  // The stats that tell the devices' idle time at either end, which no kept op shows.
  std::map<std::string, std::int64_t> idle_ends_ps;
};

// For each host of the capture.
std::vector<Windows> WindowsOfHosts(const analysis::Capture& capture, const Cut& cut);

bool KeepsPlane(const profile::Plane& plane, const analysis::Selection& selection, const Cut& cut);

// The events that are kept of one plane.
class PlaneCutter {
 public:
  // Given a kept event, its place after clipping, and its encoding there.
  using Visit = std::function<void(const profile::Event&, TimeRange, std::string_view)>;

  // May scan the plane, and throws what profile::Scan does.
  PlaneCutter(const profile::Space& space, const profile::Plane& plane,
              const analysis::Capture& capture, const Cut& cut, const Windows& windows);

  void ForEach(profile::ChunkReader& reader, const Visit& visit) const;

 private:
  struct TypeTraits {
    bool chosen = true;
    bool marks_steps = false;
    bool is_work = false;
  };

  std::optional<TimeRange> Place(const profile::Event& event,
                                 const profile::PickedStats& stats) const;
  std::string Clipped(const profile::Event& event, const profile::PickedStats& stats,
                      TimeRange range, std::int64_t origin_ps) const;

  const profile::Plane* plane_;
  profile::StatPicker picker_;
  Windows windows_;
  std::int64_t min_duration_ps_;
  bool on_threads_;
  // In a cut by step, the device lines on which an event cut at its start would pass for a step.
  std::vector<const profile::Line*> step_lines_;
  std::vector<TypeTraits> traits_;
  // Set if ops run on these threads that several events make up.
  std::unique_ptr<producers::OpTrimmer> op_trimmer_;
};

}  // namespace xplainer::exports
