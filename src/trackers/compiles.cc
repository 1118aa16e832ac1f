#include "trackers/compiles.h"

#include <algorithm>
#include <map>
#include <string>

#include "base/text_map.h"

namespace xplainer::trackers {

void Compiles::Extend(std::uint32_t place, const Span& part) {
  Compile& compile = list_[place];
  compile.range.Include(part.range);
  auto& start_ps =
      part.role == Role::kLowering ? compile.lowering_start_ps : compile.compiling_start_ps;
  if (!start_ps) start_ps = part.range.start_ps;
}

std::vector<Compile> Compiles::Join() {
  SortByRangeStart(list_);
  std::vector<Compile> joined;
  for (const Compile& compile : list_) {
    if (joined.empty() || compile.range.start_ps >= joined.back().range.end_ps)
      joined.push_back(compile);
    joined.back().range.Include(compile.range);
    if (joined.back().function.empty()) joined.back().function = compile.function;
  }
  for (const Compile& named : names_) {
    const auto around = std::ranges::lower_bound(joined, named.range.end_ps, {},
                                                 [](const Compile& c) { return c.range.end_ps; });
    if (around != joined.end() && around->function.empty() && around->range.Contains(named.range))
      around->function = named.function;
  }
  std::map<std::string_view, std::int64_t> known_since_ps;
  const auto know = [&](std::string_view function, std::int64_t ps) {
    std::int64_t& since_ps = known_since_ps.try_emplace(function, ps).first->second;
    return since_ps = std::min(since_ps, ps);
  };
  for (const auto& [address, call] : first_calls_) know(call.first, call.second);
  for (Compile& compile : joined) {
    if (!compile.function.empty() &&
        know(compile.function, compile.range.end_ps) <= compile.range.start_ps)
      compile.repeated = true;
  }
  return joined;
}

void MarkRecompilesByRuns(Activity& activity) {
  if (activity.host.compiles.empty()) return;
  TextMap<std::optional<std::int64_t>> by_module;
  for (const Device& device : activity.devices) {
    for (const Run& run : device.runs) {
      std::optional<std::int64_t>& ps = by_module[run.program.module];
      ps = std::min(ps.value_or(kMaxPs), run.range.start_ps);
    }
  }
  const auto& first_runs_ps = by_module.sorted();
  for (Compile& compile : activity.host.compiles) {
    for (const std::string& module :
         {std::string(compile.function), "jit_" + std::string(compile.function)}) {
      const auto first = first_runs_ps.find(module);
      if (first != first_runs_ps.end() && first->second < compile.range.start_ps)
        compile.repeated = true;
    }
  }
}

}  // namespace xplainer::trackers
