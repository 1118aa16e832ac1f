#include "analysis/communication/collectives.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <string>
#include <tuple>

#include "activity/scope.h"
#include "analysis/communication/device_ids.h"
#include "analysis/communication/rendezvous.h"
#include "analysis/grouping.h"
#include "analysis/steps.h"
#include "base/parallel.h"
#include "base/strings.h"
#include "base/units.h"
#include "stats/estimate.h"
#include "steps/host_steps.h"
#include "steps/mesh_axes.h"
#include "steps/transfers.h"
#include "table/columns.h"
#include "topology/job_links.h"

namespace xplainer::analysis {
namespace {

using namespace column;

// Processes number their programs differently, so across hosts a collective is known by its
// module, its name, its payload and any group that the profile states.
using TransferKey =
    std::tuple<std::string, std::string, std::optional<double>, std::string, hlo::Groups>;

struct TransferRow {
  std::string kind;
  hlo::Collective described;
  std::string scope;
  std::string_view pass;
  std::string source;
  std::int64_t count = 0;
  double all_payload_bytes = 0;
  Sum total_ps = 0;
  Sum exposed_ps = 0;
  std::map<std::size_t, Rendezvous> by_group;
  std::map<const Rendezvous*, std::vector<topology::JobDevice>> members;
};

struct AxisRow {
  std::optional<std::int64_t> group_size;
  std::set<std::string> kinds;
  std::int64_t collectives = 0;
  std::int64_t count = 0;
  double payload_bytes = 0;
  Sum total_ps = 0;
  Sum exposed_ps = 0;
  std::optional<Sum> wait_ps;
};

// One device's arrivals at each collective.
using Arrivals = std::map<TransferKey, std::vector<Arrival>>;

struct Participant {
  std::string host;
  std::string device;
  Sum caused_wait_ps = 0;
  std::int64_t times_last = 0;
};

// Numbers arrivals by the user's steps, where they have them.
void PlaceInSteps(const steps::HostSteps& steps, const activity::Device& device,
                  std::vector<Arrival>& arrivals) {
  const auto own = std::ranges::find(steps.devices, &device, &steps::DeviceSteps::device);
  const bool rising = std::ranges::adjacent_find(steps.steps, std::greater_equal(),
                                                 &steps::Step::number) == steps.steps.end();
  if (!steps.numbered || !rising || own == steps.devices.end()) return;
  const Arrival* previous = nullptr;
  for (Arrival& arrival : arrivals) {
    const auto step =
        static_cast<std::size_t>(std::ranges::upper_bound(own->bounds_ps, arrival.range.start_ps) -
                                 own->bounds_ps.begin()) -
        1;
    if (step >= steps.steps.size()) continue;
    const std::int64_t number = steps.steps[step].number;
    arrival.step = {number, previous != nullptr && previous->step->first == number
                                ? previous->step->second + 1
                                : 0};
    previous = &arrival;
  }
}

class CollectiveCollector {
 public:
  explicit CollectiveCollector(Capture& capture)
      : capture_(capture), ids_(capture.job(), !capture.selection().devices.choices.empty()) {}

