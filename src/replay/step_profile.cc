#include "replay/step_profile.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <queue>
#include <set>
#include <tuple>
#include <utility>

#include "base/units.h"
#include "profile/outline.h"
#include "xplainer/error.h"
#include "xplainer/xplane.pb.h"

namespace xplainer::replay {
namespace {

enum StatId : std::uint8_t { kHost = 1, kStepNumber, kRoot, kSignature, kStartTime, kStopTime };
constexpr std::int64_t kStepEventId = 1;

void NameStat(pb::XPlane& plane, StatId id, std::string_view name) {
  pb::XStatMetadata& metadata = (*plane.mutable_stat_metadata())[id];
  metadata.set_id(id);
  metadata.set_name(std::string(name));
}

void NameEvent(pb::XPlane& plane, std::int64_t id, const std::string& name) {
  pb::XEventMetadata& metadata = (*plane.mutable_event_metadata())[id];
  metadata.set_id(id);
  metadata.set_name(name);
}

template <class Owner>
pb::XStat& AddStat(Owner& owner, StatId id) {
  pb::XStat& stat = *owner.add_stats();
  stat.set_metadata_id(id);
  return stat;
}

}  // namespace

void StepProfile::Span::Cover(std::int64_t from_ns, std::int64_t to_ns) {
  start_ns = std::min(start_ns, from_ns);
  end_ns = std::max(end_ns, to_ns);
}

std::size_t StepProfile::Intern(const std::string& name) {
  const auto [entry, added] = name_numbers_.try_emplace(name, names_.size());
  if (added) names_.push_back(name);
  return entry->second;
}

// A step spans its nodes. The client's own times are on another machine's clock.
void StepProfile::AddStep(const std::string& signature, const pb::StepStats& stats,
                          Findings& findings) {
  std::map<std::string, Span> by_task;
  for (const auto& [placement, runs] : ReadStepStats(stats, findings)) {
    std::vector<Span>& ops = ops_[placement];
    Span& step = by_task[placement.task];
    for (const NodeRun& run : runs) {
      ops.push_back({run.start_ns, run.end_ns, Intern(run.name)});
      step.Cover(run.start_ns, run.end_ns);
    }
  }
  for (const auto& [task, step] : by_task) {
    steps_[task].push_back({step.start_ns, step.end_ns, steps()});
    whole_.Cover(step.start_ns, step.end_ns);
  }
  if (by_task.empty()) {
    findings.Warn(
        FindingCode::kUntracedSteps,
        fmt::format(
            "Steps of {} gave no trace, as partial runs never do, and are not in the profile.",
            signature));
    return;
  }
  signatures_.push_back(Intern(signature));
}

// Nodes run side by side, and on one line a reader would take the shorter for part of the longer.
std::vector<std::vector<const StepProfile::Span*>> StepProfile::Lanes(std::vector<Span>& spans) {
  std::ranges::sort(spans, {},
                    [](const Span& s) { return std::tie(s.start_ns, s.end_ns, s.subject); });
  std::vector<std::vector<const Span*>> lanes;
  std::set<std::size_t> idle;
  using Busy = std::pair<std::int64_t, std::size_t>;
  std::priority_queue<Busy, std::vector<Busy>, std::greater<>> busy;
  for (const Span& span : spans) {
    // An instant at the edge of another event would count as contained in it.
    const bool instant = span.end_ns == span.start_ns;
    for (; !busy.empty() && busy.top().first < span.start_ns - (instant ? 1 : 0); busy.pop()) {
      idle.insert(busy.top().second);
    }
    const std::size_t lane = idle.empty() ? lanes.size() : idle.extract(idle.begin()).value();
    if (lane == lanes.size()) lanes.emplace_back();
    lanes[lane].push_back(&span);
    busy.emplace(span.end_ns - (instant ? 0 : 1), lane);
  }
  return lanes;
}

void StepProfile::WriteLines(std::vector<Span>& spans, bool steps, pb::XPlane& plane) {
  pb::XLine line;
  pb::XEvent event;
  for (const std::vector<const Span*>& lane : Lanes(spans)) {
    line.set_id(line.id() + 1);
    line.set_name(fmt::format("{} #{}", steps ? "Session" : "Nodes", line.id()));
    writer_.StartLine(line);
    for (const Span* span : lane) {
      event.Clear();
      event.set_offset_ps((span->start_ns - whole_.start_ns) * kPsPerNs);
      event.set_duration_ps((span->end_ns - span->start_ns) * kPsPerNs);
      const auto subject = static_cast<std::int64_t>(span->subject);
      event.set_metadata_id(steps ? kStepEventId : subject + 1);
      if (steps) {
        AddStat(event, kStepNumber).set_int64_value(subject);
        AddStat(event, kRoot).set_int64_value(1);
        const std::string& signature = names_[signatures_[span->subject]];
        if (!signature.empty()) AddStat(event, kSignature).set_str_value(signature);
      } else if (!plane.event_metadata().contains(event.metadata_id())) {
        NameEvent(plane, event.metadata_id(), names_[span->subject]);
      }
      writer_.AddEvent(event);
    }
  }
}

void StepProfile::FinishPlane(const Placement& placement, pb::XPlane& plane) {
  plane.set_id(planes_++);
  plane.set_name(placement.device);
  if (steps_.size() > 1) {
    NameStat(plane, kHost, profile::kHostStat);
    AddStat(plane, kHost).set_str_value(placement.task);
  }
  writer_.FinishPlane(plane);
}

void StepProfile::WriteHost(const std::string& task, std::vector<Span>& steps) {
  pb::XPlane host;
  NameEvent(host, kStepEventId, "step");
  NameStat(host, kStepNumber, "step_num");
  NameStat(host, kRoot, "_r");
  NameStat(host, kSignature, "signature");
  WriteLines(steps, true, host);
  FinishPlane({task, "/host:CPU"}, host);

  // Every event counts from this start, which puts the hosts on one clock.
  pb::XPlane environment;
  NameStat(environment, kStartTime, "profile_start_time");
  NameStat(environment, kStopTime, "profile_stop_time");
  AddStat(environment, kStartTime).set_uint64_value(static_cast<std::uint64_t>(whole_.start_ns));
  AddStat(environment, kStopTime).set_uint64_value(static_cast<std::uint64_t>(whole_.end_ns));
  FinishPlane({task, "Task Environment"}, environment);
}

void StepProfile::Finish() {
  if (whole_.end_ns - whole_.start_ns > std::numeric_limits<std::int64_t>::max() / kPsPerNs) {
    throw InputError(fmt::format(
        "{}: the traced times lie more than 106 days apart, which a profile cannot hold; check the "
        "clocks of the tasks",
        path_));
  }
  pb::XSpace space;
  for (auto& [task, spans] : steps_) {
    if (!task.empty()) space.add_hostnames(task);
    WriteHost(task, spans);
  }
  for (auto& [placement, spans] : ops_) {
    pb::XPlane device;
    WriteLines(spans, false, device);
    FinishPlane(placement, device);
  }
  writer_.Finish(space);
}

}  // namespace xplainer::replay
