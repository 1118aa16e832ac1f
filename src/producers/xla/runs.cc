#include "producers/xla/runs.h"

#include <map>
#include <utility>

namespace xplainer::producers::xla {
namespace {

using ProgramKey = std::pair<std::string_view, std::optional<std::uint64_t>>;

std::size_t IndexIn(const hlo::Module& program, const hlo::Instruction& instruction) {
  return static_cast<std::size_t>(&instruction - program.instructions().data());
}

// By instruction; SIZE_MAX outside the entry computation.
std::vector<std::size_t> PlacesInSchedule(const hlo::Module& program) {
  std::vector<std::size_t> places(program.instructions().size(), SIZE_MAX);
  std::size_t place = 0;
  for (const hlo::Instruction* each : program.EntrySequence())
    places[IndexIn(program, *each)] = place++;
  return places;
}

// What inferring runs needs to know of a site. Its op is too large to visit for every event.
struct SiteInRun {
  static constexpr std::uint32_t kNoProgram = UINT32_MAX;

  // Sites of one program have the same number.
  std::uint32_t program = kNoProgram;
  bool seen = false;
  // It is of the op that its program schedules first, or without HLO of the one that ran first.
  bool starts_run = false;
};

// From the device's first site on.
std::vector<SiteInRun> SitesInRuns(const Activity& activity, const Device& device) {
  struct Starter {
    std::uint32_t program;
    std::size_t place_in_schedule;
    std::uint32_t op;
  };
  std::map<ProgramKey, Starter> starters;
  std::map<const hlo::Module*, std::vector<std::size_t>> schedules;
  const std::uint32_t first = device.sites.front();
  std::vector<SiteInRun> sites(device.sites.back() + 1 - first);
  auto unseen = std::ranges::count_if(
      device.sites, [&](std::uint32_t site) { return activity.sites[site].events > 0; });
  for (const Interval& interval : device.ops) {
    if (unseen == 0) break;
    SiteInRun& in_run = sites[interval.site - first];
    if (std::exchange(in_run.seen, true)) continue;
    --unseen;
    const Site& site = activity.sites[interval.site];
    const Op& op = activity.ops[site.op];
    if (!op.program_id && op.module.empty()) continue;
    std::size_t place = SIZE_MAX;
    if (op.instruction != nullptr) {
      const auto [schedule, added] = schedules.try_emplace(op.program);
      if (added) schedule->second = PlacesInSchedule(*op.program);
      place = schedule->second[IndexIn(*op.program, *op.instruction)];
    }
    const Starter own{static_cast<std::uint32_t>(starters.size()), place, site.op};
    Starter& best = starters.try_emplace({op.module, op.program_id}, own).first->second;
    if (place < best.place_in_schedule) best = {best.program, place, site.op};
    in_run.program = best.program;
  }
  std::vector<bool> starts(activity.ops.size());
  for (const auto& [program, starter] : starters) starts[starter.op] = true;
  for (const std::uint32_t site : device.sites)
    sites[site - first].starts_run = starts[activity.sites[site].op];
  return sites;
}

}  // namespace

void FindRuns(const Activity& activity, Device& device, const SameCall& same_call) {
  struct Latest {
    std::size_t run = 0;
    const Interval* op = nullptr;
    const ProgramName* program = nullptr;
  };
  if (device.ops.empty()) return;
  const std::uint32_t first_site = device.sites.front();
  const std::vector<SiteInRun> sites = SitesInRuns(activity, device);
  std::vector<Latest> latest;
  std::uint32_t running = SiteInRun::kNoProgram;
  for (const Interval& interval : device.ops) {
    const SiteInRun site = sites[interval.site - first_site];
    if (site.program == SiteInRun::kNoProgram) continue;
    if (site.program >= latest.size()) latest.resize(site.program + 1);
    Latest& before = latest[site.program];
    std::optional<bool> goes_on;
    if (before.op == nullptr) {
      goes_on = false;
    } else if (interval.shares_launch != 0) {
      goes_on = true;
    } else if (same_call) {
      goes_on = same_call(*before.op, interval);
    }
    if (!goes_on) {
      goes_on = (site.program == running || device.on_host) &&
                (!site.starts_run || interval.begins_execution == 0);
      device.runs_inferred = true;
    }
    if (!*goes_on) {
      const Op& op = activity.OpOf(interval);
      before.run = device.runs.size();
      if (before.program == nullptr) before.program = device.Keep({op.module, op.program_id});
      device.runs.push_back({interval.range(), before.program});
      if (interval.has_launch()) device.runs.back().launch_ps = interval.launch_ps();
    }
    device.runs[before.run].range.Include(interval.range());
    before.op = &interval;
    running = site.program;
  }
}

}  // namespace xplainer::producers::xla
