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
#include "analysis/grouping.h"
#include "analysis/steps.h"
#include "base/parallel.h"
#include "base/strings.h"
#include "base/units.h"
#include "merge/meetings.h"
#include "steps/mesh_axes.h"
#include "steps/transfers.h"
#include "table/columns.h"
#include "topology/job_links.h"

namespace xplainer::analysis {
namespace {

using namespace column;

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

struct Participant {
  std::string host;
  std::string device;
  bool took_part = false;
  Sum caused_wait_ps = 0;
  std::int64_t times_last = 0;
};

TransferRows::iterator TransferRowOf(const activity::Op& op, activity::Kind kind,
                                     HostTransfers& host) {
  TransferKey key{std::string(op.module), std::string(op.name), {}, {}, {}};
  if (kind != activity::Kind::kCommunication) return host.copies.try_emplace(std::move(key)).first;
  const hlo::Collective described = steps::DescribeCollective(op);
  const bool stated = op.stated_collective != nullptr;
  // In an all-to-all, each rank may send another amount.
  if (!stated || op.collective != "all-to-all") std::get<2>(key) = described.payload_bytes;
  if (stated)
    std::tie(std::get<3>(key), std::get<4>(key)) = std::tie(described.axis, described.groups);
  const auto [row, added] = host.collectives.try_emplace(std::move(key));
  if (!added) return row;
  const activity::Scope scope =
      stated ? activity::Scope{op.scope, op.pass} : activity::ScopeOf(op.framework);
  row->second = {std::string(op.collective), described, scope.path, PassName(scope.pass),
                 op.source};
  return row;
}

// Leaves in `host` the rows that the job already had.
void AddRows(TransferRows& host, TransferRows& job) {
  job.merge(host);
  for (const auto& [key, own] : host) {
    TransferRow& row = job.at(key);
    row.count += own.count;
    row.all_payload_bytes += own.all_payload_bytes;
    row.total_ps += own.total_ps;
    row.exposed_ps += own.exposed_ps;
  }
}

// A profile numbers GPUs as its process sees them, and a topology as their machine does.
std::vector<topology::JobDevice> OnMachine(std::span<const HostTransfers::Device> own,
                                           const std::string& machine, int process) {
  // A process that lists GPUs which it did not use sees its whole machine.
  const bool sees_machine = std::ranges::any_of(
      own, [](const auto& device) { return !device.auxiliary && !device.has_ops; });
  std::vector<topology::JobDevice> devices;
  devices.reserve(own.size());
  for (const HostTransfers::Device& device : own) {
    devices.push_back({machine, static_cast<int>(activity::OrdinalOf(device.name).value_or(-1)),
                       sees_machine ? 0 : process, device.generation});
  }
  return devices;
}

class CollectiveCollector {
 public:
  CollectiveCollector(Capture& capture, const std::optional<Wiring>& wiring)
      : capture_(capture), wiring_(wiring) {
    if (!wiring) return;
    std::map<std::string, int> processes;
    for (const profile::Job::Host* host : capture.HostsInOrder())
      processes_[host->name] = {host->own_name.name, processes[host->own_name.name]++};
  }

  void Add(HostTransfers host) {
    const std::string& name = host.arrivals.place.name;
    AddRows(host.collectives, collectives_);
    AddRows(host.copies, copies_);
    std::vector<std::uint32_t> tags(host.tagged.size());
    for (std::size_t i = 0; i < tags.size(); ++i) {
      const auto row = collectives_.find(host.tagged[i]);
      if (row == collectives_.end()) continue;
      const auto [tag, added] = tags_.try_emplace(&row->second, tagged_.size());
      if (added) tagged_.push_back(&row->second);
      if (added) axis_names_.Learn(row->second.described);
      tags[i] = tag->second;
    }
    for (merge::Series& series : host.arrivals.series) {
      for (merge::Arrival& arrival : series.arrivals) arrival.tag = tags[arrival.tag];
    }
    meetings_.Add(host.arrivals);

    const std::size_t first = participants_.size();
    for (const HostTransfers::Device& device : host.devices)
      participants_.push_back({name, device.name});
    hosts_.emplace_back(name, false);
    for (const merge::Series& series : host.arrivals.series) {
      if (series.group)
        hosts_.back().second = participants_[first + series.device].took_part = true;
    }
    if (wiring_) AddMembers(host.devices, host.arrivals);
  }

