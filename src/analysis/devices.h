#pragma once

#include <array>

#include "analysis/capture.h"

namespace xplainer::analysis {

// A device's window, split into compute, exposed communication and copies, and idle time.
struct DeviceTimes {
  std::string name;
  // Unset if it has no ops there.
  std::optional<TimeRange> window;
  std::array<std::int64_t, 3> busy_ps{};  // By activity::Kind.
  std::int64_t idle_ps = 0;
  std::int64_t lost_ps = 0;
  bool lost_any = false;
};

// Those that match. `activity` must have its whole timeline, and `time` is its chosen one.
std::vector<DeviceTimes> MeasureDevices(const activity::Activity& activity,
                                        const Selection& selection, TimeRange time);

class DeviceCollector {
 public:
  DeviceCollector();

  void Add(std::string_view host, std::span<const DeviceTimes> devices);
  Table Finish() { return std::move(table_); }

 private:
  Table table_;
};

// Table `devices`.
Report Devices(Capture& capture);

}  // namespace xplainer::analysis
