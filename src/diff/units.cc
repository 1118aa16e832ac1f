#include "diff/units.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/parallel.h"
#include "job/folders.h"

namespace xplainer::diff {
namespace {

using analysis::Grouping;

// XLA names a kernel that it generates after the op: fusion_12 for fusion.12.
bool IsGenerated(const activity::Op& op, const activity::Site& site) {
  const auto plain = [](char c) { return c == '.' || c == '-' ? '_' : c; };
  return !site.is_kernel ||
         (!op.module.empty() &&
          std::ranges::equal(site.kernel.substr(0, op.name.size()), op.name, {}, plain, plain));
}

std::string_view KernelOf(const activity::Op& op, const activity::Site& site) {
  if (!IsGenerated(op, site)) return site.kernel;
  const bool custom = op.instruction != nullptr && op.opcode == "custom-call";
  return custom ? op.instruction->custom_call_target() : op.opcode;
}

// Adds a host's hardware, versions and tracer settings.
void NoteSettings(const activity::Activity& activity, RunRecord& record) {
  record.hosts.push_back(activity.host_name);
  for (const activity::Device& device : activity.devices) {
    if (!device.has_ops() || device.auxiliary) continue;
    ++record.devices;
    std::string model = device.chip.name;
    if (model.empty()) {
      const std::size_t colon = device.name.find(':') + 1;
      model = device.name.substr(colon, device.name.find(':', colon) - colon);
    }
    record.settings["hardware"].insert(model);
  }
  for (auto& [name, values] : activity.recording->ReadSettings(record.findings))
    record.settings[name].merge(values);
  for (const auto& [name, value] : activity.run.settings) record.settings[name].insert(value);
  record.intake = activity.run.intake;
  if (std::ranges::any_of(activity.programs.all(),
                          [](const auto& program) { return !program.hlo_proto.empty(); })) {
    record.settings["embedded_hlo"].insert("yes");
  }
}

}  // namespace

std::string_view WithoutNumber(std::string_view name) {
  const std::size_t last = name.find_last_not_of("0123456789");
  const bool numbered = last != std::string_view::npos &&
                        (name[last] == '.' || (name[last] == '_' && name.starts_with("triton_")));
  return numbered ? name.substr(0, last) : name;
}

std::uint32_t Tallied::Number(Unit unit) {
  std::vector<Unit>& units = record.units;
  const std::size_t hash = unit.hash();
  const std::uint32_t known =
      places.Find(hash, [&](std::uint32_t place) { return units[place] == unit; });
  if (known != ListIndex::kNone) return known;
  for (const auto text : {&Unit::kind, &Unit::name, &Unit::module, &Unit::scope, &Unit::source,
                          &Unit::opcode, &Unit::shape})
    unit.*text = record.strings.Keep(unit.*text);
  places.Add(hash, units.size());
  units.push_back(unit);
  return static_cast<std::uint32_t>(units.size() - 1);
}

Tallied::Renumbering Tallied::Add(Tallied host) {
  if (record.hosts.empty()) {
    *this = std::move(host);
    return {};
  }
  RunRecord& own = host.record;
  Renumbering numbers{.first_device = static_cast<std::uint32_t>(record.device_keys.size())};
  for (std::size_t i = 0; i < own.strings.size(); ++i)
    numbers.strings.push_back(record.strings.Number(own.strings[i]));
  for (const Unit& unit : own.units) numbers.units.push_back(Number(unit));
  for (DeviceKey& device : own.device_keys)
    record.device_keys.emplace_back(record.hosts.size(), std::move(device.second));
  record.hosts.push_back(std::move(own.hosts.front()));
  record.devices += own.devices;
  for (auto& [name, values] : own.settings) record.settings[name].merge(values);
  record.findings.Add(own.findings.list());
  totals.Add(std::move(host.totals));
  return numbers;
}

void Tallied::Renumbering::AddWorks(Timing& host, Timing& run) const {
  run.device_periods += host.device_periods;
  if (same()) {
    run.works = std::move(host.works);
    return;
  }
  for (const auto& [unit, device, names, ps, executions] : host.works) {
    run.works.push_back(
        {units[unit],
         first_device + device,
         {strings[names.op], strings[names.shape], strings[names.operands], strings[names.kernel]},
         ps,
         executions});
  }
}

RunRecord Tallied::Finish(const Findings& findings) {
  record.totals = totals.Finish();
  record.settings["devices"].insert(std::to_string(record.devices));
  for (Finding finding : findings.list()) {
    // A run whose ranks are in doubt is no measure of the job.
    if (HasCode(finding, FindingCode::kStaleRanks) || HasCode(finding, FindingCode::kDoubtfulRanks))
      finding.severity = Severity::kError;
    record.findings.Add(std::move(finding));
  }
  return std::move(record);
}

std::uint32_t UnitTable::UnitOf(const activity::Site& site, std::string_view shape) {
  const activity::Op& op = activity_.ops[site.op];
  const std::string_view kind = KindName(site.kind);
  if (by_ == Grouping::kOp || by_ == Grouping::kSource ||
      (by_ == Grouping::kKernel && IsGenerated(op, site))) {
    return host_.Number({kind, shape.empty() ? op.name : "", op.module, op.scope, op.source,
                         op.opcode, shape, op.pass, /*is_op=*/true});
  }
  std::string_view name = GroupOf(by_, op, site).name;
  // Inductor numbers its kernels afresh in each compilation.
  if (name.ends_with(op.name) && op.name.starts_with("triton_"))
    name.remove_suffix(op.name.size() - WithoutNumber(op.name).size());
  return host_.Number({kind, name});
}

Work::Names UnitTable::NamesOf(const activity::Site& site, std::string_view shape) {
  const activity::Op& op = activity_.ops[site.op];
  const auto number = [&](std::string_view text) {
    return text.empty() ? 0 : host_.record.strings.Number(text);
  };
  const bool by_op = by_ == Grouping::kOp || by_ == Grouping::kKernel;
  return {by_op ? number(GroupOf(by_, op, site).name) : 0, number(shape), number(op.operands_text),
          number(KernelOf(op, site))};
}

UnitTable::UnitTable(Grouping by, const activity::Activity& activity, Tallied& host)
    : by_(by), activity_(activity), host_(host) {
  RunRecord& record = host.record;
  record.strings.Number("");
  NoteSettings(activity, record);
  for (const activity::Device& device : activity.devices)
    record.device_keys.emplace_back(0, device.name);
  std::vector<std::string> shapes(activity.ops.size());
  ParallelForEach(shapes.size(), [&](std::size_t i) { shapes[i] = ShapeOf(activity.ops[i]); });
  record.units.reserve(activity.ops.size() + activity.host.states.size());
  unit_of_site_.resize(activity.sites.size());
  names_of_site_.resize(activity.sites.size());
  // An op's sites on other devices are mostly like its latest.
  std::vector<std::size_t> latest(activity.ops.size(), SIZE_MAX);
  for (std::size_t i = 0; i < activity.sites.size(); ++i) {
    const activity::Site& site = activity.sites[i];
    const std::size_t other = std::exchange(latest[site.op], i);
    const bool same = other != SIZE_MAX && activity.sites[other].kernel == site.kernel &&
                      activity.sites[other].kind == site.kind;
    unit_of_site_[i] = same ? unit_of_site_[other] : UnitOf(site, shapes[site.op]);
    names_of_site_[i] = same ? names_of_site_[other] : NamesOf(site, shapes[site.op]);
  }
}

void UnitTable::Tally(const activity::Device& device, std::span<const TimeRange> ranges,
                      Timing& timing, const std::function<bool(const activity::Site&)>& counts) {
  timing.device_periods += ranges.size();
  if (timing.works.empty() && !counts) timing.works.reserve(activity_.sites.size());
  seen_.resize(activity_.sites.size());
  std::vector<std::uint32_t> sites;
  const std::span<const activity::Interval> ops = device.ops;
  auto next = ops.begin();
  for (const TimeRange& range : ranges) {
    next = std::ranges::lower_bound(next, ops.end(), range.start_ps, {},
                                    &activity::Interval::start_ps);
    for (; next != ops.end() && next->start_ps < range.end_ps; ++next) {
      Seen& seen = seen_[next->site];
      if (!std::exchange(seen.any, true)) sites.push_back(next->site);
      seen.executions += next->begins_execution;
      seen.ps += static_cast<double>(next->end_ps - next->start_ps);
    }
  }
  std::ranges::sort(sites);
  for (const std::uint32_t i : sites) {
    const Seen seen = std::exchange(seen_[i], {});
    const activity::Site& site = activity_.sites[i];
    if (counts && !counts(site)) continue;
    const activity::Op& op = activity_.ops[site.op];
    const double own_share =
        site.total_ps > 0 && !op.calls_ops ? Ratio(site.self_ps, site.total_ps) : 1;
    const double ps = seen.ps * own_share / static_cast<double>(ranges.size());
    timing.works.push_back({unit_of_site_[i], site.device, names_of_site_[i], ps, seen.executions});
  }
}

}  // namespace xplainer::diff