  bool empty() const { return collectives_.empty(); }

  Report Finish() {
    capture_.findings().Add(meetings_.findings().list());
    Table skews = SkewsTable();
    if (wiring_) {
      topology::Topology links = wiring_->topology;
      if (TakeGeneration(links, job_devices_))
        AssumeBandwidths(links, wiring_->bandwidths, capture_.findings());
      links_.emplace(std::move(links), job_devices_, wiring_->visible_devices, capture_.findings());
    }
    if (collectives_.empty()) {
      capture_.findings().Info(
          FindingCode::kNoCollectives,
          "no collective ran; they appear when a program is sharded over several devices");
    }
    const bool matched_any = BlameStragglers();
    Table collectives = CollectivesTable();
    std::ranges::stable_sort(participants_, std::greater(), &Participant::caused_wait_ps);
    Table stragglers("stragglers",
                     {Text("host"), Text("device"), Ps("caused_wait_ps"), Integer("times_last")});
    for (const Participant& each : participants_) {
      if (matched_any && each.took_part)
        stragglers.AddRow(
            {each.host, each.device, capture_.Checked(each.caused_wait_ps), each.times_last});
    }
    return capture_.Finish(std::move(collectives), std::move(stragglers), std::move(skews),
                           CopiesTable(), AxesTable());
  }

 private:
  void AddMembers(std::span<const HostTransfers::Device> own, const merge::HostArrivals& host) {
    const auto& [machine, process] = processes_.at(host.place.name);
    const std::vector<topology::JobDevice> devices = OnMachine(own, machine, process);
    for (std::size_t i = 0; i < devices.size(); ++i) {
      if (!own[i].auxiliary) job_devices_.push_back(devices[i]);
    }
    for (const merge::Series& series : host.series) {
      std::set<std::uint32_t> tags;
      for (const merge::Arrival& arrival : series.arrivals) tags.insert(arrival.tag);
      for (const std::uint32_t tag : tags) {
        if (series.group && !own[series.device].auxiliary && !tagged_[tag]->described.unknown_peers)
          tagged_[tag]->members[*series.group].push_back(devices[series.device]);
      }
    }
  }

  Table SkewsTable() {
    Table table("clock_skew",
                {Text("host"), Text("reference"), Ps("skew_ps"), Integer("instances")});
    const std::string* first = nullptr;
    for (std::size_t i = 0; i < hosts_.size(); ++i) {
      const auto& [host, took_part] = hosts_[i];
      if (!took_part) continue;
      const auto [reference, skew] = meetings_.clocks()[i];
      if (first == nullptr) {
        first = &host;
      } else if (reference == i) {
        table.AddRow({host, *first, {}, 0});
        capture_.findings().Warn(
            FindingCode::kUnknownSkew,
            "no collective that ends on all ranks at once ties some hosts' clocks together, so "
            "waits between them hold only if the clocks agree; `summary` finds a straggler without "
            "clocks");
      } else {
        table.AddRow({host, hosts_[reference].first, skew.ps, skew.instances});
      }
      if (std::abs(skew.ps) < kPsPerMs) continue;
      capture_.findings().Info(
          FindingCode::kClockSkew,
          fmt::format("the clock of {} is {} {} that of {}; waits are corrected for it", host,
                      FormatPs(std::abs(skew.ps)), skew.ps > 0 ? "ahead of" : "behind",
                      hosts_[reference].first));
    }
    return table;
  }

