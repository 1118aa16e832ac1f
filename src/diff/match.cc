#include "diff/match.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <tuple>

#include "diff/units.h"

namespace xplainer::diff {
namespace {

// The traits that a round of matching overlooks.
struct Leniency {
  bool source = false;
  bool shape = false;
  bool opcode = false;
  bool module = false;
};

// From the surest to the loosest. Each round only sees the ops that earlier ones left over.
constexpr auto kRounds = std::to_array<Leniency>({
    {},
    {.source = true},  // The code moved.
    {.source = true, .module = true},
    {.shape = true},
    {.opcode = true},
    {.source = true, .shape = true},
    {.source = true, .shape = true, .module = true},
});

Unit TraitsOf(Unit unit, const Leniency& overlook) {
  // A name is kept where a shape is unknown, and the other side may know the shape.
  const bool nameless = overlook.shape && !unit.opcode.empty() && !unit.module.empty();
  unit.name = nameless ? "" : WithoutNumber(unit.name);
  if (overlook.module) unit.module = {};
  if (overlook.source) unit.source = {};
  if (overlook.opcode) unit.opcode = {};
  if (overlook.shape) unit.shape = {};
  return unit;
}

using Members = std::vector<std::size_t>;

// Units that one round cannot tell apart.
struct Alike {
  std::size_t first;
  std::uint32_t count = 0;
  BySide<std::uint32_t> on_side = {};
};

// Fills `groups`, and gives the group of each of the `open` units.
std::vector<std::uint32_t> GroupAlike(const std::vector<UnitTimes>& units, const Members& open,
                                      const Leniency& round, std::vector<Alike>& groups) {
  ListIndex places;
  places.Reserve(open.size());
  std::vector<std::uint32_t> group_of;
  group_of.reserve(open.size());
  for (const std::size_t i : open) {
    const Unit traits = TraitsOf(*units[i].unit, round);
    const std::size_t hash = traits.hash();
    std::uint32_t place = places.Find(hash, [&](std::uint32_t other) {
      return TraitsOf(*units[groups[other].first].unit, round) == traits;
    });
    if (place == ListIndex::kNone) {
      place = static_cast<std::uint32_t>(groups.size());
      places.Add(hash, place);
      groups.push_back({i});
    }
    ++groups[place].count;
    for (const std::size_t side : {kBase, kCandidate})
      groups[place].on_side[side] += units[i].ps[side] ? 1 : 0;
    group_of.push_back(place);
  }
  return group_of;
}

// Gives each unit a leader, which the units of one group share.
std::vector<std::size_t> GroupOps(const std::vector<UnitTimes>& units, Findings& findings) {
  std::vector<std::size_t> leaders(units.size());
  std::iota(leaders.begin(), leaders.end(), 0);
  Members open = leaders;
  std::erase_if(open, [&](std::size_t i) { return !units[i].unit->is_op; });
  bool by_name = false;
  for (const Leniency& round : kRounds) {
    std::vector<Alike> groups;
    const std::vector<std::uint32_t> group_of = GroupAlike(units, open, round, groups);
    for (auto next = group_of.begin(); const std::size_t i : std::exchange(open, {})) {
      const Alike& group = groups[*next++];
      const std::uint32_t on_both = std::ranges::min(group.on_side);
      if (on_both == 0) {
        open.push_back(i);
      } else if (on_both < group.count) {
        leaders[i] = group.first;
      }
      // Only shapeless ops keep their names. If all those came back, they are likely the same ops.
      by_name = by_name || (on_both == group.count && group.count > 1);
    }
  }
  if (by_name) {
    findings.Info(FindingCode::kMatchedByName,
                  "some ops have no HLO and differ only by number, so they were matched by name; "
                  "after a recompilation a name may mean another op");
  }
  return leaders;
}

// A line of the base goes to the candidate's line that holds most of the very same ops.
std::vector<std::size_t> GroupLines(const std::vector<UnitTimes>& units,
                                    const std::vector<std::size_t>& op_leaders) {
  std::map<std::size_t, Members> groups;
  for (std::size_t i = 0; i < units.size(); ++i) {
    if (units[i].ps[kCandidate]) groups[op_leaders[i]].push_back(i);
  }
  std::map<std::string_view, std::map<std::string_view, double>> votes;
  for (std::size_t i = 0; i < units.size(); ++i) {
    const Unit& unit = *units[i].unit;
    const Members& twins = groups[op_leaders[i]];
    if (!units[i].ps[kBase] || twins.size() != 1 || unit.source.empty()) continue;
    const Unit& twin = *units[twins.front()].unit;
    if (twin.source == unit.source || (twin.shape == unit.shape && !twin.source.empty())) {
      votes[unit.source][twin.source] += 1 + *units[i].ps[kBase];
    }
  }
  std::map<std::pair<std::string_view, std::string_view>, std::size_t> lines;
  std::vector<std::size_t> leaders = op_leaders;
  for (std::size_t i = 0; i < units.size(); ++i) {
    const Unit& unit = *units[i].unit;
    if (!unit.is_op) continue;
    std::string_view line = unit.source;
    if (const auto found = votes.find(line); found != votes.end() && !units[i].ps[kCandidate]) {
      line = std::ranges::max_element(found->second, {}, [](const auto& vote) {
               return vote.second;
             })->first;
    }
    leaders[i] = lines.try_emplace({unit.kind, line}, i).first->second;
  }
  return leaders;
}

}  // namespace

std::vector<std::size_t> MatchUnits(const std::vector<UnitTimes>& units, analysis::Grouping by,
                                    Findings& findings) {
  Findings unheard;
  const bool by_line = by == analysis::Grouping::kSource;
  std::vector<std::size_t> leaders = GroupOps(units, by_line ? unheard : findings);
  if (by_line) leaders = GroupLines(units, leaders);
  std::vector<std::size_t> rows(leaders.size(), SIZE_MAX);
  std::size_t count = 0;
  for (std::size_t& leader : leaders) {
    if (rows[leader] == SIZE_MAX) rows[leader] = count++;
    leader = rows[leader];
  }
  return leaders;
}

}  // namespace xplainer::diff
