#include "producers/stated_run.h"

#include <algorithm>
#include <map>
#include <string>

#include "base/strings.h"
#include "base/units.h"
#include "import/facts.h"

namespace xplainer::producers {
namespace {

// Figures by name, as text.
class Figures : public std::map<std::string, std::string, std::less<>> {
 public:
  std::string Text(std::string_view name) const {
    const auto found = find(name);
    return found == end() ? "" : found->second;
  }

  // Over 13 days is cut, so that the sums of a few stay in range.
  static std::int64_t PsOf(std::string_view ns) {
    constexpr std::int64_t kLongestNs = INT64_MAX / kPsPerNs / 8;
    return std::clamp<std::int64_t>(ParseNumber<std::int64_t>(ns).value_or(0), 0, kLongestNs) *
           kPsPerNs;
  }

  std::int64_t Count(std::string_view name) const {
    return std::max<std::int64_t>(ParseNumber<std::int64_t>(Text(name)).value_or(0), 0);
  }
  std::int64_t Ps(const std::string& name) const { return PsOf(Text(name + "_ns")); }
  activity::Spent Spent(const std::string& name) const {
    return {Ps(name), Count(name + "_count")};
  }
  activity::Recurring Recurring(const std::string& name) const {
    return {Ps(name), Count(name + "_count"), Ps("first_" + name)};
  }
  activity::Periods Periods(const std::string& name) const {
    return {Ps(name + "_mean"), Ps(name + "_median")};
  }
};

activity::WholeRun WholeRunOf(const Figures& figures) {
  // Picoseconds cannot hold a longer one, and no part of it is better than a wrong one.
  if (figures.Ps("wall") / kPsPerNs != figures.Count("wall_ns")) return {};
  return {.wall_ps = figures.Ps("wall"),
          .ended = figures.Count("ended") != 0,
          .start_up_ps = figures.Ps("start-up"),
          .compiling = figures.Spent("compiling"),
          .steps = figures.Spent("steps"),
          .evaluation = figures.Recurring("evaluation"),
          .checkpoints = figures.Recurring("checkpoint"),
          .profiler = figures.Spent("profiler"),
          .recompiling = figures.Spent("recompiling"),
          .recompiled = figures.Text("recompiled"),
          .untraced = figures.Spent("untraced_steps"),
          .slowest_step = figures.Count("slowest_step"),
          .slowest_step_ps = figures.Ps("slowest_step"),
          .captured = figures.Periods("captured"),
          .nearby = figures.Periods("nearby"),
          .waits = {figures.Ps("waits"), figures.Ps("first_waits"), figures.Ps("untraced_waits"),
                    figures.Ps("captured_wait")}};
}

activity::Loading LoadingOf(const Figures& figures) {
  constexpr std::string_view kFunction = "loader_in:";
  activity::Loading loading{.batches = {figures.Ps("loader"), figures.Count("loader_batches")},
                            .cpu_ps = figures.Ps("loader_cpu"),
                            .cores = figures.Count("cores"),
                            .only_function = figures.Text("loader_function")};
  for (const auto& [name, ns] : figures) {
    if (name.starts_with(kFunction))
      loading.ps_by_function[name.substr(kFunction.size())] = Figures::PsOf(ns);
  }
  return loading;
}

}  // namespace

activity::StatedRun ReadStatedRun(const profile::Space& space) {
  namespace fact = imports::fact;
  activity::StatedRun run;
  Figures figures;
  for (const profile::Plane& plane : space.planes) {
    for (const profile::Stat& stat : plane.stats) {
      const std::string_view name = plane.NameOf(stat);
      if (name.starts_with(fact::kJobSetting))
        run.settings[std::string(name.substr(fact::kJobSetting.size()))] = plane.Text(stat);
      if (name.starts_with(fact::kRunFigure))
        figures[std::string(name.substr(fact::kRunFigure.size()))] = plane.Text(stat);
    }
  }
  if (figures.empty()) return run;
  run.present = true;
  run.put_off = figures.Count("put_off") != 0;
  run.threads = figures.Count("threads");
  run.loading = LoadingOf(figures);
  run.whole = WholeRunOf(figures);
  const auto steps = static_cast<double>(figures.Count("batched_steps"));
  if (steps > 0 && (figures.Count("samples") > 0 || figures.Count("tokens") > 0)) {
    run.processes = 1;
    run.intake = {static_cast<double>(figures.Count("samples")) / steps,
                  static_cast<double>(figures.Count("tokens")) / steps,
                  figures.Text("samples_basis"), figures.Text("sample_shape")};
  }
  return run;
}

}  // namespace xplainer::producers
