#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "activity/activity.h"
#include "diff/record.h"

namespace xplainer::diff {

// "fusion" for "fusion.12".
std::string_view WithoutNumber(std::string_view name);

// What is kept of one host, or of all hosts so far, apart from its timings.
struct Tallied {
  RunRecord record;
  ListIndex places;  // Of its units.
  TotalsCollector totals;

  std::uint32_t Number(Unit unit);

  // What a host's numbers have become in its run.
  struct Renumbering {
    std::vector<std::uint32_t> units;
    std::vector<std::uint32_t> strings;
    std::uint32_t first_device = 0;

    // The first host's stay as they are.
    bool same() const { return strings.empty(); }
    std::uint32_t UnitOf(std::uint32_t own) const { return same() ? own : units[own]; }
    void AddWorks(Timing& host, Timing& run) const;
  };
  Renumbering Add(Tallied host);
  // Takes the findings of its capture.
  RunRecord Finish(const Findings& findings);
};

// Numbers the units of one host, and tallies what they do.
class UnitTable {
 public:
  // Fills in the host's units, devices and settings.
  UnitTable(analysis::Grouping by, const activity::Activity& activity, Tallied& host);

  const std::vector<std::uint32_t>& unit_of_site() const { return unit_of_site_; }
  // Adds what one of its devices did in `ranges`, which are in order.
  void Tally(const activity::Device& device, std::span<const TimeRange> ranges, Timing& timing,
             const std::function<bool(const activity::Site&)>& counts = {});

 private:
  struct Seen {
    bool any = false;
    double executions = 0;
    double ps = 0;
  };

  std::uint32_t UnitOf(const activity::Site& site, std::string_view shape);
  Work::Names NamesOf(const activity::Site& site, std::string_view shape);

  analysis::Grouping by_;
  const activity::Activity& activity_;
  Tallied& host_;
  std::vector<Work::Names> names_of_site_;
  std::vector<std::uint32_t> unit_of_site_;
  std::vector<Seen> seen_;  // By site; empty between tallies.
};

}  // namespace xplainer::diff
