#include "producers/xla/device_lines.h"

#include <algorithm>

#include "base/strings.h"
#include "producers/reading/name_patterns.h"
#include "producers/reading/stats.h"

namespace xplainer::producers::xla {
namespace {

bool IsDerived(const profile::Line& line) {
  // XProf numbers the lines that it derives from here, and writes the id signed or not.
  constexpr std::int64_t kFirstDerivedId = 0xdeadbeef;
  constexpr std::int64_t kDerivedIds = 1024;
  for (const std::int64_t first : {kFirstDerivedId, kFirstDerivedId - (std::int64_t{1} << 32)}) {
    if (line.id >= first && line.id < first + kDerivedIds) return true;
  }
  return MatchesAny(
      line.label(),
      "TensorFlow Ops|TensorFlow Name Scope|Framework Ops|Framework Name Scope|Source|"
      "Source code|Launch Stats|_counters_|Overlay");
}

}  // namespace

std::optional<Role> RoleByName(const profile::Line& line) {
  const std::string& name = line.label();
  if (name == "XLA Ops" || name == "Sparse Core Ops") return Role::kOp;
  if (name == "XLA Modules" || name == "Sparse Core Modules") return Role::kProgramRun;
  if (name == "Steps" || name == "Sparse Core Steps") return Role::kDeviceStep;
  if (name == "Async XLA Ops") return Role::kAsyncOp;
  if (name == "XLA TraceMe") return Role::kOpPart;
  return IsDerived(line) ? std::optional(Role::kOther) : std::nullopt;
}

Marker StepMarkerOf(const profile::Plane& plane, const profile::Event& event,
                    const profile::PickedStats& stats) {
  const std::string_view name = plane.event_types[event.type].name;
  const auto number = stats.Integer(stat::kStepNum, plane);
  return {event.range(), "Steps", number ? number : ParseNumber<std::int64_t>(LastWord(name)),
          MarkerSource::kDeviceLine};
}

void DescribeDevice(const profile::Plane& plane, Device& device) {
  const auto positive = [&](std::string_view stat, double scale = 1) {
    const std::optional<double> value = plane.Real(plane.Find(stat));
    return value > 0 ? std::optional(*value * scale) : std::nullopt;
  };
  const auto number = [&](std::string_view stat) { return positive(stat).value_or(0); };
  std::string_view name = plane.View(plane.Find("gpu_device_name"));
  if (name.empty()) name = plane.View(plane.Find("device_type_string"));
  if (name.empty()) name = plane.View(plane.Find(imports::fact::kBoard));
  const double version = 10 * number("compute_cap_major") + number("compute_cap_minor");
  device.chip = {.name = std::string(name),
                 .vendor = std::string(plane.View(plane.Find("device_vendor"))),
                 .version = static_cast<int>(std::min(version, 1e4)),
                 .cores = number("core_count"),
                 .clock_hz = 1e3 * number("clock_rate"),
                 .memory_bytes_per_second = number("memory_bandwidth"),
                 .memory_bytes = number("memory_size")};
  device.stated_peaks = {positive("peak_teraflops_per_second", 1e12),
                         positive("peak_hbm_bw_gigabytes_per_second", 1e9),
                         positive("peak_vmem_rd_bw_gigabytes_per_second", 1e9),
                         positive("peak_vmem_wr_bw_gigabytes_per_second", 1e9)};
}

}  // namespace xplainer::producers::xla