  void Add(const activity::Activity& activity) {
    std::vector<std::vector<steps::Transfer>> transfers(activity.devices.size());
    ParallelFor(transfers.size(), [&](std::size_t i) {
      // The core that offloads a collective records it too, with what hides it.
      if (!activity.devices[i].auxiliary || !capture_.selection().devices.choices.empty())
        transfers[i] = steps::TransfersOn(activity, activity.devices[i]);
    });
    const steps::HostSteps steps = capture_.StepsOf(activity);
    const std::vector<DevicePlace> places = ids_.Place(activity);
    std::optional<std::int64_t> skew_ps;
    const bool first_to_arrive = std::ranges::all_of(
        collectives_, [](const auto& entry) { return entry.second.by_group.empty(); });
    for (std::size_t i = 0; i < transfers.size(); ++i) {
      const activity::Device& device = activity.devices[i];
      Arrivals arrivals = Total(activity, std::exchange(transfers[i], {}));
      const DevicePlace& place = places[i];
      if (!device.auxiliary) job_devices_.push_back(place.on_machine);
      std::erase_if(arrivals, [&](const auto& entry) {
        return !GroupOf(collectives_.at(entry.first).described, place);
      });
      if (arrivals.empty()) continue;
      for (auto& [key, each] : arrivals) PlaceInSteps(steps, device, each);
      if (!skew_ps)
        skew_ps = first_to_arrive ? 0 : EstimateSkew(activity.host_name, arrivals, place);
      if (first_to_arrive) reference_host_ = activity.host_name;
      for (const auto& [key, each] : arrivals) {
        Rendezvous& rendezvous = RendezvousOf(key, place);
        rendezvous.Add(static_cast<std::uint32_t>(participants_.size()), each, *skew_ps);
        if (!device.auxiliary)
          collectives_.at(key).members[&rendezvous].push_back(place.on_machine);
      }
      participants_.push_back({activity.host_name, device.name});
    }
  }

  bool empty() const { return collectives_.empty(); }

  Report Finish(const std::optional<Wiring>& wiring) {
    if (wiring) {
      topology::Topology links = wiring->topology;
      if (TakeGeneration(links, job_devices_))
        AssumeBandwidths(links, wiring->bandwidths, capture_.findings());
      links_.emplace(std::move(links), job_devices_, wiring->visible_devices, capture_.findings());
    }
    if (collectives_.empty()) {
      capture_.findings().Info(
          "no_collectives",
          "no collective ran; they appear when a program is sharded over several devices");
    }
    Table collectives = CollectivesTable();
    std::ranges::stable_sort(participants_, std::greater(), &Participant::caused_wait_ps);
    Table stragglers("stragglers",
                     {Text("host"), Text("device"), Ps("caused_wait_ps"), Integer("times_last")});
    for (const Participant& each : participants_) {
      if (matched_any_)
        stragglers.AddRow(
            {each.host, each.device, capture_.Checked(each.caused_wait_ps), each.times_last});
    }
    return capture_.Finish(std::move(collectives), std::move(stragglers), std::move(skews_),
                           CopiesTable(), AxesTable());
  }

 private:
  using Rows = std::map<TransferKey, TransferRow>;

  Rows::iterator RowOf(const activity::Activity& activity, const activity::Site& site) {
    const activity::Op& op = activity.ops[site.op];
    if (site.kind != activity::Kind::kCommunication)
      return copies_.try_emplace({std::string(op.module), std::string(op.name), {}, {}, {}}).first;
    const hlo::Collective described = steps::DescribeCollective(op);
    const std::string_view kind = op.collective;
    TransferKey key{std::string(op.module), std::string(op.name), described.payload_bytes, {}, {}};
    if (op.stated_collective != nullptr) {
      // In an all-to-all, each rank may send another amount.
      if (kind == "all-to-all") std::get<2>(key).reset();
      std::get<3>(key) = described.axis;
      std::get<4>(key) = described.groups;
    }
    const auto [row, added] = collectives_.try_emplace(std::move(key));
    if (!added) return row;
    const activity::Scope scope = op.stated_collective != nullptr
                                      ? activity::Scope{op.scope, op.pass}
                                      : activity::ScopeOf(op.framework);
    row->second = {std::string(kind), described, scope.path, PassName(scope.pass), op.source};
    axis_names_.Learn(described);
    return row;
  }

