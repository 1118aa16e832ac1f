#include "merge/meetings.h"

#include <algorithm>

namespace xplainer::merge {

void Meetings::FindGroups(HostArrivals& host) {
  const std::vector<DeviceId> ids = ids_.Add(host);
  bool by_hosts = false;
  bool by_devices = false;
  for (Series& series : host.series) {
    const hlo::Collective& described = host.collectives[series.collective].described;
    series.group = GroupOf(described, ids[series.device]);
    if (!series.group || std::max(described.groups.size(), described.device_groups.size()) <= 1)
      continue;
    by_hosts = by_hosts || ids[series.device].assumed;
    by_devices = by_devices || described.device_groups.empty();
  }
  if (by_hosts) {
    findings_.Info(FindingCode::kAssumedGroups,
                   "hosts were placed in replica groups by the order of their files' names, which "
                   "must be that of their ranks");
  } else if (by_devices) {
    findings_.Info(FindingCode::kAssumedGroups,
                   "the profile has no device assignment, so devices were placed in replica groups "
                   "by their order, which a shuffled mesh would upset");
  }
}

// A host may share nothing with those before it, as a pipeline's later stage does. It is then a
// reference of its own, until another host meets both.
void Meetings::Align(const HostArrivals& host) {
  const auto own = static_cast<std::uint32_t>(clocks_.size());
  clocks_.push_back({own});
  // By reference. One of the host's devices is enough for each.
  std::map<std::uint32_t, std::pair<std::uint32_t, std::vector<SharedSeries>>> shared;
  for (const Series& series : host.series) {
    const Collective& collective = host.collectives[series.collective];
    const auto place = series.group ? places_.find({collective.key, *series.group}) : places_.end();
    if (place == places_.end()) continue;
    const Rendezvous& rendezvous = all_[place->second];
    const Clock& other = clocks_[rendezvous.host()];
    auto& [device, list] = shared[other.reference];
    if (list.empty()) device = series.device;
    if (device == series.device)
      list.push_back({series.arrivals, collective.role, &rendezvous, other.skew.ps});
  }
  std::optional<Clock> machine;
  if (!host.place.machine.empty() && !host.series.empty()) {
    const auto [first, added] = first_on_machine_.try_emplace(host.place.machine, own);
    if (!added) shared.try_emplace((machine = clocks_[first->second])->reference);
  }
  for (const auto& [reference, series] : shared) {
    const bool has_machine = machine && machine->reference == reference;
    const std::optional<Skew> skew =
        EstimateSkew(series.second, has_machine ? std::optional(machine->skew.ps) : std::nullopt,
                     host.place.wall_clock);
    if (!skew) continue;
    if (clocks_[own].reference == own) {
      clocks_[own] = {reference, *skew};
      continue;
    }
    const Clock tie = clocks_[own];
    clocks_[reference].skew.instances = skew->instances;
    for (Clock& clock : clocks_) {
      if (clock.reference != reference) continue;
      clock.reference = tie.reference;
      clock.skew.ps = ClampInstant(Sum{clock.skew.ps} + tie.skew.ps - skew->ps);
    }
  }
}

void Meetings::Add(HostArrivals& host) {
  if (host.unknown_peers && host.place.hosts > 1) {
    findings_.Info(FindingCode::kUnknownPeers,
                   "some sends and receives do not name their peer, so their waits are left out, "
                   "and the straggler may be another");
  }
  FindGroups(host);
  Align(host);
  for (Series& series : host.series) {
    if (!series.group) continue;
    const Collective& collective = host.collectives[series.collective];
    const auto [place, added] = places_.try_emplace({collective.key, *series.group}, all_.size());
    if (added) all_.emplace_back(collective, static_cast<std::uint32_t>(clocks_.size() - 1));
    Rendezvous& rendezvous = all_[place->second];
    rendezvous.Add(devices_ + series.device, series.arrivals,
                   ClampInstant(Sum{clocks_.back().skew.ps} - clocks_[rendezvous.host()].skew.ps),
                   next_instance_);
  }
  devices_ += static_cast<std::uint32_t>(host.devices.size());
}

}  // namespace xplainer::merge
