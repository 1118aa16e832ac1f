#include "simulation/device_tasks.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "base/units.h"
#include "stats/estimate.h"
#include "steps/idle_causes.h"
#include "steps/transfers.h"

namespace xplainer::simulation {
namespace {

using activity::Kind;

// Fewer launches onto an idle stream may all have waited for something else, such as a copy. The
// lag is then at most that of a plain kernel on an idle GPU.
constexpr std::size_t kFewestForMedian = 3;
constexpr double kPlainLaunchLagPs = 20 * kPsPerUs;
// A large graph's first kernel, or a thread that must be woken, takes up to this long.
constexpr double kLongestLaunchLagPs = kPsPerMs;

class StreamTasks {
 public:
  StreamTasks(const HostPart& part, const activity::Device& device, Stream& stream)
      : part_(part), block_(part.block), device_(device), stream_(stream) {}

  void Add(Piece& piece) {
    // The second half of an asynchronous op takes this long if it need not wait.
    constexpr std::int64_t kShortestWaitPs = kPsPerUs;
    const activity::Site& site = part_.activity.sites[piece.site];
    const activity::Op& op = part_.activity.ops[site.op];
    const bool in_halves = !site.is_kernel && site.kind != Kind::kCompute && !device_.on_host;
    const Piece* start = in_halves ? StartOf(op) : nullptr;
    if (start != nullptr && piece.range.duration_ps() >= kShortestWaitPs) {
      piece.first_task = AddInstant(piece, piece.range.start_ps);
      AddTransfer(piece, start->last_task, start->range.end_ps);
    } else if (site.kind == Kind::kCommunication && start == nullptr &&
               !(in_halves && steps::StartsAnother(op))) {
      piece.first_task = AddInstant(piece, piece.range.start_ps);
      AddTransfer(piece, piece.first_task, piece.range.start_ps);
    } else {
      piece.first_task = piece.last_task = block_.Add(TaskOf(piece, piece.range, stream_.lane));
    }
    if (in_halves) latest_[op.name] = &piece;
  }

 private:
  const Piece* StartOf(const activity::Op& op) {
    if (!steps::CompletesAnother(op)) return nullptr;
    const auto [name, added] = start_names_.try_emplace(&op);
    if (added) name->second = steps::NameOfStart(op);
    const auto found = latest_.find(name->second);
    return found == latest_.end() ? nullptr : found->second;
  }

  Task TaskOf(const Piece& piece, TimeRange range, std::uint32_t lane) const {
    return {range, static_cast<double>(range.duration_ps()), part_.labels.of_site(piece.site), lane,
            piece.step};
  }

  std::uint32_t AddInstant(const Piece& piece, std::int64_t ps) {
    return block_.Add(TaskOf(piece, {ps, ps}, stream_.lane));
  }

  void AddTransfer(Piece& piece, std::uint32_t arrival, std::int64_t start_ps) {
    const activity::Site& site = part_.activity.sites[piece.site];
    const bool communicates = site.kind == Kind::kCommunication;
    if (link_ == kNone)
      link_ = part_.AddLane(LaneKind::kDevice, device_.name, block_.lanes[stream_.lane].rank);
    const std::uint32_t transfer = block_.Add(TaskOf(piece, {start_ps, piece.range.end_ps}, link_));
    piece.last_task = AddInstant(piece, piece.range.end_ps);
    block_.dependencies.push_back({arrival, transfer});
    block_.dependencies.push_back({piece.first_task, piece.last_task});
    block_.dependencies.push_back(
        {.from = transfer, .to = piece.last_task, .exposes = communicates});
    if (!communicates) return;
    // Transfers that did not overlap are taken to need the same links.
    if (latest_transfer_ == kNone ? arrival == piece.first_task
                                  : block_.tasks[latest_transfer_].recorded.end_ps <= start_ps)
      block_.dependencies.push_back(part_.After(link_, latest_transfer_, transfer));
    latest_transfer_ = transfer;
    block_.members.push_back({arrival, transfer, piece.site});
  }

  const HostPart& part_;
  Block& block_;
  const activity::Device& device_;
  Stream& stream_;
  std::uint32_t link_ = kNone;
  std::uint32_t latest_transfer_ = kNone;
  std::map<const activity::Op*, std::string> start_names_;
  HashMap<std::string_view, const Piece*> latest_;
};

// When work ended on any of a device's streams, of which there may be thousands.
class StreamEnds {
 public:
  explicit StreamEnds(const DeviceStreams& device) {
    if (device.streams.size() == 1) {
      idle_from_ps_ = {device.streams[0].idle_from_ps};
      return;
    }
    for (const Stream& stream : device.streams | std::views::reverse) {
      idle_from_ps_.push_back(stream.idle_from_ps);
      for (const Piece& piece : stream.pieces)
        ends_.push_back({piece.range.end_ps, &stream, &piece});
    }
    std::ranges::sort(idle_from_ps_);
    std::ranges::stable_sort(ends_, {}, &End::ps);
  }