  Arrivals Total(const activity::Activity& activity,
                 const std::vector<steps::Transfer>& transfers) {
    Arrivals arrivals;
    HashMap<std::uint32_t, std::pair<TransferRow*, std::vector<Arrival>*>> of_site;
    for (const steps::Transfer& transfer : transfers) {
      const activity::Site& site = activity.sites[transfer.site];
      auto [entry, added] = of_site.try_emplace(transfer.site);
      if (added && capture_.selection().match.Matches(activity.ops[site.op].name)) {
        auto& [key, row] = *RowOf(activity, site);
        entry.value() = {&row,
                         site.kind == activity::Kind::kCommunication ? &arrivals[key] : nullptr};
      }
      const auto [row, list] = entry->second;
      if (row == nullptr) continue;
      ++row->count;
      const hlo::Collective* stated = activity.ops[site.op].stated_collective;
      row->all_payload_bytes +=
          (stated != nullptr ? *stated : row->described).payload_bytes.value_or(NAN);
      row->total_ps += transfer.range.duration_ps();
      row->exposed_ps += transfer.exposed_ps;
      if (list != nullptr) list->push_back({transfer.range});
    }
    return arrivals;
  }

  Rendezvous& RendezvousOf(const TransferKey& key, const DevicePlace& device) {
    TransferRow& row = collectives_.at(key);
    const hlo::Collective& described = row.described;
    if (device.assumed && std::max(described.groups.size(), described.device_groups.size()) > 1) {
      capture_.findings().Info("assumed_groups",
                               "hosts were placed in replica groups by the order of their files' "
                               "names, which must be that of their ranks");
    } else if (described.groups.size() > 1 && described.device_groups.empty()) {
      capture_.findings().Info(
          "assumed_groups",
          "the profile has no device assignment, so devices were placed in replica groups by their "
          "order, which a shuffled mesh would upset");
    }
    return row.by_group[GroupOf(described, device).value_or(0)];
  }

  // A collective ends everywhere at once. Its starts would take a straggler for a slow clock.
  std::int64_t EstimateSkew(const std::string& host, const Arrivals& arrivals,
                            const DevicePlace& device) {
    std::vector<double> offsets;
    for (const auto& [key, each] : arrivals)
      std::ranges::copy(RendezvousOf(key, device).EndOffsetsPs(each), std::back_inserter(offsets));
    const std::optional<std::int64_t> skew_ps =
        offsets.empty() ? std::nullopt : RoundedPs(stats::Median(offsets));
    skews_.AddRow({host, reference_host_, skew_ps, offsets.size()});
    if (std::abs(skew_ps.value_or(0)) >= kPsPerMs) {
      capture_.findings().Info(
          "clock_skew",
          fmt::format("the clock of {} is {} {} that of {}; waits are corrected for it", host,
                      FormatPs(std::abs(*skew_ps)), *skew_ps > 0 ? "ahead of" : "behind",
                      reference_host_));
    }
    return skew_ps.value_or(0);
  }

  // Nothing if no instance was seen on several devices.
  std::optional<Sum> BlameStragglers(const TransferKey& key, const TransferRow& row) {
    std::optional<Sum> wait_ps;
    std::size_t leftovers = 0;
    for (const auto& [group, rendezvous] : row.by_group) {
      for (const Rendezvous::Instance& instance : rendezvous.instances()) {
        leftovers += instance.arrivals < rendezvous.devices() ? 1 : 0;
        if (instance.arrivals < std::max<std::int64_t>(rendezvous.devices(), 2)) continue;
        matched_any_ = true;
        wait_ps = wait_ps.value_or(0) + instance.wait_ps();
        participants_[instance.last_device].caused_wait_ps += instance.wait_ps();
        participants_[instance.last_device].times_last += instance.wait_ps() > 0 ? 1 : 0;
      }
      if (rendezvous.devices() < row.described.group_size) {
        capture_.findings().Info(
            "missing_peers",
            "some members of a group are not in these files, so the straggler may be one of them");
      }
    }
    if (leftovers > 0) {
      capture_.findings().Warn(
          "unmatched_collectives",
          fmt::format("{} of {} could not be found on every device, and is left out of the waits",
                      Counted(leftovers, "instance"), std::get<1>(key)));
    }
    return wait_ps;
  }

  static std::vector<const Rows::value_type*> ByTime(const Rows& rows) {
    std::vector<const Rows::value_type*> sorted;
    for (const auto& entry : rows) sorted.push_back(&entry);
    std::ranges::stable_sort(sorted, std::greater(),
                             [](const auto* entry) { return entry->second.total_ps; });
    return sorted;
  }

