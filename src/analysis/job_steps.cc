#include "analysis/job_steps.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "analysis/counted_steps.h"
#include "base/parallel.h"
#include "base/strings.h"
#include "base/units.h"
#include "stats/estimate.h"
#include "steps/idle_causes.h"
#include "xplainer/error.h"

namespace xplainer::analysis {
namespace {

void AddArithmetic(const steps::DeviceSteps& device, std::span<const Arithmetic> per_execution,
                   std::span<const std::size_t> places, JobSteps& job) {
  std::size_t step = 0;
  for (const activity::Interval& op : device.device->ops) {
    while (step < places.size() && op.start_ps >= device.bounds_ps[step + 1]) ++step;
    if (step == places.size() || op.start_ps < device.bounds_ps[step] || op.begins_execution == 0)
      continue;
    Arithmetic& sum = job.steps[places[step]].arithmetic;
    sum.flops += per_execution[op.site].flops;
    sum.ps_at_peak += per_execution[op.site].ps_at_peak;
  }
}

// Its place among `rows`, to which it is added if it is new.
std::uint32_t PlaceOf(BudgetRow row, std::vector<BudgetRow>& rows, ListIndex& places) {
  const std::size_t hash = Hash()(std::tuple(std::string_view(row.name), row.program_id.value_or(0),
                                             row.topic, static_cast<int>(row.cause)));
  const std::uint32_t known =
      places.Find(hash, [&](std::uint32_t place) { return rows[place] == row; });
  if (known != ListIndex::kNone) return known;
  places.Add(hash, rows.size());
  rows.push_back(std::move(row));
  return static_cast<std::uint32_t>(rows.size() - 1);
}

// Hosts compile side by side, so the slowest counts.
void AddCompiles(const steps::Step& own, bool in_chosen_time, JobStep& step) {
  if (own.compiles.empty()) return;
  std::map<std::string_view, std::int64_t> recompiles_ps;
  for (const activity::Compile& compile : own.compiles) {
    step.first_compile = step.first_compile || !compile.repeated;
    if (compile.repeated && in_chosen_time)
      recompiles_ps[compile.function] += compile.range.duration_ps();
  }
  for (const auto& [function, ps] : recompiles_ps) {
    std::int64_t& most_ps = step.recompiles_ps[std::string(function)];
    most_ps = std::max(most_ps, ps);
  }
}

struct KeptSteps {
  std::shared_ptr<const JobSteps> job;
  std::vector<Finding> findings;
};

// Each row's mean over the counted steps, or those of one kind. `summed` says that the parts are
// still sums over devices.
std::vector<double> MeansPs(const JobSteps& job, std::optional<std::string_view> kind,
                            bool summed) {
  std::vector<double> budget(job.rows.size());
  double count = 0;
  for (const JobStep& step : job.steps) {
    if (!step.counted || step.devices == 0 || (kind && step.kind != kind)) continue;
    ++count;
    const double devices = summed ? static_cast<double>(step.devices) : 1;
    for (const Part& part : job.parts[step.parts]) budget[part.row] += part.ps / devices;
  }
  for (double& ps : budget) ps /= std::max(count, 1.0);
  return budget;
}

}  // namespace

std::vector<double> JobSteps::CountedPeriodsPs() const {
  std::vector<double> periods;
  for (const JobStep& step : steps) {
    if (step.counted) periods.push_back(static_cast<double>(*step.period_ps));
  }
  return periods;
}

std::vector<double> JobSteps::BudgetPs(std::optional<std::string_view> kind) const {
  return MeansPs(*this, kind, /*summed=*/false);
}

void StepCollector::JoinTopics() {
  std::vector<BudgetRow>& rows = job_.rows;
  if (std::ranges::all_of(rows, [](const BudgetRow& row) { return row.topic == 0; })) return;
  places_ = {};
  std::vector<std::uint32_t> joined;
  for (BudgetRow& row : std::exchange(rows, {})) {
    row.topic = 0;
    joined.push_back(Number(std::move(row)));
  }
  if (rows.size() == joined.size()) return;
  steps::RowSums sums(rows.size());
  Parts parts;
  for (JobStep& step : job_.steps) {
    for (const Part& part : job_.parts[step.parts]) sums.Add(joined[part.row], part.ps);
    parts.clear();
    sums.MoveInOrder(parts);
    step.parts.count = parts.size();
    std::ranges::copy(parts, job_.parts[step.parts].begin());
  }
}

StepCollector::StepCollector(Capture& capture, Grouping by)
    : StepCollector(capture, [by](const activity::Activity& activity, const activity::Site& site) {
        const Group group = GroupOf(by, activity.ops[site.op], site);
        return BudgetRow{std::string(group.name), {}, std::string(group.module), group.program_id};
      }) {}

StepCollector::StepCollector(Capture& capture, RowOf row_of)
    : capture_(capture), row_of_(std::move(row_of)) {
  Number({std::string(CauseName(activity::Cause::kUnexplained)), "idle"});
}

std::uint32_t StepCollector::Number(BudgetRow row) {
  return PlaceOf(std::move(row), job_.rows, places_);
}

// What to add to a host's own numbers. Steps line up by time, unless their order alone explains the
// ups and downs of their periods far better, as it does where the hosts' clocks differ.
std::int64_t StepCollector::ShiftOf(const steps::HostSteps& host) const {
  const std::size_t middle = host.steps.size() / 2;
  const auto nearest = std::ranges::min_element(joined_, {}, [&](const Joined& each) {
    return std::abs(job_.steps[each.place].range.start_ps - host.bounds_ps[middle]);
  });
  const auto shift = [](std::int64_t from, std::int64_t to) {
    return ClampInstant(Sum{to} - from);
  };
  const std::int64_t by_time = shift(host.steps[middle].number, nearest->number);
  const std::int64_t by_order = shift(host.steps.front().number, joined_.front().number);
  if (joined_.size() != host.steps.size()) return by_time;
  if (capture_.findings().Has("unaligned_hosts")) return by_order;
  const auto misfit_ps = [&](std::int64_t by) {
    double ps = 0;
    double count = 0;
    for (std::size_t k = 0; k + 1 < host.steps.size(); ++k) {
      const std::int64_t number = ClampInstant(Sum{host.steps[k].number} + by);
      const auto same = std::ranges::lower_bound(joined_, number, {}, &Joined::number);
      if (same == joined_.end() || same->number != number || same->last_somewhere) continue;
      ps += std::abs(Ratio(same->durations_ps, same->weight) -
                     static_cast<double>(host.RangeOf(k).duration_ps()));
      ++count;
    }
    return std::pair(ps / count, count);
  };
  const auto [by_time_ps, shared] = misfit_ps(by_time);
  const bool overlap = 2 * (shared + 1) >= static_cast<double>(host.steps.size());
  return !overlap || !(by_time_ps <= 2 * misfit_ps(by_order).first) ? by_order : by_time;
}

// The user's numbers match across hosts. The others are made to.
BigVector<std::size_t> StepCollector::Match(steps::HostSteps& host) {
  const std::int64_t shift = host.numbered || joined_.empty() ? 0 : ShiftOf(host);
  const std::size_t count = host.steps.size();
  const auto number = [&](std::size_t k) -> std::int64_t& { return host.steps[k].number; };
  for (std::size_t k = 0; k < count && shift != 0; ++k)
    number(k) = ClampInstant(Sum{number(k)} + shift);
  BigVector<std::size_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  SortRuns(order.data(), order.data() + count,
           [&](std::size_t a, std::size_t b) { return number(a) < number(b); });
  if (joined_.empty()) {
    joined_.reserve(count);
    job_.steps.reserve(count);
  }

  const std::int64_t weight = std::max<std::int64_t>(std::ssize(host.devices), 1);
  const std::ptrdiff_t known = std::ssize(joined_);
  BigVector<std::size_t> places(count);
  std::int64_t repeat = 0;
  for (std::size_t i = 0; i < count; ++i) {
    const std::size_t k = order[i];
    repeat = i > 0 && number(order[i - 1]) == number(k) ? repeat + 1 : 0;
    const std::pair key(number(k), repeat);
    const auto end = joined_.begin() + known;
    const auto found = std::ranges::lower_bound(joined_.begin(), end, key, {}, &Joined::key);
    const bool is_new = found == end || found->key() != key;
    Joined& joined =
        is_new ? joined_.emplace_back(Joined{number(k), repeat, job_.steps.size()}) : *found;
    if (is_new) job_.steps.push_back({number(k), kNoTime});
    joined.durations_ps += Sum{host.RangeOf(k).duration_ps()} * weight;
    joined.weight += weight;
    joined.last_somewhere = joined.last_somewhere || k + 1 == count;
    places[k] = joined.place;
  }
  std::ranges::inplace_merge(joined_, joined_.begin() + known, {}, &Joined::key);
  return places;
}

void StepCollector::AddBudgets(const activity::Activity& activity, const steps::HostSteps& host,
                               std::span<const std::size_t> places) {
  // Untouched room costs nothing, and growing would.
  if (hosts_ == 1) job_.rows.reserve(activity.ops.size() + activity.host.states.size() + 1);
  std::vector<std::uint32_t> row_of_site;
  row_of_site.reserve(activity.sites.size());
  for (const activity::Site& site : activity.sites) {
    BudgetRow row = row_of_(activity, site);
    row.kind = KindName(site.kind);
    // The time of an op that waits for input is charged to its cause.
    row_of_site.push_back(site.kind == activity::Kind::kInputWait ? 0 : Number(std::move(row)));
  }
  std::vector<std::uint32_t> row_of_state;
  row_of_state.reserve(activity.host.states.size());
  for (const activity::HostState& state : activity.host.states) {
    row_of_state.push_back(
        Number({.name = std::string(steps::NameOf(state)), .kind = "idle", .cause = state.cause}));
  }
  std::vector<const activity::Device*> devices(host.devices.size());
  std::ranges::transform(host.devices, devices.begin(), &steps::DeviceSteps::device);
  steps::SplitSteps(activity,
                    {devices,
                     host.bounds_ps,
                     {row_of_site, row_of_state, job_.rows.size()},
                     capture_.selection().time},
                    [&](std::size_t k, std::span<const Part> parts) {
                      job_.parts.Add(parts, job_.steps[places[k]].parts);
                    });
  if (!job_.parts.wasteful()) return;
  const steps::PartStore old = std::exchange(job_.parts, {});
  for (JobStep& step : job_.steps) job_.parts.Add(old[std::exchange(step.parts, {})], step.parts);
}

void StepCollector::ReportSource(const activity::Activity& activity, const steps::HostSteps& host) {
  Findings& findings = capture_.findings();
  if (capture_.selection().step_marker.given() && host.source != activity::MarkerSource::kChosen) {
    throw UsageError(
        fmt::format("--step-marker matches no host event of {}; `xplainer events` lists them",
                    activity.host_name));
  }
  if (host.steps.empty()) {
    findings.Warn(
        "no_steps",
        fmt::format("{} has no step markers, and nothing that repeats; {}, or name an event with "
                    "--step-marker",
                    activity.host_name,
                    activity.framework == activity::Framework::kPyTorch
                        ? "give the profiler a schedule and call its step() after each step"
                    : activity.findings.Has("plain_trace")
                        ? "put a span around each step"
                        : "wrap each step in jax.profiler.StepTraceAnnotation or "
                          "tf.profiler.experimental.Trace"));
  } else if (host.source == activity::MarkerSource::kInferred) {
    job_.inferred = true;
    findings.Info(
        "inferred_steps",
        fmt::format("there are no step markers, so steps follow {}{}; --step-marker chooses an "
                    "event instead",
                    host.marked_on_host ? "" : "the runs of ",
                    host.name.empty() ? "a program without a name" : host.name));
  }
  if (!host.other_names.empty()) {
    findings.Info(
        "several_markers",
        fmt::format("steps are marked by {}; {} may mark steps too, and --step-marker chooses",
                    host.name, Listed(host.other_names)));
  }
  if (host.asynchronous) {
    findings.Info(
        "asynchronous_steps",
        "the devices lag behind the host, so each step starts with the first op that it launched");
  }
}

steps::HostSteps StepCollector::Add(const activity::Activity& activity,
                                    std::span<const Arithmetic> per_execution) {
  steps::HostSteps host = capture_.StepsOf(activity);
  ReportSource(activity, host);
  if (host.steps.empty()) return host;
  ++hosts_;
  std::vector<double> periods_ps;
  for (std::size_t k = 1; k < host.steps.size(); ++k)
    periods_ps.push_back(static_cast<double>(host.bounds_ps[k] - host.bounds_ps[k - 1]));
  if (periods_ps.size() >= 3) median_periods_ps_.push_back(stats::Median(periods_ps));
  const TimeRange time = capture_.selection().time;
  const BigVector<std::size_t> places = Match(host);
  for (std::size_t k = 0; k < places.size(); ++k) {
    JobStep& step = job_.steps[places[k]];
    step.range.Include(host.RangeOf(k));
    step.chosen = step.chosen && time.Contains(host.RangeOf(k));
    step.partial = step.partial || host.steps[k].partial;
    // One host may write the checkpoint for all.
    if (host.steps[k].kind.size() > step.kind.size()) step.kind = host.steps[k].kind;
    step.aside = host.steps[k].aside;
    ++step.hosts;
    step.devices += std::ssize(host.devices);
    AddCompiles(host.steps[k], time.Overlaps(host.RangeOf(k)), step);
  }
  if (row_of_) AddBudgets(activity, host, places);
  for (const steps::DeviceSteps& device : host.devices) {
    if (!per_execution.empty()) AddArithmetic(device, per_execution, places, job_);
  }
  return host;
}

void StepCollector::Average(JobStep& step) const {
  if (step.devices == 0) return;
  const auto devices = static_cast<double>(step.devices);
  step.arithmetic = {step.arithmetic.flops / devices, step.arithmetic.ps_at_peak / devices};
  double busy_ps = 0;
  for (Part& part : job_.parts[step.parts]) {
    part.ps /= devices;
    if (job_.rows[part.row].kind != "idle") busy_ps += part.ps;
  }
  step.busy_ps = ClampInstant(static_cast<Sum>(std::round(busy_ps)));
}

// The hosts of one job wait for each other, so they share a rhythm.
void StepCollector::ReportUnrelatedHosts() {
  constexpr double kWidestRatio = 1.25;
  if (median_periods_ps_.empty()) return;
  const auto [fastest_ps, slowest_ps] = std::ranges::minmax(median_periods_ps_);
  if (slowest_ps <= kWidestRatio * fastest_ps) return;
  capture_.findings().Warn(
      "unrelated_hosts",
      fmt::format(
          "the hosts' own steps take from {} to {}, so figures for one job mix them wrongly; "
          "`xplainer diff` compares runs, and `xplainer fleet` ranks them",
          FormatSeconds(fastest_ps / 1e12), FormatSeconds(slowest_ps / 1e12)));
}

JobSteps StepCollector::Finish(const std::function<void(const BudgetRow&, double)>& by_topic) {
  ReportUnrelatedHosts();
  for (const Joined& joined : std::exchange(joined_, {})) {
    JobStep& step = job_.steps[joined.place];
    step.duration_ps = ClampInstant((joined.durations_ps + joined.weight / 2) / joined.weight);
    if (!joined.last_somewhere) step.period_ps = step.duration_ps;
    step.partial = step.partial || step.hosts < hosts_;
  }
  SortRuns(job_.steps.data(), job_.steps.data() + job_.steps.size(),
           [](const JobStep& a, const JobStep& b) {
             return std::pair(a.range.start_ps, a.number) < std::pair(b.range.start_ps, b.number);
           });
  for (std::size_t k = 1; k < job_.steps.size(); ++k)
    job_.steps[k - 1].range.end_ps = job_.steps[k].range.start_ps;
  ChooseCountedSteps(job_, capture_.findings());
  if (by_topic) {
    const std::vector<double> budget = MeansPs(job_, std::nullopt, /*summed=*/true);
    for (std::size_t i = 0; i < budget.size(); ++i) by_topic(job_.rows[i], budget[i]);
  }
  JoinTopics();
  places_ = {};
  ParallelForEach(job_.steps.size(), [&](std::size_t k) { Average(job_.steps[k]); });
  ReportUnusualSteps(job_, capture_.findings());
  return std::move(job_);
}

std::shared_ptr<const JobSteps> ReadJobSteps(Capture& capture, Grouping by) {
  if (const auto kept = capture.Recall<KeptSteps>("steps"); kept && by == Grouping::kScope) {
    capture.findings().Add(kept->findings);
    return kept->job;
  }
  StepCollector collector(capture, by);
  capture.ForEachHost(
      activity::Detail::kTimeline,
      [&](const activity::Activity& activity) { collector.Add(activity); },
      Capture::Clipping::kWhole);
  auto job = std::make_shared<const JobSteps>(collector.Finish());
  if (by == Grouping::kScope) KeepStepsByScope(capture, job);
  return job;
}

void KeepStepsByScope(const Capture& capture, std::shared_ptr<const JobSteps> job) {
  capture.Keep("steps", std::make_shared<const KeptSteps>(
                            KeptSteps{std::move(job), capture.findings().list()}));
}

void ChooseSteps(std::int64_t first, std::int64_t last, Capture& capture) {
  StepCollector collector(capture, nullptr);
  std::map<std::string, TimeRange, std::less<>> times;
  std::optional<std::pair<std::int64_t, std::int64_t>> numbers;
  const auto add_host = [&](const activity::Activity& activity) {
    const steps::HostSteps host = collector.Add(activity);
    TimeRange time = kNoTime;
    for (std::size_t k = 0; k < host.steps.size(); ++k) {
      const std::int64_t number = host.steps[k].number;
      if (host.steps[k].aside) continue;
      if (number >= first && number <= last) {
        time.Include(host.RangeOf(k));
      } else if (time != kNoTime) {
        break;  // The numbers may start over, with another epoch.
      }
    }
    if (time != kNoTime) times[activity.host_name] = Shifted(time, -activity.device_shift_ps);
    if (!numbers && !host.steps.empty())
      numbers = {host.steps.front().number, host.steps.back().number};
  };
  capture.ForEachHost(activity::Detail::kTimeline, add_host, Capture::Clipping::kWhole);
  if (times.empty()) {
    throw UsageError(!numbers
                         ? "--step needs steps, and this profile has none; use --from and --to"
                         : fmt::format("there is no such step; this profile's run from {} to {}",
                                       numbers->first, numbers->second));
  }
  capture.ChooseSteps(std::move(times));
}

}  // namespace xplainer::analysis
