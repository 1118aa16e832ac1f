#include "analysis/programs/compiles.h"

#include <fmt/format.h>

#include <map>

#include "analysis/job_steps.h"
#include "base/strings.h"
#include "base/units.h"
#include "steps/compiles.h"
#include "table/columns.h"

namespace xplainer::analysis {

namespace {

void ReportUncaptured(const activity::Activity& activity, Findings& findings) {
  const activity::WholeRun& run = activity.run.whole;
  if (run.compiling.count <= std::ssize(activity.host.compiles)) return;
  const std::string again =
      run.recompiling.ps == 0
          ? ""
          : fmt::format("; {} of that was compiling again after the warm-up, mostly {}",
                        FormatPs(run.recompiling.ps), run.recompiled);
  findings.Info(FindingCode::kUncapturedCompiles,
                fmt::format("{}: the whole run had {}, which took {}{}", activity.host_name,
                            Counted(static_cast<std::size_t>(run.compiling.count), "compile"),
                            FormatPs(run.compiling.ps), again));
}

}  // namespace

Report Compiles(Capture& capture) {
  using namespace column;
  Table table("compiles",
              {Text("name"), Integer("step"), Ps("start_ps"), Ps("total_ps"), Ps("tracing_ps"),
               Ps("lowering_ps"), Ps("compiling_ps"), Boolean("recompile"), Detail(Text("reason")),
               Detail(Text("shapes")), Detail(Text("host"))});
  StepCollector collector(capture);
  const auto add_host = [&](const activity::Activity& activity) {
    ReportUncaptured(activity, capture.findings());
    if (activity.host.compiles.empty()) return;
    std::map<std::int64_t, std::int64_t> step_by_start;
    for (const steps::Step& step : collector.Add(activity).steps) {
      for (const activity::Compile& compile : step.compiles)
        step_by_start[compile.range.start_ps] = step.number;
    }
    const std::vector<steps::CompiledFor> explained = steps::ExplainCompiles(activity);
    for (std::size_t i = 0; i < explained.size(); ++i) {
      const auto& [range, function, lowering_ps, compiling_ps, repeated, made] =
          activity.host.compiles[i];
      if (!capture.selection().time.Overlaps(range) || !capture.selection().match.Matches(function))
        continue;
      const auto between = [](std::optional<std::int64_t> from, std::optional<std::int64_t> to) {
        return from && to ? Cell(*to - *from) : Cell();
      };
      const auto step = step_by_start.find(range.start_ps);
      table.AddRow({TextOrNull(function), step == step_by_start.end() ? Cell() : Cell(step->second),
                    range.start_ps, range.duration_ps(), between(range.start_ps, lowering_ps),
                    between(lowering_ps, compiling_ps), between(compiling_ps, range.end_ps),
                    repeated, TextOrNull(explained[i].reason), TextOrNull(explained[i].shapes),
                    activity.host_name});
    }
  };
  capture.ForEachHost(activity::Detail::kTimeline, add_host, Clipping::kWhole);
  return capture.Finish(std::move(table));
}

}  // namespace xplainer::analysis