  // That of the slowest group, since the next step waits for it.
  topology::BusBound BoundOf(const TransferRow& row, double bus_bytes_per_second) {
    if (!links_) return {};
    std::optional<topology::BusBound> least;
    for (const auto& [group, rendezvous] : row.by_group) {
      const auto members = row.members.find(&rendezvous);
      if (members == row.members.end()) continue;
      // A permutation's group is all that its pairs connect.
      const auto size = hlo::IsPointToPoint(row.kind) && group < row.described.groups.size()
                            ? std::ssize(row.described.groups[group])
                            : row.described.group_size;
      topology::BusBound bound = links_->Bound(members->second, size);
      if (!least || bound.bytes_per_second < least->bytes_per_second) least = std::move(bound);
    }
    if (least && !least->bytes_per_second) {
      capture_.findings().Info("unknown_bound", "a collective has no bound: " + least->reason);
    }
    if (least && bus_bytes_per_second > least->bytes_per_second.value_or(INFINITY)) {
      capture_.findings().Warn("above_bound",
                               "a collective ran faster than its links should allow; check the "
                               "topology and --bandwidth");
    }
    return least.value_or(topology::BusBound());
  }

  Table CollectivesTable() {
    Table table("collectives", {Text("name"),
                                Detail(Text("module")),
                                Text("kind"),
                                Integer("count"),
                                Bytes("payload_bytes"),
                                Integer("group_size"),
                                Ps("total_ps"),
                                Ps("exposed_ps"),
                                Ps("wait_ps"),
                                Fraction("hidden"),
                                Real("algorithm_bytes_per_second", Unit::kBytesPerSecond),
                                Real("bus_bytes_per_second", Unit::kBytesPerSecond),
                                Detail(Json("groups")),
                                Real("bound_bytes_per_second", Unit::kBytesPerSecond),
                                Fraction("bound_share"),
                                Detail(Text("bound_reason")),
                                Text("axis"),
                                Text("scope"),
                                Detail(Text("pass")),
                                Detail(Text("source"))});
    for (const auto* entry : ByTime(collectives_)) {
      const auto& [key, row] = *entry;
      const std::optional<std::int64_t> group_size = row.described.group_size;
      const hlo::Groups& groups = row.described.groups;
      const std::optional<Sum> wait_ps = BlameStragglers(key, row);
      const double per_second = Ratio(Sum{row.count} * kPsPerSecond, row.total_ps);
      const double bytes = row.all_payload_bytes / static_cast<double>(row.count);
      const double members = group_size ? static_cast<double>(*group_size) : NAN;
      const double bus = hlo::BusBytes(row.kind, bytes, members) * per_second;
      const double known_bus = row.described.ragged ? NAN : bus;
      if (row.described.ragged) {
        capture_.findings().Info("ragged_payload",
                                 "a ragged all-to-all's payload is the room for its result, so it "
                                 "and its bandwidths are only upper bounds");
      }
      const topology::BusBound bound = BoundOf(row, known_bus);
      const std::string axis = axis_names_.NameOf(row.described);
      AddToAxis(axis, row, wait_ps);
      std::vector<std::string> listed;
      listed.reserve(groups.size());
      for (const auto& group : groups)
        listed.push_back(fmt::format("[{}]", fmt::join(group, ", ")));
      table.AddRow({std::get<1>(key),
                    TextOrNull(std::get<0>(key)),
                    TextOrNull(row.kind),
                    row.count,
                    RoundedPs(bytes),
                    group_size,
                    capture_.Checked(row.total_ps),
                    capture_.Checked(row.exposed_ps),
                    wait_ps ? capture_.Checked(*wait_ps) : std::nullopt,
                    Ratio(row.total_ps - row.exposed_ps, row.total_ps),
                    hlo::AlgorithmBytes(row.kind, bytes, members) * per_second,
                    bus,
                    groups.empty() ? std::nullopt
                                   : std::optional(fmt::format("[{}]", fmt::join(listed, ", "))),
                    bound.bytes_per_second,
                    known_bus / bound.bytes_per_second.value_or(NAN),
                    TextOrNull(bound.reason),
                    TextOrNull(axis),
                    TextOrNull(row.scope),
                    TextOrNull(row.pass),
                    TextOrNull(row.source)});
    }
    return table;
  }

