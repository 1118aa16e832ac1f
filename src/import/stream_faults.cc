#include "import/stream_faults.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "base/strings.h"
#include "base/time.h"

namespace xplainer::imports {
namespace {

// A stream, and a place on it.
using Place = std::pair<std::size_t, std::size_t>;

class FaultFinder {
 public:
  FaultFinder(std::span<const std::span<const Span>> streams, std::optional<HostWindow> host)
      : streams_(streams), host_(host) {}

  std::vector<StreamFault> Find() {
    if (host_) FindMisplaced();
    FindEndless();
    for (std::size_t i = 0; i < streams_.size(); ++i) FindOutlasting(i);
    std::vector<StreamFault> faults = JudgeOverlong();
    for (const auto& [stream, place] : misplaced_) faults.push_back({stream, place, std::nullopt});
    return faults;
  }

 private:
  const Span& At(Place place) const { return streams_[place.first][place.second]; }

  // Passes over what is misplaced.
  template <class Visit>
  void ForEach(Visit visit) const {
    for (std::size_t i = 0; i < streams_.size(); ++i) {
      for (std::size_t k = 0; k < streams_[i].size(); ++k) {
        if (misplaced_.empty() || !misplaced_.contains({i, k})) visit(Place(i, k), streams_[i][k]);
      }
    }
  }

  // How far from everything else work may lie, in a capture of this length.
  Sum Leeway(Sum length_ns) const {
    // A host that only launches can be done long before its devices are.
    constexpr int kMostLag = 10;
    return std::max<Sum>(kLeastStrayNs, host_ && host_->closed ? length_ns : kMostLag * length_ns);
  }

  // Work outside the host's window is in its place as long as other work leads up to it.
  void FindMisplaced() {
    std::vector<std::pair<std::int64_t, Place>> early;
    std::vector<std::pair<std::int64_t, Place>> late;
    std::int64_t until_ns = host_->end_ns;
    std::size_t count = 0;
    ForEach([&](Place place, const Span& work) {
      ++count;
      if (work.start_ns < host_->start_ns) early.emplace_back(work.start_ns, place);
      if (work.start_ns > host_->end_ns) {
        late.emplace_back(work.start_ns, place);
      } else {
        until_ns = std::max(until_ns, work.end_ns());
      }
    });
    const Sum leeway_ns = Leeway(Sum{host_->end_ns} - host_->start_ns);
    std::ranges::sort(late);
    for (const auto& [start_ns, place] : late) {
      if (start_ns > until_ns + leeway_ns) {
        misplaced_.insert(place);
      } else {
        until_ns = std::max(until_ns, At(place).end_ns());
      }
    }
    std::ranges::sort(early, std::greater());
    std::int64_t from_ns = host_->start_ns;
    for (const auto& [start_ns, place] : early) {
      if (start_ns < from_ns - leeway_ns) {
        misplaced_.insert(place);
      } else {
        from_ns = start_ns;
      }
    }
    // Then it is the devices' clock that differs.
    if (2 * misplaced_.size() > count) misplaced_.clear();
  }

  // Work that ends long after the last thing that the capture saw.
  void FindEndless() {
    // Where nothing says that the capture was over, the last kernel may well be the longest.
    constexpr int kTimesLongest = 100;
    std::int64_t first_ns = host_ ? host_->start_ns : INT64_MAX;
    last_ns_ = host_ ? host_->end_ns : INT64_MIN;
    ForEach([&](Place, const Span& work) {
      first_ns = std::min(first_ns, work.start_ns);
      last_ns_ = std::max(last_ns_, work.start_ns);
    });
    const Sum limit_ns = last_ns_ + Leeway(Sum{last_ns_} - first_ns);
    std::optional<Sum> longest_ns;
    ForEach([&](Place place, const Span& work) {
      if (work.end_ns() > limit_ns) {
        endless_.insert(place);
      } else {
        longest_ns = std::max<Sum>(longest_ns.value_or(0), work.duration_ns);
      }
    });
    if (host_ && host_->closed) return;
    std::erase_if(endless_, [&](Place place) {
      return !longest_ns || At(place).duration_ns < kTimesLongest * *longest_ns;
    });
  }

