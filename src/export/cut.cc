#include "export/cut.h"

#include <algorithm>

#include "producers/planes.h"
#include "producers/reading/stats.h"
#include "profile/own_stats.h"
#include "steps/host_steps.h"
#include "wire/fields.h"

namespace xplainer::exports {
namespace {

namespace picked = producers::stat;

// `time` is on the model's clock, which is `shift_ps` ahead of the devices' in the file.
Windows WindowsOfSteps(const steps::HostSteps& host, TimeRange time, std::int64_t shift_ps) {
  Windows windows{analysis::Shifted(time, -shift_ps), time};
  if (!host.marked_on_host) {
    // The first step's launches come before it, and say what its work waited for.
    for (const steps::DeviceSteps& each : host.devices) {
      for (const activity::Run& run : each.device->runs) {
        if (run.launch_ps && run.range.start_ps >= time.start_ps)
          windows.threads.start_ps = std::min(windows.threads.start_ps, *run.launch_ps);
      }
    }
    return windows;
  }
  for (std::size_t k = host.steps.size(); k-- > 0;) {
    if (host.bounds_ps[k] >= time.end_ps) {
      windows.markers.end_ps = host.steps[k].marked_ps;
    } else if (host.bounds_ps[k] >= time.start_ps) {
      windows.markers.start_ps = host.steps[k].marked_ps;
      windows.threads.start_ps = std::min(time.start_ps, host.steps[k].marked_ps);
    }
  }
  return windows;
}

void NoteIdleEnds(const activity::Device& device, TimeRange time, Windows& windows) {
  TimeRange kept = kNoTime;
  const auto keep = [&](TimeRange range) {
    if (time.Overlaps(range)) kept.Include(time.Clip(range));
  };
  for (const activity::Interval& op : device.ops) keep(op.range());
  std::ranges::for_each(device.input_waits, keep);
  if (kept == kNoTime) return;
  windows.idle_ends_ps[std::string(profile::kIdleBeforeStat) + device.name] =
      kept.start_ps - time.start_ps;
  windows.idle_ends_ps[std::string(profile::kIdleAfterStat) + device.name] =
      time.end_ps - kept.end_ps;
}

}  // namespace

std::vector<Windows> WindowsOfHosts(const analysis::Capture& capture, const Cut& cut) {
  const TimeRange time = capture.selection().time;
  std::vector<Windows> windows;
  if (!cut.by_step) {
    windows.resize(capture.job().hosts().size(), {time, time});
    return windows;
  }
  analysis::Capture own(capture);
  own.ForEachHost(
      activity::Detail::kTimeline,
      [&](const activity::Activity& activity) {
        windows.push_back(WindowsOfSteps(steps::FindSteps(activity), own.selection().time,
                                         activity.device_shift_ps));
        for (const activity::Device& device : activity.devices)
          NoteIdleEnds(device, own.selection().time, windows.back());
      },
      analysis::Clipping::kWhole);
  return windows;
}

bool KeepsPlane(const profile::Plane& plane, const analysis::Selection& selection, const Cut& cut) {
  if (plane.cut_off) return false;
  if (plane.name.starts_with("/device:")) {
    return selection.devices.Keeps(plane.name) && cut.planes.Matches(plane.name);
  }
  // Those without events hold the programs and the capture's times.
  return !plane.HasEvents() || cut.planes.Matches(plane.name);
}

PlaneCutter::PlaneCutter(const profile::Space& space, const profile::Plane& plane,
                         const analysis::Capture& capture, const Cut& cut, const Windows& windows)
    : plane_(&plane),
      picker_(plane, picked::kNames),
      windows_(windows),
      min_duration_ps_(cut.min_duration_ps),
      on_threads_(producers::IsThreadPlane(plane)),
      traits_(plane.event_types.size()) {
  const analysis::Selection& selection = capture.selection();
  if (windows.work.unbounded() && min_duration_ps_ <= 0 && !selection.match.given()) return;
  std::vector<trackers::SpanType> types;
  if (on_threads_) types = producers::SpanTypes(plane);
  for (std::size_t i = 0; i < traits_.size(); ++i) {
    const std::string_view name = plane.event_types[i].name;
    using trackers::Role;
    const Role role = on_threads_ ? types[i].role : Role::kKernel;
    traits_[i] = {selection.match.Matches(name),
                  role == Role::kGraphRun || role == Role::kProfilerStep ||
                      role == Role::kProgramStep ||
                      (selection.step_marker.given() && selection.step_marker.Matches(name)),
                  role == Role::kKernel || role == Role::kGraphOp || role == Role::kOp ||
                      role == Role::kRegion};
  }
  if (cut.by_step && producers::IsDevicePlane(plane)) {
    const std::vector<trackers::Role> lines = producers::LineRoles(plane);
    for (std::size_t i = 0; i < lines.size(); ++i) {
      if (lines[i] == trackers::Role::kProgramRun || lines[i] == trackers::Role::kDeviceStep) {
        step_lines_.push_back(&plane.lines[i]);
      }
    }
  }
  const producers::KeepsOp keeps = [traits = traits_, work = windows.work,
                                    least_ps = min_duration_ps_](std::uint32_t type,
                                                                 TimeRange whole) {
    return traits[type].chosen && work.Overlaps(whole) && whole.duration_ps() >= least_ps;
  };
  for (const producers::Producer* producer : producers::AllProducers()) {
    if (!op_trimmer_)
      op_trimmer_ = producer->NewTrimmer(space, plane, windows.work, keeps, capture.job().stop());
  }
}

std::optional<TimeRange> PlaneCutter::Place(const profile::Event& event,
                                            const profile::PickedStats& stats) const {
  if (const auto range = op_trimmer_ ? op_trimmer_->Place(event, stats) : std::nullopt)
    return *range == kNoTime ? std::nullopt : range;
  const TypeTraits traits = traits_[event.type];
  const TimeRange window = traits.is_work ? windows_.work : windows_.threads;
  if (!traits.chosen || event.duration_ps < min_duration_ps_ || !event.In(window)) {
    return std::nullopt;
  }
  const bool marks_a_step =
      on_threads_ &&
      (traits.marks_steps || stats.HasAny(picked::Mask(picked::kStepNum, picked::kRoot)));
  if (marks_a_step && !windows_.markers.Overlaps({event.start_ps, event.start_ps})) {
    return std::nullopt;
  }
  return window.Clip(event.range());
}

// A TPU op's times on the device's own clock shrink in proportion.
std::string PlaneCutter::Clipped(const profile::Event& event, const profile::PickedStats& stats,
                                 TimeRange range, std::int64_t origin_ps) const {
  const Sum own_ps = stats.Integer(picked::kDeviceDurationPs, *plane_).value_or(0);
  const Sum whole_ps = std::max<std::int64_t>(event.range().duration_ps(), 1);
  std::string bytes;
  wire::AppendInteger(1, wire::FindInteger(event.bytes, 1), bytes);
  wire::AppendInteger(2, range.start_ps - origin_ps, bytes);
  wire::AppendInteger(3, range.duration_ps(), bytes);
  wire::Fields fields(event.bytes);
  for (const wire::Field& field : fields) {
    if (field.number() <= 3 || field.number() == 5) continue;
    const profile::Stat stat =
        field.tag == wire::BytesTag(4) ? profile::ReadStat(field.bytes) : profile::Stat();
    const std::size_t slot = picker_.SlotOf(static_cast<std::uint64_t>(stat.id));
    const std::optional<std::int64_t> value = plane_->Integer(stat);
    if (!value || (slot != picked::kDeviceDurationPs && slot != picked::kDeviceOffsetPs)) {
      bytes.append(field.begin, fields.position());
      continue;
    }
    std::string scaled;
    wire::AppendInteger(1, stat.id, scaled);
    wire::AppendInteger(
        static_cast<std::uint32_t>(
            stat.kind == profile::StatKind::kUnsigned ? stat.kind : profile::StatKind::kSigned),
        ClampInstant(slot == picked::kDeviceDurationPs
                         ? own_ps * range.duration_ps() / whole_ps
                         : *value + own_ps * (range.start_ps - event.start_ps) / whole_ps),
        scaled);
    wire::AppendBytes(4, scaled, bytes);
  }
  return bytes;
}

void PlaneCutter::ForEach(profile::ChunkReader& reader, const Visit& visit) const {
  const bool starts_steps = std::ranges::count(step_lines_, reader.ref().line) > 0;
  reader.ForEach(picker_, [&](const profile::Event& event, const profile::PickedStats& stats) {
    const std::optional<TimeRange> range = Place(event, stats);
    if (!range || (starts_steps && range->start_ps != event.start_ps)) return;
    if (*range == event.range()) [[likely]] {
      visit(event, *range, event.bytes);
    } else {
      visit(event, *range, Clipped(event, stats, *range, reader.ref().line->origin_ps));
    }
  });
}

}  // namespace xplainer::exports
