#include "analysis/programs/roofline.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <tuple>

#include "activity/costs.h"
#include "analysis/job_steps.h"
#include "base/parallel.h"
#include "base/string_pool.h"
#include "base/strings.h"
#include "base/units.h"
#include "table/columns.h"

namespace xplainer::analysis {
namespace {

using namespace column;

// Unknown is NaN in this file: it spreads through sums, and a table makes it null.
double OrUnknown(std::optional<double> value) { return value.value_or(NAN); }

// The seconds that `work` takes at `peak`. No work takes none, whatever the peak.
double SecondsAt(std::optional<double> work, std::optional<double> peak) {
  return work == 0 ? 0 : OrUnknown(work) / OrUnknown(peak);
}

struct RooflineRow {
  // Of one execution.
  double flops = NAN;
  double bytes = NAN;
  std::string_view element_type;
  std::string_view math_type;
  std::string_view cost_source;
  bool has_rate = true;
  Sum count = 0;
  Sum self_ps = 0;
  // What all its executions would take at each peak.
  double compute_seconds = 0;
  double memory_seconds = 0;
  double vector_memory_seconds = 0;
};

// Loops hold their bodies' costs, and the halves of an asynchronous op do not span its work.
bool HasOwnCost(const activity::Op& op) { return !op.control_flow; }
bool SpansItsWork(const activity::Op& op) {
  return op.kind != activity::Kind::kCommunication && !op.opcode.ends_with("-start") &&
         !op.opcode.ends_with("-done");
}

class RooflineCollector {
 public:
  RooflineCollector(Capture& capture, const GivenPeaks& given) : capture_(capture), given_(given) {}

  // Gives each site's arithmetic per execution.
  std::vector<Arithmetic> Add(const activity::Activity& activity, bool to_rows) {
    std::vector<activity::Cost> costs(activity.ops.size());
    ParallelForEach(costs.size(), [&](std::size_t i) { costs[i] = CostOf(activity.ops[i]); });
    // The rows need the room that the HLO's pages took.
    activity.recording->Release();
    std::map<std::tuple<std::uint32_t, std::string_view, std::string_view>, activity::Peaks>
        known_peaks;
    std::vector<Arithmetic> per_execution(activity.sites.size());
    for (std::size_t i = 0; i < activity.sites.size(); ++i) {
      const activity::Site& site = activity.sites[i];
      const activity::Op& op = activity.ops[site.op];
      if (site.events == 0 || !HasOwnCost(op)) continue;
      activity::Cost& cost = costs[site.op];
      // The rows and the peaks outlive this host, in whose file these texts may lie.
      cost.element_type = strings_.Keep(cost.element_type);
      cost.math_type = strings_.Keep(cost.math_type);
      const auto [entry, added] =
          known_peaks.try_emplace({site.device, cost.element_type, cost.math_type});
      if (added) entry->second = PeaksFor(activity.devices[site.device], cost);
      const activity::Peaks& peaks = entry->second;
      const auto executions = static_cast<double>(site.executions);
      const double compute_seconds = SecondsAt(cost.flops_at_peak_precision, peaks.flops);
      if (cost.flops && !op.remat && op.kind == activity::Kind::kCompute)
        per_execution[i] = {*cost.flops, compute_seconds * 1e12};
      if (!to_rows) continue;
      RooflineRow& row =
          rows_
              .try_emplace(
                  {std::string(op.name), strings_.Keep(op.module),
                   GroupOf(Grouping::kOp, op, site).program_id, strings_.Keep(op.operands_text),
                   op.stated_costs != nullptr && !op.operands_text.empty()},
                  RooflineRow{OrUnknown(cost.flops), OrUnknown(cost.bytes), cost.element_type,
                              cost.math_type, cost.source, SpansItsWork(op)})
              .first->second;
      row.count += site.executions;
      row.self_ps += site.self_ps;
      row.compute_seconds += executions * compute_seconds;
      row.memory_seconds += executions * SecondsAt(cost.main_memory_bytes, peaks.bytes);
      row.vector_memory_seconds +=
          executions * std::fmax(SecondsAt(cost.vector_read_bytes, peaks.vector_read_bytes),
                                 SecondsAt(cost.vector_write_bytes, peaks.vector_write_bytes));
      all_ps_ += site.self_ps;
      if (!cost.flops && site.kind == activity::Kind::kCompute) unknown_ps_ += site.self_ps;
    }
    return per_execution;
  }

