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

// Numbers the units of one run, and tallies what they do.
class UnitTable {
 public:
  // Fills the record's units, strings and device keys.
  UnitTable(analysis::Grouping by, RunRecord& record);

  std::uint32_t Number(Unit unit);

  // Gives the unit of each site. The activity must last until the next host's turn.
  const std::vector<std::uint32_t>& StartHost(const activity::Activity& activity);

  // Adds what a device of this host did in `ranges`, which are in order.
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
  RunRecord& record_;
  ListIndex places_;  // Of its units.
  const activity::Activity* activity_ = nullptr;
  std::size_t hosts_ = 0;
  std::size_t first_device_ = 0;  // Of this host, among its device keys.
  std::vector<Work::Names> names_of_site_;
  std::vector<std::uint32_t> unit_of_site_;
  std::vector<Seen> seen_;  // By site; empty between tallies.
};

// Adds a host's hardware, versions and tracer settings.
void NoteSettings(const activity::Activity& activity, RunRecord& record);

// Adds those of its capture. A run whose ranks are in doubt is no measure of the job.
void NoteFindings(const Findings& findings, RunRecord& record);

}  // namespace xplainer::diff
