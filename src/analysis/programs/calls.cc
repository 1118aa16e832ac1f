#include "analysis/programs/calls.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <span>
#include <tuple>

#include "analysis/ops.h"
#include "analysis/steps.h"
#include "stats/estimate.h"
#include "table/columns.h"

namespace xplainer::analysis {
namespace {

using namespace column;

// The shortest start of a scope that matches, in whole parts; empty if none does.
std::string_view MatchingScope(std::string_view scope, const Pattern& match) {
  for (std::size_t end = 0; end < scope.size();) {
    end = std::min(scope.find('/', end + 1), scope.size());
    if (match.Matches(scope.substr(0, end))) return scope.substr(0, end);
  }
  return {};
}

std::span<const activity::Interval> OpsIn(const activity::Device& device,
                                          const activity::Run& run) {
  const auto from = [&](std::int64_t ps) {
    return std::ranges::lower_bound(device.ops, ps, {}, &activity::Interval::start_ps);
  };
  // Without ids, ops were given to their program's latest run, however long the one before goes on.
  std::int64_t end_ps = run.range.end_ps;
  for (const activity::Run* next = &run + 1;
       !run.id && !run.measured && next != device.runs.end() && next->range.start_ps < end_ps;
       ++next) {
    if (next->program == run.program && next->range.start_ps > run.range.start_ps)
      end_ps = next->range.start_ps;
  }
  return {from(run.range.start_ps), from(end_ps)};
}

// A run at either end of the capture is cut if it has fewer distinct ops than any of its program
// between them.
bool IsCut(const activity::Activity& activity, const activity::Device& device,
           const activity::Run& run) {
  if (device.runs.size() < 3 || (&run != &device.runs.front() && &run != &device.runs.back()))
    return false;
  const auto distinct_ops = [&](const activity::Run& each) {
    std::vector<std::uint32_t> ops;
    for (const activity::Interval& op : OpsIn(device, each)) {
      if (activity.OpOf(op).program_id == run.program->id)
        ops.push_back(activity.sites[op.site].op);
    }
    std::ranges::sort(ops);
    return static_cast<std::size_t>(std::ranges::unique(ops).begin() - ops.begin());
  };
  const std::size_t own = distinct_ops(run);
  bool compared = false;
  for (const activity::Run& other : std::span(device.runs).subspan(1, device.runs.size() - 2)) {
    if (other.program != run.program) continue;
    if (distinct_ops(other) <= own) return false;
    compared = true;
  }
  return compared;
}

class CallCollector {
 public:
  CallCollector(const Pattern& match, TimeRange time, Findings& findings)
      : match_(match), time_(time), findings_(findings) {}

  void Add(const activity::Activity& activity) {
    const CallFinder finder(activity, match_, time_);
    for (const activity::Device& device : activity.devices) {
      if (!device.auxiliary) AddDevice(finder.On(device, findings_));
    }
  }

  std::vector<CallTimes> Finish() {
    std::vector<CallTimes> all;
    all.reserve(series_.size());
    for (auto& [key, series] : series_) all.push_back(std::move(series.times));
    std::ranges::stable_sort(all, std::greater(), [](const CallTimes& calls) {
      return std::accumulate(calls.durations_ps.begin(), calls.durations_ps.end(), 0.0);
    });
    return all;
  }

 private:
  struct Series {
    CallTimes times;
    HashMap<std::int64_t, std::size_t> place_of_call;
  };

  void AddDevice(const std::vector<DeviceCall>& calls) {
    std::map<CallKey, Series*> on_device;
    for (const DeviceCall& call : calls) {
      Series*& series = on_device[call.key];
      if (series == nullptr) series = &SeriesOf(call.key);
      std::vector<double>& durations = series->times.durations_ps;
      const auto [place, added] = series->place_of_call.try_emplace(call.number, durations.size());
      if (added) durations.push_back(0);
      durations[place->second] = std::max(durations[place->second], static_cast<double>(call.ps));
    }
    for (const auto& [key, series] : on_device) ++series->times.devices;
  }

  Series& SeriesOf(const CallKey& key) {
    const auto& [name, module, program_id] = key;
    Series& series = series_[{std::string(name), std::string(module), program_id}];
    series.times.name = name;
    series.times.module = module;
    series.times.program_id = program_id;
    return series;
  }

