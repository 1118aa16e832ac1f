#include "analysis/capture.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "activity/optimizer_ops.h"
#include "analysis/host_reading.h"
#include "base/big_memory.h"
#include "base/parallel.h"
#include "base/strings.h"
#include "producers/health.h"
#include "producers/planes.h"
#include "producers/read_activity.h"
#include "wire/fields.h"
#include "xplainer/error.h"

namespace xplainer::analysis {
namespace {

using Answers = std::map<std::string, std::shared_ptr<const void>>;

std::size_t CountReadTogether(std::span<const profile::Job::Host> hosts) {
  std::size_t largest_bytes = 0;
  std::size_t count = 0;
  for (const profile::Job::Host& host : hosts) {
    largest_bytes =
        std::max(largest_bytes, host.source ? host.source->bytes().size()
                                            : profile::kUsualPacking * host.stored->bytes().size());
    if (count >= profile::HostsAtOnce(largest_bytes)) break;
    ++count;
  }
  return count;
}

// HLO is decoded when a question first needs it.
template <class Work>
void NamingDamagedHlo(const profile::Job::Host& host, const Work& work) try {
  work();
} catch (const wire::Malformed& error) {
  throw InputError(
      fmt::format("{}: its embedded HLO is damaged ({}); `ops` and `events` still read it",
                  host.file.path, error.what()));
}

// A filter chooses by recorded times, which every command can know.
TimeRange ChosenTimeOf(const activity::Activity& activity, const Selection& selection) {
  return Shifted(selection.TimeOn(activity.host_name), activity.device_shift_ps);
}

HostNotes NotesOf(const profile::Space& space) {
  const producers::Work work = producers::WorkOf(space);
  HostNotes notes{space.host, work == producers::Work::kOnDevicePlanes,
                  work == producers::Work::kOnHostThreads};
  for (const profile::Plane& plane : space.planes) {
    if (producers::IsDevicePlane(plane)) notes.devices.emplace_back(plane.name);
  }
  return notes;
}

HostNotes NotesOf(const HostReading& reading, activity::Detail detail) {
  HostNotes notes = NotesOf(*reading.space);
  notes.findings = FindingsOf(reading, detail);
  for (const activity::Device& device : reading.activity->devices)
    notes.devices.push_back(device.name);
  return notes;
}

}  // namespace

TimeRange Shifted(TimeRange range, std::int64_t ps) {
  const auto shifted = [&](std::int64_t at_ps) {
    return at_ps == kFarthestPs || at_ps == -kFarthestPs ? at_ps : ClampInstant(Sum{at_ps} + ps);
  };
  return {shifted(range.start_ps), shifted(range.end_ps)};
}

TimeRange Selection::TimeOn(std::string_view host) const {
  const auto steps = step_times.find(host);
  return steps == step_times.end() ? time : time.Clip(steps->second);
}

TimeRange Selection::WindowOf(const activity::Device& device, TimeRange host_time) const {
  return step_times.empty() ? host_time.Clip(device.window) : host_time;
}

Capture::Capture(profile::Job job, Selection selection, const merge::HostPlace& place)
    : job_(std::move(job)), selection_(std::move(selection)), places_{{place.name, place}} {}

Capture::Capture(profile::Job job, Selection selection, Cluster* cluster)
    : job_(std::move(job)), selection_(std::move(selection)), cluster_(cluster) {
  findings_.Add(job_.findings().list());
  for (const profile::Job::Host* host : HostsInOrder()) {
    places_.try_emplace(host->name,
                        merge::HostPlace{.name = host->name,
                                         .order = std::ssize(places_),
                                         .hosts = std::ssize(job_.hosts()),
                                         .wall_clock = host->capture_start_ns.has_value(),
                                         .filtered = !selection_.devices.choices.empty()});
  }
}

std::vector<const profile::Job::Host*> Capture::HostsInOrder() const {
  std::vector<std::pair<std::string, const profile::Job::Host*>> labels;
  for (const profile::Job::Host& host : job_.hosts())
    labels.emplace_back(host.own_name.file_stem.value_or(host.own_name.name) + " " + host.name,
                        &host);
  std::ranges::stable_sort(labels, [](const auto& a, const auto& b) {
    return strverscmp(a.first.c_str(), b.first.c_str()) < 0;
  });
  std::vector<const profile::Job::Host*> hosts;
  hosts.reserve(labels.size());
  for (const auto& [label, host] : labels) hosts.push_back(host);
  return hosts;
}

void Capture::ChooseSteps(std::map<std::string, TimeRange, std::less<>> step_times) {
  TimeRange all = kNoTime;
  for (const auto& [host, time] : step_times) all.Include(time);
  NarrowTime(all);
  selection_.step_times = std::move(step_times);
}

bool Capture::LacksDeviceData() const { return std::ranges::any_of(findings_.list(), VoidsResult); }

bool Capture::LacksStepData() const {
  return std::ranges::any_of(findings_.list(), [](const Finding& finding) {
    return VoidsResult(finding) && !HasCode(finding, FindingCode::kLostKernels);
  });
}

std::vector<Finding> Capture::SortedFindings() const {
  std::vector<Finding> findings = findings_.list();
  std::ranges::stable_partition(findings, VoidsResult);
  return findings;
}

void Capture::Note(const HostNotes& host) {
  if (host.works_on_devices) hosts_with_devices_.insert(host.name);
  if (host.works_on_threads) hosts_without_devices_.insert(host.name);
  device_names_.insert(host.devices.begin(), host.devices.end());
  findings_.Add(host.findings);
}

void Capture::CheckHostsTogether(std::string_view lister) {
  if (!hosts_with_devices_.empty() && !hosts_without_devices_.empty()) {
    findings_.Fail(
        FindingCode::kNoDeviceData,
        fmt::format("{} recorded only host ops, unlike the other hosts",
                    Listed({hosts_without_devices_.begin(), hosts_without_devices_.end()})));
  }
  for (const std::string& choice : selection_.devices.choices) {
    const activity::DeviceFilter filter{{choice}};
    if (std::ranges::none_of(device_names_,
                             [&](const std::string& name) { return filter.Keeps(name); })) {
      throw UsageError(fmt::format("there is no device '{}' here; `xplainer {}` lists the choices",
                                   choice, lister));
    }
  }
}

bool Capture::TakesWholeModel() const {
  return selection_.devices.choices.empty() && !selection_.step_marker.given() &&
         selection_.scopes.whole() && !selection_.finds_optimizer;
}

bool Capture::remembers() const {
  return job_.memo() != nullptr && TakesWholeModel() && selection_.time.unbounded() &&
         !selection_.match.given();
}

void Capture::KeepAny(const std::string& name, std::shared_ptr<const void> answer) const {
  if (!remembers()) return;
  profile::Memo& memo = *job_.memo();
  const std::scoped_lock lock(memo.mutex);
  if (!memo.kept.has_value()) memo.kept = Answers();
  std::any_cast<Answers&>(memo.kept)[name] = std::move(answer);
}

std::shared_ptr<const void> Capture::RecallAny(const std::string& name) const {
  if (!remembers()) return nullptr;
  const std::scoped_lock lock(job_.memo()->mutex);
  auto* answers = std::any_cast<Answers>(&job_.memo()->kept);
  return answers == nullptr ? nullptr : (*answers)[name];
}

struct Capture::Turn {
  std::shared_ptr<const HostReading> reading;
  // Other questions may have it too.
  bool shared = false;
  std::function<void()> fold;
  // Thrown only when the host's turn comes, so that it does not depend on the threads.
  std::exception_ptr failure;
};

std::vector<Capture::Turn> Capture::ReadHosts(std::span<const profile::Job::Host> hosts,
                                              activity::Detail detail, Clipping clipping,
                                              const HostTask& task) const {
  std::vector<Turn> turns(hosts.size());
  // A memo is locked only outside tasks: a thread that holds one may take up any task.
  for (std::size_t i = 0; i < hosts.size(); ++i) turns[i].reading = RecallReading(job_, hosts[i]);
  ParallelFor(hosts.size(), [&](std::size_t i) {
    Turn& turn = turns[i];
    const producers::ReadOptions options{
        detail, clipping == Clipping::kClipped ? selection_.TimeOn(hosts[i].name) : TimeRange(),
        selection_.devices, selection_.step_marker, job_.stop()};
    turn.shared = hosts[i].memo && TakesWholeModel() && options.time.unbounded();
    if (turn.shared && turn.reading && turn.reading->detail >= detail) return;
    try {
      turn.reading = ReadHost(job_, hosts[i], options, turn.reading.get());
      if (turn.shared) return;
      NamingDamagedHlo(hosts[i], [&] {
        activity::Activity& activity = *turn.reading->activity;
        if (selection_.finds_optimizer) FindOptimizerOps(activity);
        if (!selection_.scopes.whole()) {
          for (activity::Op& op : activity.ops) op.scope = selection_.scopes.Apply(op.scope);
        }
        turn.fold = task(IndexOf(hosts[i]), activity, ChosenTimeOf(activity, selection_));
      });
    } catch (...) {
      turn.failure = std::current_exception();
    }
  });
  for (std::size_t i = 0; i < hosts.size(); ++i) {
    if (turns[i].shared && !turns[i].failure) KeepReading(hosts[i], turns[i].reading);
  }
  return turns;
}

std::shared_ptr<activity::Activity> Capture::ActivityOf(const profile::Job::Host& host,
                                                        activity::Detail detail) {
  const auto reading = ReadHost(
      job_, host, {detail, TimeRange(), selection_.devices, selection_.step_marker, job_.stop()});
  Note(NotesOf(*reading, detail));
  return reading->activity;
}

void Capture::RunHosts(activity::Detail detail, Clipping clipping, const HostTask& task) {
  job_.CheckUnchanged();
  const TimeRange all_time = selection_.time;
  for (std::span<const profile::Job::Host> left = job_.hosts(); !left.empty();) {
    const std::size_t count = CountReadTogether(left);
    // Hosts that would each fit the budget alone should not spill for being read together.
    constexpr std::size_t kBytesForEachHost = std::size_t{32} << 20;
    const ExtraBudget room(count > 1 ? count * kBytesForEachHost : 0);
    for (Turn& each : ReadHosts(left.first(count), detail, clipping, task)) {
      Turn turn = std::move(each);
      if (turn.failure) std::rethrow_exception(turn.failure);
      const profile::Job::Host& host = left.front();
      left = left.subspan(1);
      // Questions may load more of its HLO, so they take turns.
      std::unique_lock<std::mutex> lock;
      if (turn.shared) lock = std::unique_lock(host.memo->mutex);
      shared_ = turn.shared ? turn.reading : nullptr;
      Note(NotesOf(*turn.reading, detail));
      activity::Activity& activity = *turn.reading->activity;
      selection_.time = ChosenTimeOf(activity, selection_);
      NamingDamagedHlo(host, [&] {
        (turn.shared ? task(IndexOf(host), activity, selection_.time) : turn.fold)();
      });
      selection_.time = all_time;
    }
  }
  job_.CheckUnchanged();
  CheckHostsTogether("devices");
}

void Capture::AskCluster(const std::function<std::any(std::size_t)>& question_for,
                         const std::function<void(const std::any&)>& take) {
  cluster_->Ask(*this, question_for, [&](const HostNotes& notes, const std::any& answer) {
    Note(notes);
    take(answer);
  });
  CheckHostsTogether("devices");
}

HostNotes Capture::ReadAlone(
    activity::Detail detail, Clipping clipping,
    const std::function<void(const activity::Activity&, TimeRange)>& answer) const {
  const std::vector<Turn> turns =
      ReadHosts(job_.hosts(), detail, clipping,
                [&](std::size_t, activity::Activity& activity, TimeRange time) {
                  answer(activity, time);
                  return nullptr;
                });
  if (turns.front().failure) std::rethrow_exception(turns.front().failure);
  job_.CheckUnchanged();
  return NotesOf(*turns.front().reading, detail);
}

void Capture::ForEachHost(activity::Detail detail,
                          const std::function<void(activity::Activity&)>& visit,
                          Clipping clipping) {
  RunHosts(detail, clipping, [&](std::size_t, activity::Activity& activity, TimeRange) {
    return [&] { visit(activity); };
  });
}

merge::HostPlace Capture::PlaceOf(const activity::Activity& activity) const {
  merge::HostPlace place = places_.at(activity.host_name);
  place.rank = activity.rank;
  // Times that were moved, or that count from the capture's own start, are not the machine's.
  if (activity.device_shift_ps == 0 && (place.wall_clock || activity.events_range.start_ps > 0))
    place.machine = activity.machine;
  return place;
}

steps::HostSteps Capture::StepsOf(const activity::Activity& activity) const {
  const std::shared_ptr<const HostReading> reading = shared_.lock();
  if (!reading || reading->activity.get() != &activity) return steps::FindSteps(activity);
  if (!reading->steps) reading->steps = steps::FindSteps(activity);
  return *reading->steps;
}

void Capture::ScanEachHost(const std::function<void(const profile::Space&, profile::Scan&)>& scan) {
  const TimeRange all_time = selection_.time;
  for (const profile::Job::Host& host : job_.hosts()) {
    selection_.time = selection_.TimeOn(host.name);
    // An exact index may have sorted lines, which not every scan asks for.
    std::shared_ptr<const HostReading> whole = RecallReading(job_, host);
    if (whole && whole->space->indexing == profile::Indexing::kExact) whole.reset();
    const auto read = [&](const std::shared_ptr<const profile::Space>& space) {
      profile::Scan scanning(*space, job_.stop(),
                             whole && space == whole->space ? &whole->survey : nullptr);
      scan(*space, scanning);
      producers::CheckCapture(*space, scanning.counts(), job_.stop(), findings_);
      Note(NotesOf(*space));
      for (const profile::Plane& plane : space->planes) device_names_.emplace(plane.name);
    };
    job_.Read(host, read, whole ? whole->space : nullptr);
    selection_.time = all_time;
  }
  CheckHostsTogether("info");
}

std::optional<std::int64_t> CheckedSum(Sum sum, Findings& findings) {
  const std::optional<std::int64_t> value = Narrow(sum);
  if (!value)
    findings.Warn(FindingCode::kOverflow,
                  "a sum passes 64 bits (106 days of picoseconds), and is shown as unknown");
  return value;
}

}  // namespace xplainer::analysis