  // Work that ends long after that of its stream's next launch. A graph's may run side by side.
  void FindOutlasting(std::size_t stream) {
    // With more, the line holds several queues and has no order to break.
    constexpr std::size_t kMostOnAnyStream = 3;
    constexpr std::size_t kEventsForEachMore = 100;
    const std::span<const Span> all = streams_[stream];
    std::vector<Place> found;
    std::size_t next = 0;
    for (std::size_t k = 0; k < all.size(); ++k) {
      const Span& work = all[k];
      next = std::max(next, k + 1);
      while (next < all.size() && work.link > 0 && all[next].link == work.link) ++next;
      if (next == all.size()) break;
      if (Sum{work.end_ns()} - all[next].end_ns() > kMostOverlapNs &&
          !misplaced_.contains({stream, k}) && !endless_.contains({stream, k}))
        found.emplace_back(stream, k);
    }
    if (found.size() <= kMostOnAnyStream + all.size() / kEventsForEachMore)
      outlasting_.insert(found.begin(), found.end());
  }

  struct Peers {
    std::size_t suspects = 0;
    std::vector<std::int64_t> durations_ns;
    std::optional<std::int64_t> median_ns;
  };

  // By type, the sound executions of what is in doubt.
  std::map<std::uint32_t, Peers> PeersOf(const std::set<Place>& suspects) const {
    std::map<std::uint32_t, Peers> by_type;
    for (const Place& place : suspects) ++by_type[At(place).type].suspects;
    ForEach([&](Place place, const Span& work) {
      const auto peers = by_type.find(work.type);
      if (peers != by_type.end() && !suspects.contains(place))
        peers->second.durations_ns.push_back(work.duration_ns);
    });
    for (auto& [type, peers] : by_type) {
      std::ranges::sort(peers.durations_ns);
      if (!peers.durations_ns.empty())
        peers.median_ns = peers.durations_ns[peers.durations_ns.size() / 2];
    }
    return by_type;
  }

  std::vector<StreamFault> JudgeOverlong() const {
    // A kernel that takes about its usual time is made to run beside the next.
    constexpr int kTimesUsual = 3;
    std::set<Place> suspects = endless_;
    suspects.insert(outlasting_.begin(), outlasting_.end());
    if (suspects.empty()) return {};
    const std::map<std::uint32_t, Peers> by_type = PeersOf(suspects);
    std::vector<StreamFault> faults;
    for (const auto& [stream, place] : suspects) {
      const Span& work = streams_[stream][place];
      const Peers& peers = by_type.at(work.type);
      const bool usual = peers.median_ns ? work.duration_ns < Sum{kTimesUsual} * *peers.median_ns
                                         : peers.suspects > 1;
      if (usual && !endless_.contains({stream, place})) continue;
      const bool last = place + 1 == streams_[stream].size();
      const Sum room_ns =
          Sum{last ? last_ns_ : streams_[stream][place + 1].start_ns} - work.start_ns;
      const Sum likely_ns = peers.median_ns ? *peers.median_ns : room_ns;
      faults.push_back(
          {stream, place, ClampInstant(last ? likely_ns : std::min(likely_ns, room_ns))});
    }
    return faults;
  }

  std::span<const std::span<const Span>> streams_;
  std::optional<HostWindow> host_;
  // The last start of any work, or the host's end.
  std::int64_t last_ns_ = 0;
  std::set<Place> misplaced_;
  std::set<Place> endless_;
  std::set<Place> outlasting_;
};

}  // namespace

std::vector<StreamFault> FindStreamFaults(std::span<const std::span<const Span>> streams,
                                          std::optional<HostWindow> host) {
  return FaultFinder(streams, host).Find();
}

std::string DescribeImpossibleTimes(std::size_t overlong, std::size_t misplaced) {
  std::string message = "the tracer gave times that cannot be true: ";
  if (overlong > 0) {
    message += fmt::format(
        "{} outlasted later work of the same stream or the whole capture, and {} cut to a likely "
        "length; ",
        Counted(overlong, "event"), overlong == 1 ? "is" : "are");
  }
  if (misplaced > 0) {
    message += fmt::format("{} began far outside the capture, and {} left out; ",
                           Counted(misplaced, "event"), misplaced == 1 ? "is" : "are");
  }
  return message + "capture again";
}

}  // namespace xplainer::imports