  // The piece of another stream that ended last by `ps`, if after `since_ps`.
  const Piece* LatestElsewhere(const Stream& own, std::int64_t ps, std::int64_t since_ps) const {
    const std::span ended(ends_.begin(), std::ranges::upper_bound(ends_, ps, {}, &End::ps));
    for (const End& end : ended | std::views::reverse) {
      if (end.ps <= since_ps) break;
      if (end.stream != &own && end.piece->range.start_ps < ps &&
          end.stream->LastBy(ps) == end.piece)
        return end.piece;
    }
    return nullptr;
  }

  // The latest end of work from before the block, up to `ps`.
  std::int64_t EarlierWorkPs(std::int64_t ps) const {
    const auto next = std::ranges::upper_bound(idle_from_ps_, ps);
    return next == idle_from_ps_.begin() ? -kFarthestPs : next[-1];
  }

 private:
  struct End {
    std::int64_t ps;
    const Stream* stream;
    const Piece* piece;
  };

  std::vector<End> ends_;  // Of equal ones, the first stream's is last.
  std::vector<std::int64_t> idle_from_ps_;
};

// Ties the pieces of one stream to what they waited for.
class StreamLinker {
 public:
  StreamLinker(const HostPart& part, const DeviceStreams& device, const StreamEnds& ends,
               const Stream& stream, HostTasks& host)
      : part_(part),
        device_(device),
        ends_(ends),
        stream_(stream),
        host_(host),
        explainer_(part.activity.host, *device.steps->device) {}

  void Link() {
    if (!part_.has_launches() && stream_.main) return LinkThroughGaps();
    MeasureUsualLags();
    for (const Piece& piece : stream_.pieces) LinkByTimes(piece);
  }

 private:
  // Something that ended before a piece began.
  struct Cause {
    Dependency dependency;
    std::int64_t at_ps;
    double usual_lag_ps;
  };

  const Piece* Before(const Piece& piece) const {
    return &piece == stream_.pieces.data() ? nullptr : &piece - 1;
  }
  std::int64_t IdleFromPs(const Piece& piece) const {
    return Before(piece) == nullptr ? stream_.idle_from_ps : Before(piece)->range.end_ps;
  }
  Kind KindOf(const Piece& piece) const { return part_.activity.sites[piece.site].kind; }

  void MeasureUsualLags() {
    std::vector<double> orders_ps;
    std::vector<double> launches_ps;
    for (const Piece& piece : stream_.pieces) {
      const std::int64_t ready_ps = std::max(IdleFromPs(piece), piece.launch_ps);
      if (ready_ps == -kFarthestPs || LatestElsewhere(piece, ready_ps) != nullptr) continue;
      (ready_ps == piece.launch_ps ? launches_ps : orders_ps)
          .push_back(std::max(static_cast<double>(piece.range.start_ps - ready_ps), 0.0));
    }
    order_lag_ps_ = orders_ps.empty() ? 0 : stats::Median(orders_ps);
    const double longest_ps =
        launches_ps.size() < kFewestForMedian ? kPlainLaunchLagPs : kLongestLaunchLagPs;
    launch_lag_ps_ = launches_ps.empty() ? 0 : std::min(stats::Median(launches_ps), longest_ps);
  }

  const Piece* LatestElsewhere(const Piece& piece, std::int64_t since_ps) const {
    return ends_.LatestElsewhere(stream_, piece.range.start_ps, since_ps);
  }

  // A collective needs the compute that was launched before it, and a step the collectives of the
  // one before, whether or not they kept it waiting this time.
  void AddImplied(const Piece& piece) {
    if (!stream_.main) {
      if (KindOf(piece) != Kind::kCommunication) return;
      const Piece* last =
          device_.streams[device_.main].LastBy(piece.range.start_ps, piece.launch_ps);
      if (last != nullptr && last->range.start_ps < piece.range.start_ps)
        causes_.push_back({{last->last_task, piece.first_task}, last->range.end_ps, 0});
      return;
    }
    if (Before(piece) != nullptr && Before(piece)->step == piece.step) return;
    for (const Stream& other : device_.streams) {
      if (&other == &stream_ || other.pieces.empty()) continue;
      const Piece* last = other.LastBy(piece.range.start_ps);
      if (last != nullptr && last->step < piece.step && KindOf(*last) == Kind::kCommunication)
        causes_.push_back({{last->last_task, piece.first_task}, last->range.end_ps, 0});
      if (Before(piece) == nullptr && EndsEachStepFirst(other))
        part_.block.dependencies.push_back(part_.After(other.lane, kNone, piece.first_task));
    }
  }

  // Whether a stream's last collective ended before the main stream began the next step.
  bool EndsEachStepFirst(const Stream& other) const {
    return KindOf(other.pieces.back()) == Kind::kCommunication &&
           other.idle_from_ps != -kFarthestPs &&
           other.idle_from_ps <= stream_.pieces.front().range.start_ps;
  }