  const Pattern& match_;
  TimeRange time_;
  Findings& findings_;
  std::map<std::tuple<std::string, std::string, std::optional<std::uint64_t>>, Series> series_;
};

}  // namespace

CallFinder::CallFinder(const activity::Activity& activity, const Pattern& match, TimeRange time)
    : activity_(activity), match_(match), time_(time) {
  std::map<CallKey, std::uint32_t> numbers;
  key_of_op_.reserve(activity.ops.size());
  for (const activity::Op& op : activity.ops) {
    const CallKey key{match.Matches(op.module) ? op.module : MatchingScope(op.scope, match),
                      op.module, op.program_id};
    const auto [entry, added] = numbers.try_emplace(key, keys_.size());
    if (added) keys_.push_back(key);
    key_of_op_.push_back(std::get<0>(key).empty() ? kNoKey : entry->second);
  }
  key_of_site_.reserve(activity.sites.size());
  for (const activity::Site& site : activity.sites) key_of_site_.push_back(key_of_op_[site.op]);
}

std::uint32_t CallFinder::KeyOf(const activity::Interval& op, const activity::Run& run) const {
  const std::uint32_t key = key_of_site_[op.site];
  return key != kNoKey && std::get<2>(keys_[key]) == run.program->id ? key : kNoKey;
}

std::map<CallKey, std::vector<activity::Interval>> CallFinder::OpsOf(
    const activity::Device& device, const activity::Run& run) const {
  std::map<std::uint32_t, std::vector<activity::Interval>> by_number;
  for (const activity::Interval& op : OpsIn(device, run)) {
    if (const std::uint32_t key = KeyOf(op, run); key != kNoKey) by_number[key].push_back(op);
  }
  std::map<CallKey, std::vector<activity::Interval>> by_key;
  for (auto& [key, ops] : by_number) by_key[keys_[key]] = std::move(ops);
  return by_key;
}

bool CallFinder::IsPartOf(const activity::Site& site, const CallKey& key) const {
  return key_of_op_[site.op] != kNoKey && keys_[key_of_op_[site.op]] == key;
}

std::vector<DeviceCall> CallFinder::On(const activity::Device& device, Findings& findings,
                                       std::vector<DeviceCall>* cut) const {
  // The union of one key's ops in the current run.
  struct Busy {
    std::int64_t ps = 0;
    std::int64_t until_ps = -kFarthestPs;
  };
  std::vector<DeviceCall> calls;
  std::map<CallKey, std::int64_t> counts;
  const auto add = [&](const CallKey& key, const activity::Run& run, std::int64_t ps, bool whole) {
    // CPU devices share a run's id. Other devices number their runs by themselves.
    const std::int64_t number = device.on_host && run.id ? *run.id : counts[key]++;
    calls.push_back({key, &run, number, ps, whole});
  };
  for (const activity::Run& run : device.runs) {
    if (!time_.Contains(run.range)) continue;
    if (run.measured && match_.Matches(run.program->module)) {
      add({run.program->module, run.program->module, run.program->id}, run, run.range.duration_ps(),
          true);
      continue;
    }
    std::map<std::uint32_t, Busy> busy;
    for (const activity::Interval& op : OpsIn(device, run)) {
      const std::uint32_t key = KeyOf(op, run);
      if (key == kNoKey) continue;
      Busy& so_far = busy[key];
      so_far.ps += TimeRange{so_far.until_ps, kFarthestPs}.Clip(op.range()).duration_ps();
      so_far.until_ps = std::max(so_far.until_ps, op.end_ps);
    }
    for (const auto& [key, time] : busy) add(keys_[key], run, time.ps, false);
  }
  if (calls.empty()) return calls;
  for (const activity::Run* run : {calls.front().run, calls.back().run}) {
    if (!IsCut(activity_, device, *run)) continue;
    const auto is_cut = [&](const DeviceCall& call) { return call.run == run; };
    if (cut != nullptr) std::ranges::copy_if(calls, std::back_inserter(*cut), is_cut);
    std::erase_if(calls, is_cut);
    findings.Info(FindingCode::kPartialCalls, "a call that the capture cut short is not counted");
  }
  return calls;
}

std::vector<CallTimes> ReadCalls(Capture& capture, const Pattern& match,
                                 const std::function<void(const activity::Activity&)>& visit) {
  CallCollector collector(match, capture.selection().time, capture.findings());
  capture.ForEachHost(
      activity::Detail::kTimeline,
      [&](const activity::Activity& activity) {
        collector.Add(activity);
        if (visit) visit(activity);
        if (std::ranges::any_of(activity.devices, [](const activity::Device& d) {
              return d.runs_inferred && !d.runs.empty();
            })) {
          capture.findings().Info(FindingCode::kInferredCalls,
                                  "this producer does not mark calls, so one starts wherever its "
                                  "program's first op runs");
        }
      },
      Clipping::kWhole);
  return collector.Finish();
}

Report Calls(Capture& capture) {
  RegionCollector regions(capture);
  Table table("calls",
              {Text("name"), Text("module"), Text("program_id"), Integer("count"), Ps("median_ps"),
               Ps("p90_ps"), Ps("p99_ps"), Ps("min_ps"), Ps("max_ps"), Integer("devices")});
  for (CallTimes& calls : ReadCalls(capture, capture.selection().match,
                                    [&](const activity::Activity& a) { regions.Add(a); })) {
    std::ranges::sort(calls.durations_ps);
    const auto at = [&](double fraction) {
      return RoundedPs(stats::Quantile(calls.durations_ps, fraction));
    };
    table.AddRow({calls.name, TextOrNull(calls.module), IdText(calls.program_id),
                  calls.durations_ps.size(), at(0.5), at(0.9), at(0.99), at(0), at(1),
                  calls.devices});
  }
  if (table.rows() == 0) {
    capture.findings().Warn(FindingCode::kNoCalls,
                            "no compiled program or scope that ran matches; `xplainer ops --by "
                            "module` and `--by scope` list "
                            "them, and only jitted functions have calls");
  }
  return capture.Finish(std::move(table), regions.Finish());
}

}  // namespace xplainer::analysis
