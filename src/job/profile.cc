#include "xplainer/profile.h"

#include <bit>
#include <utility>

#include "base/parallel.h"
#include "job/job.h"
#include "profile/scan.h"

namespace xplainer {
namespace {

void AppendStats(const profile::Plane& plane, const std::vector<profile::Stat>& stats,
                 std::vector<EventStat>& out) {
  using profile::StatKind;
  for (const profile::Stat& stat : stats) {
    auto& value = out.emplace_back(EventStat{plane.NameOf(stat)}).value;
    if (stat.kind == StatKind::kDouble) {
      value = std::bit_cast<double>(stat.word);
    } else if (stat.kind == StatKind::kUnsigned) {
      value = stat.word;
    } else if (stat.kind == StatKind::kSigned) {
      value = static_cast<std::int64_t>(stat.word);
    } else if (stat.kind != StatKind::kNone) {
      value = plane.View(stat);
    }
  }
}

}  // namespace

struct Profile::State {
  profile::Job job;
};

Profile::Profile(const std::vector<Input>& inputs, std::stop_token stop)
    : state_(std::make_shared<State>(State{profile::Job(inputs, {.stop = std::move(stop)})})) {}

std::vector<std::string> Profile::hosts() const {
  std::vector<std::string> names;
  for (const profile::Job::Host& host : state_->job.hosts()) names.push_back(host.name);
  return names;
}

void Profile::ForEachEvent(const std::function<void(const ProfileEvent&)>& visit) const {
  const profile::Job& job = state_->job;
  profile::ChunkReader reader;
  for (const profile::Job::Host& host : job.hosts()) {
    const auto space = job.Index(host, profile::Indexing::kExact);
    for (const profile::ChunkRef& chunk : profile::ChunksInFileOrder(*space)) {
      CheckStop(job.stop());
      const profile::Plane& plane = *chunk.plane;
      ProfileEvent seen{host.name, plane.name, chunk.line->label(), chunk.line->id};
      reader.Load(*space, chunk);
      reader.ForEach(profile::StatPicker(), [&](const profile::Event& event, const auto&) {
        const profile::EventType& type = plane.event_types[event.type];
        seen.name = type.name;
        seen.start_ps = event.aggregated ? std::nullopt : std::optional(event.start_ps);
        seen.duration_ps = event.duration_ps;
        seen.occurrences = event.occurrences;
        seen.stats.clear();
        AppendStats(plane, profile::StatsOf(type), seen.stats);
        AppendStats(plane, profile::StatsOfEvent(event.bytes), seen.stats);
        visit(seen);
      });
    }
  }
}

}  // namespace xplainer