  // The cause that came last keeps the whole gap after it. The others keep only the usual one.
  void LinkByTimes(const Piece& piece) {
    const Piece* before = Before(piece);
    causes_ = {
        {part_.After(stream_.lane, before == nullptr ? kNone : before->last_task, piece.first_task),
         IdleFromPs(piece), order_lag_ps_}};
    if (piece.launch_ps != kNoLaunch &&
        (before == nullptr || before->launch_ps != piece.launch_ps)) {
      causes_.push_back({host_.LaunchAt(piece.launch_ps, piece.first_task),
                         std::min(piece.launch_ps, piece.range.start_ps), launch_lag_ps_});
    }
    const auto expected_ps = [](const Cause& cause) {
      return static_cast<double>(cause.at_ps) + cause.usual_lag_ps;
    };
    const double ready_ps = expected_ps(std::ranges::max(causes_, {}, expected_ps));
    if (const Piece* other = LatestElsewhere(piece, ClampInstant(static_cast<Sum>(ready_ps))))
      causes_.push_back({{other->last_task, piece.first_task}, other->range.end_ps, 0});
    AddImplied(piece);
    // Another stream's work before the block may be what the block's first piece waited for.
    // So may work from before the capture, if the devices lag.
    const bool queued = before == nullptr && part_.steps.asynchronous;
    std::int64_t earlier_ps = queued ? part_.steps.bounds_ps.front() : -kFarthestPs;
    if (before == nullptr)
      earlier_ps = std::max(earlier_ps, ends_.EarlierWorkPs(piece.range.start_ps));
    if (before == nullptr)
      part_.block.lanes[stream_.lane].ready_ps = std::max(stream_.idle_from_ps, earlier_ps);
    const Cause* last = &*std::ranges::max_element(causes_, {}, expected_ps);
    const auto gap_ps = [&](std::int64_t since_ps) {
      return static_cast<double>(TimeRange{since_ps, piece.range.start_ps}.duration_ps());
    };
    for (Cause& cause : causes_) {
      const std::int64_t from_ps = std::max(cause.at_ps, earlier_ps);
      const double usual_ps = std::min(gap_ps(cause.at_ps), cause.usual_lag_ps);
      cause.dependency.lag_ps = &cause == last && from_ps != -kFarthestPs
                                    ? std::max(gap_ps(from_ps), usual_ps)
                                    : usual_ps;
      cause.dependency.label = host_.LabelOfLag(cause.dependency.lag_ps);
      part_.block.dependencies.push_back(cause.dependency);
    }
  }

  void FillGap(TimeRange gap, std::uint32_t& latest, const Piece* waited_for) {
    const auto add = [&](TimeRange range, std::uint32_t state) {
      const std::int32_t step = std::clamp(part_.StepAt(device_.steps->bounds_ps, range.start_ps),
                                           part_.block.first_step, part_.block.last_step);
      const std::uint32_t task = host_.AddGap(range, state, stream_.lane, step);
      part_.block.dependencies.push_back(part_.After(stream_.lane, latest, task));
      if (waited_for != nullptr)
        part_.block.dependencies.push_back({std::exchange(waited_for, nullptr)->last_task, task});
      latest = task;
    };
    explainer_(gap, nullptr, add);
    if (waited_for != nullptr) add({gap.end_ps, gap.end_ps}, activity::HostTimeline::kUnexplained);
  }

  void LinkThroughGaps() {
    const TimeRange window = part_.RangeIn(device_.steps->bounds_ps);
    std::uint32_t latest = kNone;
    std::int64_t idle_from_ps = part_.block.lanes[stream_.lane].ready_ps = window.start_ps;
    const auto wait_for = [&](const Piece& next) {
      const Piece* other = LatestElsewhere(next, idle_from_ps);
      if (other != nullptr) {
        // Until the other stream began, the host was not yet waiting for it.
        FillGap({idle_from_ps, other->range.start_ps}, latest, nullptr);
        idle_from_ps = other->range.end_ps;
      }
      FillGap({idle_from_ps, next.range.start_ps}, latest, other);
    };
    for (const Piece& piece : stream_.pieces) {
      wait_for(piece);
      part_.block.dependencies.push_back(part_.After(stream_.lane, latest, piece.first_task));
      latest = piece.last_task;
      idle_from_ps = piece.range.end_ps;
    }
    wait_for({{window.end_ps, window.end_ps}});
  }

  const HostPart& part_;
  const DeviceStreams& device_;
  const StreamEnds& ends_;
  const Stream& stream_;
  HostTasks& host_;
  steps::IdleExplainer explainer_;
  double order_lag_ps_ = 0;
  double launch_lag_ps_ = 0;
  std::vector<Cause> causes_;
};

}  // namespace

void AddDeviceTasks(const HostPart& part, DeviceStreams& device) {
  for (Stream& stream : device.streams) {
    StreamTasks tasks(part, *device.steps->device, stream);
    for (Piece& piece : stream.pieces) tasks.Add(piece);
  }
}

void LinkDeviceTasks(const HostPart& part, const DeviceStreams& device, HostTasks& host) {
  const StreamEnds ends(device);
  for (const Stream& stream : device.streams) StreamLinker(part, device, ends, stream, host).Link();
}

}  // namespace xplainer::simulation
