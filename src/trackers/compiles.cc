#include "trackers/compiles.h"

#include <algorithm>
#include <map>
#include <string>

#include "base/text_map.h"
#include "base/units.h"
#include "kernels/signature.h"

namespace xplainer::trackers {
namespace {

void NameByNextKernel(Activity& activity, Compile& compile) {
  const Interval* next = nullptr;
  const Device* own = nullptr;
  for (const Device& device : activity.devices) {
    const Interval* op = std::find_if(
        std::ranges::lower_bound(device.ops, compile.range.end_ps, {}, &Interval::start_ps),
        device.ops.end(), [&](const Interval& each) {
          const Site& site = activity.sites[each.site];
          return site.is_kernel && site.kind == Kind::kCompute &&
                 each.launch_ps() >= compile.range.end_ps;
        });
    if (op == device.ops.end() || (next != nullptr && next->launch_ps() <= op->launch_ps()))
      continue;
    next = op;
    own = &device;
  }
  if (next == nullptr) return;
  const std::string_view kernel = activity.sites[next->site].kernel;
  compile.function = activity.strings.Keep(kernels::ReadableName(kernel));
  std::vector<bool> same(activity.sites.size());
  for (std::size_t i = 0; i < same.size(); ++i) same[i] = activity.sites[i].kernel == kernel;
  const Interval* first =
      std::ranges::find_if(own->ops, [&](const Interval& each) { return same[each.site]; });
  compile.repeated = first->launch_ps() < compile.range.start_ps;
}

}  // namespace

void Compiles::Extend(std::uint32_t place, const Span& part) {
  Compile& compile = list_[place];
  compile.range.Include(part.range);
  auto& start_ps =
      part.role == Role::kLowering ? compile.lowering_start_ps : compile.compiling_start_ps;
  if (!start_ps) start_ps = part.range.start_ps;
}

std::vector<Compile> Compiles::Join() {
  // No compiler of kernels is this quick, so it only took one from its cache folder.
  constexpr std::int64_t kLongestCacheHitPs = 10 * kPsPerMs;
  std::erase_if(list_, [&](const Compile& each) {
    return each.made != Compiled::kProgram && each.range.duration_ps() < kLongestCacheHitPs;
  });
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
      std::optional<std::int64_t>& ps = by_module[run.program->module];
      ps = std::min(ps.value_or(kMaxPs), run.range.start_ps);
    }
  }
  const auto& first_runs_ps = by_module.sorted();
  for (Compile& compile : activity.host.compiles) {
    if (compile.made == Compiled::kKernel) NameByNextKernel(activity, compile);
    for (const std::string& module :
         {std::string(compile.function), "jit_" + std::string(compile.function)}) {
      const auto first = first_runs_ps.find(module);
      if (first != first_runs_ps.end() && first->second < compile.range.start_ps)
        compile.repeated = true;
    }
  }
}

}  // namespace xplainer::trackers