  // Returns whether any instance was seen on several devices.
  bool BlameStragglers() {
    bool matched_any = false;
    for (const merge::Rendezvous& rendezvous : meetings_.all()) {
      for (const merge::Rendezvous::Instance& instance : rendezvous.instances())
        tagged_[instance.earliest_tag]->unmatched +=
            instance.arrivals < rendezvous.devices() ? 1 : 0;
      bool any_apart = false;
      for (const auto& [wait_ps, device, tag, apart] : rendezvous.Waits()) {
        any_apart = any_apart || apart;
        matched_any = true;
        tagged_[tag]->wait_ps = tagged_[tag]->wait_ps.value_or(0) + wait_ps;
        participants_[device].caused_wait_ps += wait_ps;
        participants_[device].times_last += wait_ps > 0 ? 1 : 0;
      }
      if (rendezvous.role() == merge::Role::kSome && any_apart) {
        capture_.findings().Info(
            FindingCode::kAssumedGroups,
            "the trace does not say which ranks form a collective's groups, so each is taken to "
            "have waited for the last that began before its own end");
      }
      // The other end of a send may be there, and only not name its peer.
      if (rendezvous.lacks_members() &&
          !(IsChannel(rendezvous.role()) && meetings_.findings().Has(FindingCode::kUnknownPeers))) {
        capture_.findings().Info(
            FindingCode::kMissingPeers,
            "some members of a group are not in these files, so the straggler may be one of them");
      }
    }
    return matched_any;
  }

  static std::vector<const TransferRows::value_type*> ByTime(const TransferRows& rows) {
    std::vector<const TransferRows::value_type*> sorted;
    for (const auto& entry : rows) sorted.push_back(&entry);
    std::ranges::stable_sort(sorted, std::greater(),
                             [](const auto* entry) { return entry->second.total_ps; });
    return sorted;
  }

