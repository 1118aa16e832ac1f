#include "diff/totals.h"

#include <algorithm>

#include "activity/costs.h"
#include "analysis/grouping.h"
#include "analysis/programs/memory.h"
#include "base/parallel.h"
#include "diff/units.h"
#include "kernels/names.h"
#include "steps/transfers.h"

namespace xplainer::diff {

void TotalsCollector::Count(TotalKind kind, std::string_view part, double amount) {
  Total& total = totals_.at(kind);
  total.value = total.value.value_or(0) + amount;
  if (amount != 0) total.parts[std::string(part)] += amount;
}

std::vector<TotalsCollector::Seen> TotalsCollector::CountSites(
    const activity::Activity& activity, const steps::HostSteps& host,
    std::span<const std::size_t> counted) {
  std::vector<Seen> by_site(activity.sites.size());
  for (const steps::DeviceSteps& each : host.devices) {
    const activity::Device& device = *each.device;
    // Where ops are not kernels, the host launches whole programs.
    const bool by_run = !device.runs.empty() && !device.runs_inline &&
                        !activity.sites[device.ops[0].site].is_kernel;
    for (const std::size_t step : counted) {
      const TimeRange range{each.bounds_ps[step], each.bounds_ps[step + 1]};
      ++device_steps_;
      for (const auto* op = std::ranges::lower_bound(device.ops, range.start_ps, {},
                                                     &activity::Interval::start_ps);
           op != device.ops.end() && op->start_ps < range.end_ps; ++op) {
        by_site[op->site].executions += op->begins_execution;
        if (!by_run)
          by_site[op->site].launches +=
              device.on_host ? op->begins_execution : 1 - op->shares_launch;
      }
      const auto* run =
          std::ranges::lower_bound(device.runs, range.start_ps, {},
                                   [](const activity::Run& own) { return own.range.start_ps; });
      for (; by_run && run != device.runs.end() && run->range.start_ps < range.end_ps; ++run)
        Count(kLaunches, run->program->module, 1);
    }
  }
  return by_site;
}

void TotalsCollector::NoteUnknownFlops(const activity::Op& op, const activity::Site& site,
                                       double executions) {
  if (!kernels::MayMultiply(op.name)) return;
  UnknownPart& part =
      totals_[kFlops]
          .unknown_parts[{std::string(WithoutNumber(op.name)), OperandShapesOf(op) + ShapeOf(op)}];
  part.executions += executions;
  part.works_itself = part.works_itself || !op.calls_ops || 2 * site.self_ps >= site.total_ps;
}

void TotalsCollector::AddSteps(const activity::Activity& activity, const steps::HostSteps& host,
                               std::span<const std::size_t> counted) {
  const std::vector<Seen> by_site = CountSites(activity, host, counted);
  std::vector<std::optional<double>> flops(activity.ops.size());
  ParallelForEach(flops.size(), [&](std::size_t i) {
    if (!activity.ops[i].control_flow) flops[i] = CostOf(activity.ops[i]).flops;
  });
  const bool has_flops = std::ranges::any_of(flops, [](const auto& own) { return own > 0; });
  if (!has_flops) totals_[kFlops].lacks = "the FLOPs of a whole host";
  Count(kCollectiveBytes, "", 0);
  for (std::size_t i = 0; i < by_site.size(); ++i) {
    const activity::Site& site = activity.sites[i];
    const activity::Op& op = activity.ops[site.op];
    const std::string_view name = GroupOf(analysis::Grouping::kScope, op, site).name;
    if (by_site[i].launches > 0) Count(kLaunches, name, by_site[i].launches);
    if (by_site[i].executions == 0) continue;
    if (has_flops && op.kind == activity::Kind::kCompute && !op.control_flow) {
      if (flops[site.op] > 0) Count(kFlops, name, *flops[site.op] * by_site[i].executions);
      if (!flops[site.op]) NoteUnknownFlops(op, site, by_site[i].executions);
    }
    if (site.kind != activity::Kind::kCommunication || steps::CompletesAnother(op)) continue;
    const std::optional<double> bytes = steps::DescribeCollective(op).payload_bytes;
    unknown_payload_ = unknown_payload_ || (!bytes && op.collective != "barrier");
    Count(kCollectiveBytes, name, bytes.value_or(0) * by_site[i].executions);
  }
}

void TotalsCollector::AddPeak(const activity::Activity& activity, TimeRange time) {
  const std::optional<analysis::PeakMemory> peak = analysis::PeakMemoryOf(activity, time);
  if (!peak) {
    if (std::ranges::any_of(activity.devices, &activity::Device::has_ops))
      peak_lacks_ = "the memory of a whole host";
    return;
  }
  if (peak->counts_from_capture) peak_lacks_ = "all that was allocated before the capture";

  totals_[kPeakMemory] = {static_cast<double>(peak->bytes), peak->source};
  for (const auto& [owner, bytes] : peak->by_owner)
    totals_[kPeakMemory].parts[owner] = static_cast<double>(bytes);
}

TotalsCollector::TotalsCollector(const activity::Activity& activity, const steps::HostSteps& host,
                                 std::span<const std::size_t> counted, TimeRange time) {
  if (!counted.empty() && !host.devices.empty()) AddSteps(activity, host, counted);
  AddPeak(activity, time);
  // Without the host's events, nothing would show a compile.
  if (activity.host.stretches.empty()) return;
  Total compiles{0};
  for (const activity::Compile& compile : activity.host.compiles) {
    if (!time.Overlaps(compile.range)) continue;
    ++*compiles.value;
    ++compiles.parts[std::string(compile.function)];
  }
  totals_[kCompiles] = std::move(compiles);
}

void TotalsCollector::Add(TotalsCollector host) {
  for (const TotalKind kind : {kFlops, kCollectiveBytes, kLaunches}) {
    Total& total = totals_.at(kind);
    Total& own = host.totals_.at(kind);
    if (own.value) total.value = total.value.value_or(0) + *own.value;
    if (!own.lacks.empty()) total.lacks = own.lacks;
    // This leaves in `own` the parts that were known.
    total.parts.merge(own.parts);
    total.unknown_parts.merge(own.unknown_parts);
    for (const auto& [name, amount] : own.parts) total.parts[name] += amount;
    for (const auto& [key, more] : own.unknown_parts) {
      UnknownPart& part = total.unknown_parts[key];
      part = {part.executions + more.executions, part.works_itself || more.works_itself};
    }
  }
  // Of these two, the host with the most counts.
  for (const TotalKind kind : {kPeakMemory, kCompiles}) {
    if (host.totals_.at(kind).value > totals_.at(kind).value)
      totals_.at(kind) = std::move(host.totals_.at(kind));
  }
  device_steps_ += host.device_steps_;
  unknown_payload_ = unknown_payload_ || host.unknown_payload_;
  if (!host.peak_lacks_.empty()) peak_lacks_ = host.peak_lacks_;
}

Totals TotalsCollector::Finish() {
  if (unknown_payload_) totals_[kCollectiveBytes] = {};
  for (const TotalKind kind : {kFlops, kCollectiveBytes, kLaunches}) {
    Total& total = totals_.at(kind);
    if (total.value) *total.value /= device_steps_;
    for (auto& [name, amount] : total.parts) amount /= device_steps_;
    for (auto& [key, part] : total.unknown_parts) part.executions /= device_steps_;
  }
  totals_[kPeakMemory].lacks = peak_lacks_;
  return std::move(totals_);
}

}  // namespace xplainer::diff
