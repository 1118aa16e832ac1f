#include "analysis/stated_run.h"

#include <algorithm>

#include "advice/whole_run.h"
#include "base/units.h"
#include "table/columns.h"

namespace xplainer::analysis {

Table WholeRunTable(const activity::WholeRun& run, double counted_step_ps) {
  using namespace column;
  Table table("whole_run", {Text("phase"), Integer("count"), Ps("total_ps"), Fraction("share"),
                            Boolean("typical"), Text("note")});
  if (run.wall_ps == 0) return table;
  std::int64_t rest_ps = run.wall_ps;
  const auto add = [&](std::string_view phase, Cell count, std::int64_t ps, Cell typical = {},
                       std::string_view note = {}) {
    ps = std::min(ps, rest_ps);
    rest_ps -= ps;
    table.AddRow({phase, count, ps, Ratio(ps, run.wall_ps), typical, TextOrNull(note)});
  };
  const advice::Typicality typicality = advice::TypicalityOf(run, counted_step_ps);
  add("start-up", 1, run.start_up_ps);
  add("compiling", run.compiling.count, run.compiling.ps);
  add("steps", run.steps.count, run.steps.ps, typicality.typical, typicality.reason);
  add("evaluation", run.evaluation.count, run.evaluation.ps);
  add("checkpoints", run.checkpoints.count, run.checkpoints.ps);
  add("profiler", run.profiler.count, run.profiler.ps);
  add("rest", {}, rest_ps, {}, run.ended ? "" : "the run is known only up to its capture");
  return table;
}

Table SettingsTable(const activity::JobSettings& settings) {
  Table table("settings", {column::Text("setting"), column::Text("value")});
  for (const auto& [name, value] : settings) table.AddRow({name, value});
  return table;
}

}  // namespace xplainer::analysis