  // That of the slowest group, since the next step waits for it.
  topology::BusBound BoundOf(const TransferRow& row, double bus_bytes_per_second) {
    if (!links_) return {};
    std::optional<topology::BusBound> least;
    for (const auto& [group, members] : row.members) {
      // A permutation's group is all that its pairs connect.
      const auto size = hlo::IsPointToPoint(row.kind) && group < row.described.groups.size()
                            ? std::ssize(row.described.groups[group])
                            : row.described.group_size;
      topology::BusBound bound = links_->Bound(members, size);
      if (!least || bound.bytes_per_second < least->bytes_per_second) least = std::move(bound);
    }
    if (least && !least->bytes_per_second) {
      capture_.findings().Info(FindingCode::kUnknownBound,
                               "a collective has no bound: " + least->reason);
    }
    if (least && bus_bytes_per_second > least->bytes_per_second.value_or(INFINITY)) {
      capture_.findings().Warn(FindingCode::kAboveBound,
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
      if (row.unmatched > 0) {
        capture_.findings().Warn(
            FindingCode::kUnmatchedCollectives,
            fmt::format("{} of {} could not be found on every device, and is left out of the waits",
                        Counted(row.unmatched, "instance"), std::get<1>(key)));
      }
      const double per_second = Ratio(Sum{row.count} * kPsPerSecond, row.total_ps);
      const double bytes = row.all_payload_bytes / static_cast<double>(row.count);
      const double members = group_size ? static_cast<double>(*group_size) : NAN;
      const double bus = hlo::BusBytes(row.kind, bytes, members) * per_second;
      const double known_bus = row.described.ragged ? NAN : bus;
      if (row.described.ragged) {
        capture_.findings().Info(FindingCode::kRaggedPayload,
                                 "a ragged all-to-all's payload is the room for its result, so it "
                                 "and its bandwidths are only upper bounds");
      }
      const topology::BusBound bound = BoundOf(row, known_bus);
      const std::string axis = axis_names_.NameOf(row.described);
      AddToAxis(axis, row);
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
                    row.wait_ps ? capture_.Checked(*row.wait_ps) : std::nullopt,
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

  void AddToAxis(const std::string& name, const TransferRow& row) {
    AxisRow& axis = axes_[name];
    if (!hlo::IsPointToPoint(row.kind)) axis.group_size = row.described.group_size;
    if (!row.kind.empty()) axis.kinds.insert(row.kind);
    ++axis.collectives;
    axis.count += row.count;
    axis.payload_bytes += row.all_payload_bytes;
    axis.total_ps += row.total_ps;
    axis.exposed_ps += row.exposed_ps;
    if (row.wait_ps) axis.wait_ps = axis.wait_ps.value_or(0) + *row.wait_ps;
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
  const std::optional<Wiring>& wiring_;
  TransferRows collectives_;
  TransferRows copies_;
  std::vector<TransferRow*> tagged_;
  std::map<const TransferRow*, std::uint32_t> tags_;
  merge::Meetings meetings_;
  // As Meetings numbers them, each with whether it took part in anything.
  std::vector<std::pair<std::string, bool>> hosts_;
  // By host, its machine and its place among the processes there.
  std::map<std::string, std::pair<std::string, int>> processes_;
  steps::MeshAxes axis_names_;
  std::map<std::string, AxisRow> axes_;
  std::vector<Participant> participants_;
  std::vector<topology::JobDevice> job_devices_;
  std::optional<topology::JobLinks> links_;
};

}  // namespace

HostTransfers TransfersQuestion::operator()(const Capture& capture,
                                            const activity::Activity& activity,
                                            TimeRange /*time*/) const {
  const Selection& selection = capture.selection();
  std::vector<std::vector<steps::Transfer>> transfers(activity.devices.size());
  ParallelFor(transfers.size(), [&](std::size_t i) {
    // The core that offloads a collective records it too, with what hides it.
    if (!activity.devices[i].auxiliary || !selection.devices.choices.empty())
      transfers[i] = steps::TransfersOn(activity, activity.devices[i]);
  });
  const steps::HostSteps steps = capture.StepsOf(activity);
  HostTransfers host;
  for (const activity::Device& device : activity.devices)
    host.devices.push_back(
        {device.name, hardware::Generation(device.chip), device.auxiliary, device.has_ops()});
  std::vector<TransferRow*> rows;  // By tag.
  merge::ArrivalList arrivals(activity, capture.PlaceOf(activity));
  HashMap<std::uint32_t, std::optional<std::uint32_t>> tags;  // By site.
  for (std::size_t i = 0; i < transfers.size(); ++i) {
    const merge::StepNumbers numbers(steps, activity.devices[i]);
    for (const steps::Transfer& transfer : std::exchange(transfers[i], {})) {
      const activity::Site& site = activity.sites[transfer.site];
      const activity::Op& op = activity.ops[site.op];
      const auto [tag, added] = tags.try_emplace(transfer.site);
      if (added && selection.match.Matches(op.name)) {
        tag.value() = host.tagged.size();
        auto& [key, row] = *TransferRowOf(op, site.kind, host);
        host.tagged.push_back(key);
        rows.push_back(&row);
      }
      if (!tag->second) continue;
      TransferRow& row = *rows[*tag->second];
      ++row.count;
      const hlo::Collective* stated = op.stated_collective;
      row.all_payload_bytes +=
          (stated != nullptr ? *stated : row.described).payload_bytes.value_or(NAN);
      row.total_ps += transfer.range.duration_ps();
      row.exposed_ps += transfer.exposed_ps;
      if (site.kind != activity::Kind::kCommunication) continue;
      arrivals.Add(transfer.site,
                   {transfer.range, numbers.At(transfer.range.start_ps, transfer.launch_ps()),
                    *tag->second});
    }
  }
  host.arrivals = arrivals.Finish();
  return host;
}

Report Collectives(Capture& capture, const std::optional<Wiring>& wiring) {
  CollectiveCollector collector(capture, wiring);
  capture.Ask(TransfersQuestion(), [&](HostTransfers host) { collector.Add(std::move(host)); });
  // Then all of the job's communication is on the host.
  if (collector.empty() && capture.selection().devices.choices.empty() &&
      capture.findings().Has(FindingCode::kHostCollectives)) {
    Selection selection = capture.selection();
    selection.devices.choices = {"CPU"};
    Capture on_host = capture.With(std::move(selection));
    return Collectives(on_host, wiring);
  }
  return collector.Finish();
}

}  // namespace xplainer::analysis
