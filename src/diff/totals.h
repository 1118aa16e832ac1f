#pragma once

#include <array>
#include <map>
#include <optional>
#include <span>
#include <string>

#include "activity/activity.h"
#include "steps/host_steps.h"

// Figures that are exact in one run, and so can gate without noise.
namespace xplainer::diff {

enum TotalKind : std::uint8_t { kPeakMemory, kFlops, kCollectiveBytes, kLaunches, kCompiles };
inline constexpr std::array<std::string_view, 5> kTotalNames = {
    "peak_memory_bytes", "flops", "collective_bytes", "launches", "compiles"};

// Work that would add to a total, if the profile said how much.
struct UnknownPart {
  double executions = 0;
  // False if it spends most of its time in other ops, which have their own amounts.
  bool works_itself = false;
};

struct Total {
  std::optional<double> value;
  // Totals from different sources cannot be compared.
  std::string_view source;
  // By scope, owner or function.
  std::map<std::string, double> parts;
  // By op and shapes. What is the same on both sides cannot hide a change.
  std::map<std::pair<std::string, std::string>, UnknownPart> unknown_parts;
  // What else it lacks, of which nothing is known. Empty if nothing.
  std::string_view lacks;
};

using Totals = std::array<Total, kTotalNames.size()>;

class TotalsCollector {
 public:
  TotalsCollector() = default;
  // One host's. `counted` are the places of its counted steps.
  TotalsCollector(const activity::Activity& activity, const steps::HostSteps& host,
                  std::span<const std::size_t> counted, TimeRange time);
  void Add(TotalsCollector host);
  // FLOPs, bytes and launches are those of a counted step on one device.
  Totals Finish();

  template <class Archive>
  void serialize(Archive& archive) {
    archive(totals_, device_steps_, unknown_payload_, peak_lacks_);
  }

 private:
  struct Seen {
    double executions = 0;
    double launches = 0;
  };

  std::vector<Seen> CountSites(const activity::Activity& activity, const steps::HostSteps& host,
                               std::span<const std::size_t> counted);
  void AddSteps(const activity::Activity& activity, const steps::HostSteps& host,
                std::span<const std::size_t> counted);
  void AddPeak(const activity::Activity& activity, TimeRange time);
  void NoteUnknownFlops(const activity::Op& op, const activity::Site& site, double executions);
  void Count(TotalKind kind, std::string_view part, double amount);

  Totals totals_;
  double device_steps_ = 0;
  bool unknown_payload_ = false;
  std::string_view peak_lacks_;
};

}  // namespace xplainer::diff