  void AddToAxis(const std::string& name, const TransferRow& row, std::optional<Sum> wait_ps) {
    AxisRow& axis = axes_[name];
    if (!hlo::IsPointToPoint(row.kind)) axis.group_size = row.described.group_size;
    if (!row.kind.empty()) axis.kinds.insert(row.kind);
    ++axis.collectives;
    axis.count += row.count;
    axis.payload_bytes += row.all_payload_bytes;
    axis.total_ps += row.total_ps;
    axis.exposed_ps += row.exposed_ps;
    if (wait_ps) axis.wait_ps = axis.wait_ps.value_or(0) + *wait_ps;
  }

  Table AxesTable() {
    std::vector<std::pair<std::string, AxisRow>> axes(axes_.begin(), axes_.end());
    std::ranges::stable_sort(axes, std::greater(),
                             [](const auto& axis) { return axis.second.exposed_ps; });
    Table table("axes", {Text("axis"), Integer("group_size"), Text("kinds"), Integer("collectives"),
                         Integer("count"), Bytes("payload_bytes"), Ps("total_ps"), Ps("exposed_ps"),
                         Ps("wait_ps"), Fraction("hidden")});
    for (const auto& [name, axis] : axes) {
      table.AddRow({TextOrNull(name), axis.group_size,
                    TextOrNull(fmt::format("{}", fmt::join(axis.kinds, ", "))), axis.collectives,
                    axis.count, RoundedPs(axis.payload_bytes), capture_.Checked(axis.total_ps),
                    capture_.Checked(axis.exposed_ps),
                    axis.wait_ps ? capture_.Checked(*axis.wait_ps) : std::nullopt,
                    Ratio(axis.total_ps - axis.exposed_ps, axis.total_ps)});
    }
    return table;
  }

  Table CopiesTable() {
    Table table("copies", {Text("name"), Text("module"), Integer("count"), Ps("total_ps"),
                           Ps("exposed_ps"), Fraction("hidden")});
    for (const auto* entry : ByTime(copies_)) {
      const auto& [key, row] = *entry;
      table.AddRow({std::get<1>(key), TextOrNull(std::get<0>(key)), row.count,
                    capture_.Checked(row.total_ps), capture_.Checked(row.exposed_ps),
                    Ratio(row.total_ps - row.exposed_ps, row.total_ps)});
    }
    return table;
  }

  Capture& capture_;
  Rows collectives_;
  Rows copies_;
  DeviceIds ids_;
  steps::MeshAxes axis_names_;
  std::map<std::string, AxisRow> axes_;
  std::vector<Participant> participants_;
  std::vector<topology::JobDevice> job_devices_;
  std::optional<topology::JobLinks> links_;
  bool matched_any_ = false;
  std::string reference_host_;
  Table skews_{"clock_skew",
               {Text("host"), Text("reference"), Ps("skew_ps"), Integer("instances")}};
};

}  // namespace

Report Collectives(Capture& capture, const std::optional<Wiring>& wiring) {
  CollectiveCollector collector(capture);
  capture.ForEachHost(activity::Detail::kTimeline,
                      [&](const activity::Activity& activity) { collector.Add(activity); });
  // Then all of the job's communication is on the host.
  if (collector.empty() && capture.selection().devices.choices.empty() &&
      capture.findings().Has("host_collectives")) {
    Selection selection = capture.selection();
    selection.devices.choices = {"CPU"};
    Capture on_host(capture.job(), std::move(selection));
    return Collectives(on_host, wiring);
  }
  return collector.Finish(wiring);
}

}  // namespace xplainer::analysis