  Report Finish(const JobSteps& job) {
    Table steps("steps", {Integer("step"), Ps("period_ps"), Real("flops", Unit::kFlops),
                          Real("flops_per_second", Unit::kFlopsPerSecond), Fraction("mfu")});
    Arithmetic counted;
    double counted_ps = 0;
    const bool any_known = std::ranges::any_of(
        rows_, [](const auto& entry) { return !std::isnan(entry.second.flops); });
    for (const JobStep& step : job.steps) {
      if (!step.counted || !any_known) continue;
      const auto period_ps = static_cast<double>(*step.period_ps);
      steps.AddRow({step.number, step.period_ps, step.arithmetic.flops,
                    step.arithmetic.flops / period_ps * 1e12,
                    step.arithmetic.ps_at_peak / period_ps});
      counted = {counted.flops + step.arithmetic.flops,
                 counted.ps_at_peak + step.arithmetic.ps_at_peak};
      counted_ps += period_ps;
    }
    Table totals("totals", {Ps("op_time_ps"), Fraction("unknown_cost_share"),
                            Real("flops_per_second", Unit::kFlopsPerSecond), Fraction("mfu")});
    totals.AddRow({capture_.Checked(all_ps_), Ratio(unknown_ps_, all_ps_),
                   counted.flops / counted_ps * 1e12, counted.ps_at_peak / counted_ps});
    if (unknown_ps_ > 0) {
      capture_.findings().Warn(
          FindingCode::kUnknownCost,
          fmt::format(
              "the FLOPs of {} of op time are unknown (opaque calls, or ops without HLO), so "
              "FLOP rates and MFU of steps are lower bounds",
              FormatFraction(Ratio(unknown_ps_, all_ps_))));
    }
    Table peaks("peaks",
                {Text("element_type"), Real("peak_flops_per_second", Unit::kFlopsPerSecond),
                 Text("flops_source"), Real("peak_bytes_per_second", Unit::kBytesPerSecond),
                 Text("bytes_source"), Text("math_type")});
    for (const auto& [key, each] : peaks_) {
      peaks.AddRow({TextOrNull(std::get<0>(key)), each.flops, TextOrNull(each.flops_source),
                    each.bytes, TextOrNull(each.bytes_source), TextOrNull(std::get<1>(key))});
    }
    for (const auto& [chip, types] : without_peak_) {
      const std::string which =
          types.empty() ? "peaks" : "peaks for " + Listed({types.begin(), types.end()});
      capture_.findings().Info(
          FindingCode::kUnknownPeaks,
          fmt::format("{}'s {} are unknown; give --peak-flops{} to see bounds and utilisation",
                      chip.empty() ? "this device" : chip, which,
                      peaks_.empty() ? " and --peak-bandwidth" : ""));
    }
    return capture_.Finish(OpsTable(), std::move(totals), std::move(peaks), std::move(steps));
  }

 private:
  activity::Peaks PeaksFor(const activity::Device& device, const activity::Cost& cost) {
    activity::Peaks peaks = PeaksOf(device, cost.math_type);
    if (given_.flops) std::tie(peaks.flops, peaks.flops_source) = std::pair(given_.flops, "flag");
    if (given_.bytes) std::tie(peaks.bytes, peaks.bytes_source) = std::pair(given_.bytes, "flag");
    const bool by_type = peaks.flops_source == "table";
    if (peaks.flops || peaks.bytes) {
      peaks_[{by_type ? cost.element_type : "", by_type ? cost.math_type : "", peaks.flops,
              peaks.bytes}] = peaks;
    }
    // An op without arithmetic has no type, and needs no peak.
    const bool needs_flops = !cost.math_type.empty() || cost.flops > 0;
    if (!peaks.flops && !device.auxiliary && (needs_flops || !peaks.bytes)) {
      std::set<std::string>& types = without_peak_[device.chip.name];
      if (PeaksOf(device, "f16").flops) types.emplace(cost.math_type);
    }
    return peaks;
  }

