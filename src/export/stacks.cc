#include "export/stacks.h"

#include <fmt/format.h>

#include <algorithm>
#include <memory>

#include "analysis/events/event_stream.h"
#include "analysis/grouping.h"
#include "base/strings.h"
#include "producers/planes.h"
#include "producers/reading/async_events.h"

namespace xplainer::exports {
namespace {

std::uint32_t StackOfSite(const activity::Op& op, const activity::Site& site, Stacks& stacks) {
  std::uint32_t stack = Stacks::kRoot;
  const auto push = [&](std::string_view name, std::string_view source = {}) {
    stack = stacks.Push(stack, stacks.FrameOf(name, source));
  };
  if (!op.module.empty()) push(op.module);
  const std::string_view scope = GroupOf(analysis::Grouping::kScope, op, site).name;
  if (scope != op.name) {
    for (const std::string_view part : Split(scope, '/')) push(part);
  }
  push(op.name, op.source);
  if (site.is_kernel && site.kernel != op.name) push(site.kernel);
  return stack;
}

// Follows the events of one line after another.
class EventStacker {
 public:
  // Each sample spells out its whole stack, so output grows with the square of the depth.
  static constexpr std::size_t kDeepest = 1024;

  void Add(const analysis::EventBatch& batch) {
    const profile::Plane& plane = *batch.chunk.plane;
    if (batch.space != space_ || &plane != plane_) {
      space_ = batch.space;
      plane_ = &plane;
      line_ = nullptr;
      frame_of_type_.assign(plane.event_types.size(), kUnset);
      async_.emplace(plane);
    }
    if (batch.events.empty()) return;
    if (batch.chunk.line != line_) StartLine(*batch.chunk.line);
    for (const analysis::StreamedEvent& event : batch.events) AddEvent(event.event, event.self_ps);
    if (plane.HasStatNamed(producers::AsyncEvents::kStat))
      space_->source->Release(space_->source->bytes());
  }

  Stacks stacks;
  std::int64_t too_deep = 0;

 private:
  static constexpr std::uint32_t kUnset = UINT32_MAX;

  struct Open {
    std::int64_t end_ps;
    std::uint32_t stack;
  };
  struct Known {
    std::uint32_t stack;
    std::uint32_t sample;
  };

  void StartLine(const profile::Line& line) {
    line_ = &line;
    open_.clear();
    known_ = {};
    line_stack_ = stacks.Push(stacks.Push(Stacks::kRoot, stacks.FrameOf(plane_->name)),
                              stacks.FrameOf(line.label()));
  }

  void AddEvent(const profile::Event& event, std::int64_t self_ps) {
    const bool nests = !event.aggregated && !async_->Has(event);
    while (nests && !open_.empty() &&
           (open_.back().end_ps <= event.start_ps || open_.back().end_ps < event.end_ps)) {
      open_.pop_back();
    }
    const std::uint32_t caller = nests && !open_.empty() ? open_.back().stack : line_stack_;
    std::uint32_t& frame = frame_of_type_[event.type];
    if (frame == kUnset) frame = stacks.FrameOf(plane_->event_types[event.type].name);
    const auto [entry, added] = known_.try_emplace({caller, frame});
    if (added) {
      const std::uint32_t stack = stacks.Push(caller, frame);
      const bool on_device = producers::IsDevicePlane(*plane_);
      entry.value() = {stack, stacks.SampleOf(stack, space_->host, on_device ? plane_->name : "")};
    }
    Stacks::Sample& sample = stacks.sample(entry->second.sample);
    sample.count += event.occurrences;
    sample.self_ps += self_ps;
    if (nests && open_.size() < kDeepest) {
      open_.push_back({event.end_ps, entry->second.stack});
    } else if (nests) {
      ++too_deep;
    }
  }

  std::shared_ptr<const profile::Space> space_;
  const profile::Plane* plane_ = nullptr;
  const profile::Line* line_ = nullptr;
  std::optional<producers::AsyncEvents> async_;
  std::vector<std::uint32_t> frame_of_type_;
  std::uint32_t line_stack_ = Stacks::kRoot;
  std::vector<Open> open_;
  // By caller and frame, for this line.
  HashMap<std::tuple<std::uint32_t, std::uint32_t>, Known> known_;
};

}  // namespace

std::uint32_t Stacks::FrameOf(std::string_view name, std::string_view source) {
  const std::uint32_t name_number = strings_.Number(name.empty() ? "(unnamed)" : name);
  const std::uint32_t source_number = strings_.Number(source);
  const auto [entry, added] = frame_numbers_.try_emplace(
      {name_number, source_number}, static_cast<std::uint32_t>(frames_.size()));
  if (added) frames_.push_back({strings_[name_number], strings_[source_number]});
  return entry->second;
}

std::uint32_t Stacks::Push(std::uint32_t caller, std::uint32_t frame) {
  const auto [entry, added] =
      call_numbers_.try_emplace({caller, frame}, static_cast<std::uint32_t>(calls_.size()));
  if (added) calls_.push_back({caller, frame});
  return entry->second;
}

std::uint32_t Stacks::SampleOf(std::uint32_t stack, std::string_view host,
                               std::string_view device) {
  const std::uint32_t host_number = strings_.Number(host);
  const std::uint32_t device_number = strings_.Number(device);
  const auto [entry, added] = sample_numbers_.try_emplace(
      {stack, host_number, device_number}, static_cast<std::uint32_t>(samples_.size()));
  if (added) samples_.push_back({stack, strings_[host_number], strings_[device_number]});
  return entry->second;
}

std::vector<std::uint32_t> Stacks::FramesOf(std::uint32_t stack) const {
  std::vector<std::uint32_t> frames;
  for (; stack != kRoot; stack = calls_[stack].caller) frames.push_back(calls_[stack].frame);
  return frames;
}

Stacks StacksOfOps(analysis::Capture& capture) {
  Stacks stacks;
  capture.ForEachHost(activity::Detail::kTotals, [&](const activity::Activity& activity) {
    for (const activity::Site& site : activity.sites) {
      const activity::Op& op = activity.ops[site.op];
      if (site.events == 0 || !capture.selection().match.Matches(op.name)) continue;
      Stacks::Sample& sample = stacks.sample(stacks.SampleOf(
          StackOfSite(op, site, stacks), activity.host_name, activity.devices[site.device].name));
      sample.count += site.events;
      sample.self_ps += site.self_ps;
    }
  });
  return stacks;
}

Stacks StacksOfEvents(analysis::Capture& capture) {
  EventStacker stacker;
  const analysis::EventStream::Reader next = analysis::EventStream(capture).Open();
  for (auto batches = next(nullptr); !batches.empty(); batches = next(nullptr)) {
    for (const analysis::EventBatch& batch : batches) stacker.Add(batch);
  }
  if (stacker.too_deep > 0) {
    capture.findings().Warn(
        FindingCode::kDeepStacks,
        fmt::format("stacks are cut at a depth of {}, where {} lie side by side",
                    EventStacker::kDeepest,
                    Counted(static_cast<std::size_t>(stacker.too_deep), "deeper event")));
  }
  return std::move(stacker.stacks);
}

}  // namespace xplainer::exports
