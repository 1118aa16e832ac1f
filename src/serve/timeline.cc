#include "serve/timeline.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "base/parallel.h"
#include "producers/health.h"
#include "producers/planes.h"
#include "producers/read_activity.h"
#include "serve/lanes.h"

namespace xplainer::serve {
namespace {

namespace stat = producers::stat;
using trackers::Role;

struct DecodedEvent {
  TimeRange range;
  std::uint64_t fingerprint;  // 0 if its type says all.
  std::string_view bytes;
  std::uint32_t type;
};

struct alignas(128) DecodedChunk {
  std::vector<DecodedEvent> events;
  ChunkSummary summary;
};

void DecodeChunk(profile::ChunkReader& reader, const profile::StatPicker& picker,
                 const producers::Links& links, DecodedChunk& chunk) {
  const profile::Plane& plane = *reader.ref().plane;
  chunk.events.clear();
  chunk.summary = {};
  reader.ForEach(picker, [&](const profile::Event& event, const profile::PickedStats& stats) {
    if (event.aggregated) return;
    chunk.events.push_back({event.range(), producers::FingerprintOf(plane, event, stats),
                            reader.InFile(event.bytes), event.type});
    links.ForEach(*reader.ref().line, stats, [&](const producers::LinkEnd& end) {
      ChunkSummary::Ids& ids =
          chunk.summary.links[static_cast<std::size_t>(end.kind)][end.arrives ? 1 : 0];
      ids = {std::min(ids.least, end.id), std::max(ids.most, end.id)};
    });
  });
  chunk.summary.range = reader.tally().range;
}

// Numbers the labels of one plane.
class Labeller {
 public:
  Labeller(std::size_t host, const profile::Plane& plane, std::vector<Label>& labels)
      : host_(host), plane_(plane), labels_(labels), by_type_(plane.event_types.size(), kNone) {}

  std::uint32_t operator()(const DecodedEvent& event, Role role) {
    std::uint32_t& number = event.fingerprint == 0
                                ? by_type_[event.type]
                                : by_op_.try_emplace(event.fingerprint, kNone).first.value();
    if (number == kNone) [[unlikely]] {
      number = static_cast<std::uint32_t>(labels_.size());
      labels_.push_back(Make(event, role));
    }
    return number;
  }

 private:
  static constexpr std::uint32_t kNone = UINT32_MAX;

  Label Make(const DecodedEvent& event, Role role) const {
    const std::string_view name = producers::ShortNameOf(plane_.event_types[event.type]);
    return {name, host_, plane_.name, &plane_, role, event.type, event.bytes};
  }

  std::size_t host_;
  const profile::Plane& plane_;
  std::vector<Label>& labels_;
  std::vector<std::uint32_t> by_type_;
  HashMap<std::uint64_t, std::uint32_t> by_op_;
};

std::vector<const profile::Plane*> DevicesFirst(const profile::Space& space) {
  std::vector<const profile::Plane*> planes;
  planes.reserve(space.planes.size());
  for (const profile::Plane& plane : space.planes) planes.push_back(&plane);
  std::ranges::sort(planes, {}, [](const profile::Plane* plane) {
    return std::tuple(!producers::IsDevicePlane(*plane), activity::OrdinalOf(plane->name), plane);
  });
  return planes;
}

}  // namespace

Timeline::Timeline(profile::Job job) : job_(std::move(job)), stop_(job_.stop()) {
  findings_.Add(job_.findings().list());
  for (const profile::Job::Host& host : job_.hosts()) {
    const std::array kept = {tracks_.size(), rows_.size(), labels_.size()};
    job_.Read(host, [&](const std::shared_ptr<const profile::Space>& space) {
      // Drops what a speculative attempt left.
      tracks_.resize(kept[0]);
      rows_.resize(kept[1]);
      labels_.resize(kept[2]);
      AddHost(space);
    });
  }
}

void Timeline::AddHost(const std::shared_ptr<const profile::Space>& space) {
  profile::Scan scan(*space, stop_);
  for (const profile::Plane* plane : DevicesFirst(*space)) AddPlane(*plane, scan);
  producers::CheckCapture(*space, scan.counts(), stop_, findings_);
  range_.Include(scan.counts().range());
  spaces_.push_back(space);
}

void Timeline::AddPlane(const profile::Plane& plane, profile::Scan& scan) {
  const profile::StatPicker picker(plane, stat::kNames);
  const std::vector<Role> roles = producers::LineRoles(plane);
  const producers::Links links(plane);
  Labeller labeller(spaces_.size(), plane, labels_);
  std::vector<DecodedChunk> decoded(FoldSlots());
  Lanes lanes;
  std::vector<ChunkSummary> summaries;
  scan.Run(
      profile::ChunksOf(plane),
      [&](profile::ChunkReader& reader, std::size_t slot) {
        DecodeChunk(reader, picker, links, decoded[slot]);
      },
      [&](const profile::ChunkRef& chunk, std::size_t slot) {
        const Role role = roles[static_cast<std::size_t>(chunk.line - plane.lines.data())];
        for (const DecodedEvent& event : decoded[slot].events) {
          lanes.Add({event.range, labeller(event, role)}, arena_);
        }
        summaries.push_back(decoded[slot].summary);
        if (chunk.chunk != &chunk.line->chunks.back()) return;
        std::vector<Row> rows = std::exchange(lanes, {}).Finish(arena_);
        Track track{spaces_.size(), &plane,      chunk.line,
                    rows_.size(),   rows.size(), std::exchange(summaries, {})};
        if (!rows.empty()) tracks_.push_back(std::move(track));
        std::ranges::move(rows, std::back_inserter(rows_));
      });
}

const Track& Timeline::TrackOf(std::size_t row) const {
  return *(std::ranges::upper_bound(tracks_, row, {}, &Track::first_row) - 1);
}

const std::vector<Meaning>& Timeline::meanings() const {
  const std::scoped_lock lock(late_mutex_);
  if (meanings_) return *meanings_;
  activities_.clear();
  std::vector<Meaning> meanings(labels_.size());
  std::size_t next = 0;
  for (std::size_t host = 0; host < spaces_.size(); ++host) {
    const std::size_t first = next;
    std::vector<producers::EventOnLine> events;
    for (; next < labels_.size() && labels_[next].host == host; ++next) {
      const Label& label = labels_[next];
      events.push_back({{label.plane, label.type, label.example}, label.role});
    }
    producers::EventOps ops = producers::OpsOfEvents(spaces_[host], events, stop_);
    for (std::size_t i = 0; i < events.size(); ++i) {
      if (const auto& site = ops.sites[i])
        meanings[first + i] = {&ops.activity->ops[site->op], *site};
    }
    activities_.push_back(std::move(ops.activity));
  }
  return meanings_.emplace(std::move(meanings));
}

const Derived& Timeline::derived() const {
  const std::scoped_lock lock(derived_mutex_);
  if (!derived_) derived_ = Derive(job_, labels_.size());
  return *derived_;
}

const std::vector<Counter>& Timeline::counters() const {
  const std::scoped_lock lock(late_mutex_);
  if (counters_) return *counters_;
  std::vector<Counter> counters;
  for (const auto& space : spaces_) {
    activity::Allocations allocations =
        producers::EmptyActivity(space, stop_)->recording->ReadAllocations();
    for (auto& [name, allocator] : allocations.by_name) {
      counters.push_back(
          {spaces_.size() > 1 ? space->host + " " + name : name, std::move(allocator)});
    }
  }
  return counters_.emplace(std::move(counters));
}

}  // namespace xplainer::serve
