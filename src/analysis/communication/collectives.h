#pragma once

#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "analysis/capture.h"
#include "merge/arrivals.h"
#include "topology/bandwidth.h"
#include "topology/job_links.h"
#include "topology/topology.h"

namespace xplainer::analysis {

// How the job's devices are linked.
struct Wiring {
  topology::Topology topology;
  topology::Overrides bandwidths;
  std::string visible_devices;  // The job's CUDA_VISIBLE_DEVICES, if known.
};

// A row is one module, name and payload, and any axis and groups that the profile states.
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
  // Unset if no instance was seen on several devices.
  std::optional<Sum> wait_ps;
  std::size_t unmatched = 0;
  // By group, if there is a topology to look them up in.
  std::map<std::size_t, std::vector<topology::JobDevice>> members;
};

using TransferRows = std::map<TransferKey, TransferRow>;

// One host's totals. The tag of an arrival is the place of its row's key in `tagged`.
struct HostTransfers {
  struct Device {
    std::string name;
    std::string generation;
    bool auxiliary = false;
    bool has_ops = false;
  };
  std::vector<Device> devices;
  TransferRows collectives;
  TransferRows copies;
  std::vector<TransferKey> tagged;
  merge::HostArrivals arrivals;
};

struct TransfersQuestion {
  static constexpr activity::Detail kDetail = activity::Detail::kTimeline;
  static constexpr Clipping kClipping = Clipping::kClipped;

  HostTransfers operator()(const Capture& capture, const activity::Activity& activity,
                           TimeRange time) const;
};

// Tables `collectives`, `stragglers`, `clock_skew`, `copies` and `axes`.
Report Collectives(Capture& capture, const std::optional<Wiring>& wiring = std::nullopt);

}  // namespace xplainer::analysis