  Table OpsTable() {
    std::vector<const decltype(rows_)::value_type*> sorted;
    for (const auto& entry : rows_) {
      if (capture_.selection().match.Matches(std::get<0>(entry.first))) sorted.push_back(&entry);
    }
    std::ranges::stable_sort(sorted, std::greater(),
                             [](const auto* entry) { return entry->second.self_ps; });
    Table table("roofline",
                {Text("name"), Text("module"), Detail(Text("program_id")), Integer("count"),
                 Ps("self_ps"), Real("flops", Unit::kFlops), Real("bytes", Unit::kBytes),
                 Real("intensity"), Real("flops_per_second", Unit::kFlopsPerSecond),
                 Real("bytes_per_second", Unit::kBytesPerSecond), Fraction("utilization"),
                 Text("bound"), Detail(Text("element_type")), Text("cost_source"),
                 Detail(Text("math_type")), Text("shapes")});
    std::vector<std::string> too_fast;
    for (const auto* entry : sorted) {
      const auto& [name, module, program_id, shapes, has_cost] = entry->first;
      const RooflineRow& row = entry->second;
      const double seconds = row.has_rate ? static_cast<double>(row.self_ps) / 1e12 : NAN;
      const double per_second = static_cast<double>(row.count) / seconds;
      const double flops = row.flops;
      const double bytes = row.bytes;
      // The roof is the tightest limit, so it is only known if all are.
      const double roof_seconds = std::max(
          {row.compute_seconds, row.memory_seconds, std::fmax(row.vector_memory_seconds, 0)});
      const bool has_roof =
          !std::isnan(row.compute_seconds + row.memory_seconds + seconds) && roof_seconds > 0;
      const char* bound = roof_seconds == row.compute_seconds  ? "compute"
                          : roof_seconds == row.memory_seconds ? "memory"
                                                               : "vector memory";
      // A clock may boost a little past the one that a peak is rated at.
      if (has_roof && row.compute_seconds > 1.15 * seconds && seconds > 0) too_fast.push_back(name);
      table.AddRow({name, TextOrNull(module), IdText(program_id), capture_.Checked(row.count),
                    capture_.Checked(row.self_ps), flops, bytes, flops / bytes, flops * per_second,
                    bytes * per_second, has_roof ? Cell(roof_seconds / seconds) : Cell(),
                    has_roof ? Cell(bound) : Cell(), TextOrNull(row.element_type),
                    TextOrNull(row.cost_source), TextOrNull(row.math_type), TextOrNull(shapes)});
    }
    if (!too_fast.empty()) {
      capture_.findings().Warn(
          FindingCode::kAbovePeak,
          fmt::format("{} ran faster than the peak allows, so the peak or the FLOPs "
                      "are wrong, and so is the MFU; --peak-flops sets the peak",
                      Listed(too_fast)));
    }
    return table;
  }

  Capture& capture_;
  GivenPeaks given_;
  StringPool strings_;
  // By name, module and id; then by the stated shapes, and whether they give a cost.
  std::map<std::tuple<std::string, std::string_view, std::optional<std::uint64_t>, std::string_view,
                      bool>,
           RooflineRow>
      rows_;
  std::map<
      std::tuple<std::string_view, std::string_view, std::optional<double>, std::optional<double>>,
      activity::Peaks>
      peaks_;
  // By chip, the types that it has no peak for. None are listed if it has no peaks at all.
  std::map<std::string, std::set<std::string>> without_peak_;
  Sum all_ps_ = 0;
  Sum unknown_ps_ = 0;
};

}  // namespace

Report Roofline(Capture& capture, const GivenPeaks& given) {
  RooflineCollector roofline(capture, given);
  StepCollector steps(capture);
  // Steps are found among whole ops, so a time filter costs a second pass.
  const bool one_pass = capture.selection().time.unbounded();
  if (!one_pass)
    capture.ForEachHost(activity::Detail::kTotals,
                        [&](const activity::Activity& activity) { roofline.Add(activity, true); });
  capture.ForEachHost(
      activity::Detail::kTimeline,
      [&](const activity::Activity& activity) {
        steps.Add(activity, RowsBy(Grouping::kModule, activity), roofline.Add(activity, one_pass));
      },
      Clipping::kWhole);
  return roofline.Finish(steps.Finish());
}

}  // namespace xplainer::analysis
