#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "analysis/capture.h"

namespace xplainer::analysis {

// A name that matched, and the module and id of the program that it is or lies in.
using CallKey = std::tuple<std::string_view, std::string_view, std::optional<std::uint64_t>>;

// One call on one device.
struct DeviceCall {
  CallKey key;
  const activity::Run* run = nullptr;
  std::int64_t number = 0;  // The same on every device that takes part in it.
  std::int64_t ps = 0;
  // The device timed the whole run. Otherwise `ps` is the union of the key's ops in it.
  bool whole_run = false;
};

// The rule of what a call is, on one host.
class CallFinder {
 public:
  CallFinder(const activity::Activity& activity, const Pattern& match, TimeRange time);

  // In order of run, without those that the capture cut short. They are added to `cut`.
  std::vector<DeviceCall> On(const activity::Device& device, Findings& findings,
                             std::vector<DeviceCall>* cut = nullptr) const;
  // The ops that make up each call in the run.
  std::map<CallKey, std::vector<activity::Interval>> OpsOf(const activity::Device& device,
                                                           const activity::Run& run) const;

  bool IsPartOf(const activity::Site& site, const CallKey& key) const;

 private:
  static constexpr std::uint32_t kNoKey = UINT32_MAX;

  std::uint32_t KeyOf(const activity::Interval& op, const activity::Run& run) const;

  const activity::Activity& activity_;
  const Pattern& match_;
  TimeRange time_;
  std::vector<CallKey> keys_;
  std::vector<std::uint32_t> key_of_op_;
  std::vector<std::uint32_t> key_of_site_;
};

// The calls of one compiled program, or of one scope in it.
struct CallTimes {
  std::string name;
  std::string module;
  std::optional<std::uint64_t> program_id;
  // In order. A call that spans devices takes as long as its slowest.
  std::vector<double> durations_ps;
  std::int64_t devices = 0;
};

// Those of the programs whose name matches, and in the other programs those
// of the scopes that match; by descending total time. `visit` also sees each host.
std::vector<CallTimes> ReadCalls(
    Capture& capture, const Pattern& match,
    const std::function<void(const activity::Activity&)>& visit = nullptr);

// Tables `calls` and `regions`.
Report Calls(Capture& capture);

}  // namespace xplainer::analysis
