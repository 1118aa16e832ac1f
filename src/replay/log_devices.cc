#include "replay/log_devices.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "base/strings.h"
#include "replay/log_summary.h"
#include "topology/compare.h"
#include "topology/listing.h"
#include "xplainer/error.h"

namespace xplainer::replay {
namespace {

topology::Topology TopologyOf(const pb::ListDevicesResponse& listing, std::string_view file,
                              const topology::LoadOptions& options, Findings& findings) {
  topology::Topology topology = topology::FromListing(listing, file, findings);
  topology::Finish(topology, file, options, findings);
  return topology;
}

// Equal for two listings of one cluster, even across a restart.
std::set<std::string> Fingerprint(const pb::ListDevicesResponse& listing) {
  std::set<std::string> devices;
  for (const auto* list : {&listing.local_device(), &listing.remote_device()}) {
    for (pb::DeviceAttributes device : *list) {
      device.clear_incarnation();
      devices.insert(device.SerializeAsString());
    }
  }
  return devices;
}

void CompareModels(const topology::Topology& recorded, const topology::Topology& live,
                   Findings& findings) {
  std::map<std::string_view, std::string_view> models;
  for (const topology::Device& device : recorded.devices) models[device.name] = device.model;
  for (const topology::Device& device : live.devices) {
    const std::string_view model = models[device.name];
    if (model.empty() || device.model.empty() || model == device.model) continue;
    findings.Warn(FindingCode::kDeviceModelDiffers,
                  fmt::format("The target has {} where the log has {}.", device.model, model));
  }
}

std::vector<topology::Difference> CompareSession(const SessionSummary& session,
                                                 const pb::ListDevicesResponse& live,
                                                 Findings& findings) {
  // What we assume about bandwidths has no bearing on a replay.
  Findings assumptions;
  try {
    const auto before = TopologyOf(*session.marked_devices, "the log", {}, assumptions);
    const auto after = TopologyOf(live, "the target", {}, assumptions);
    CompareModels(before, after, findings);
    std::vector<topology::Difference> rows = topology::Compare(before, after, assumptions);
    if (session.filters_devices) {
      std::erase_if(rows, [](const auto& row) { return row.change == "added_device"; });
    }
    return rows;
  } catch (const InputError& error) {
    findings.Warn(FindingCode::kDevicesNotCompared, error.what());
    return {};
  }
}

}  // namespace

topology::Topology TopologyOfLog(const std::shared_ptr<const Source>& log,
                                 const topology::LoadOptions& options, Findings& findings,
                                 const std::stop_token& stop) {
  const LogSummary summary = Summarize(log, stop);
  findings.Add(summary.findings.list());
  const auto first = std::ranges::find_if(summary.sessions, [](auto& s) { return !!s.devices(); });
  if (first == summary.sessions.end()) {
    throw InputError(fmt::format(
        "{}: this replay log has no recorded devices, as TensorFlow's own logs do not; record with "
        "`xplainer replay record`, or give the master as grpc://HOST:PORT",
        log->name()));
  }
  if (!first->marked_devices) {
    findings.Info(FindingCode::kNoRecordedDevices,
                  fmt::format("{}: its sessions open without devices, so these are from the "
                              "program's own call of list_devices.",
                              log->name()));
  }
  const std::set<std::string> shown = Fingerprint(*first->devices());
  if (std::ranges::any_of(summary.sessions, [&](const SessionSummary& session) {
        return session.devices() && Fingerprint(*session.devices()) != shown;
      })) {
    findings.Warn(FindingCode::kSessionsDiffer,
                  fmt::format("{}: these are the devices of session {}; `replay show` lists the "
                              "others'.",
                              log->name(), first->handle));
  }
  return TopologyOf(*first->devices(), log->name(), options, findings);
}

Table CompareDevices(const LogSummary& recorded, const pb::ListDevicesResponse& live,
                     Findings& findings) {
  std::set<std::set<std::string>> listings = {Fingerprint(live)};
  std::set<std::tuple<std::string, std::string, std::string>> reported;
  std::vector<topology::Difference> rows;
  for (const SessionSummary& session : recorded.sessions) {
    if (!session.marked_devices) {
      findings.Info(FindingCode::kNoRecordedDevices,
                    "The log has a session without its cluster's devices, as in all that "
                    "TensorFlow writes, so the target's could not be compared with them.");
    } else if (session.defines_cluster) {
      findings.Info(FindingCode::kDevicesNotCompared,
                    "A session's devices came from its own cluster_def, not from its master.");
    } else if (listings.insert(Fingerprint(*session.marked_devices)).second) {
      for (topology::Difference& row : CompareSession(session, live, findings)) {
        if (reported.emplace(row.change, row.from, row.to).second) rows.push_back(std::move(row));
      }
    }
  }
  if (!rows.empty()) {
    findings.Warn(FindingCode::kDevicesDiffer,
                  fmt::format("The target's devices and links show {} from the recorded ones, so "
                              "placement, results and speed may differ too.",
                              Counted(rows.size(), "difference")));
  }
  return topology::DifferenceTable("device_differences", rows);
}

}  // namespace xplainer::replay
