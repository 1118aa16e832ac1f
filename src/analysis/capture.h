#pragma once

#include <any>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "activity/activity.h"
#include "activity/scope.h"
#include "base/findings.h"
#include "base/pattern.h"
#include "job/job.h"
#include "merge/host_place.h"
#include "profile/scan.h"
#include "steps/host_steps.h"
#include "xplainer/report.h"

namespace xplainer::analysis {

// The filters that all questions about a profile share.
struct Selection {
  activity::DeviceFilter devices;
  TimeRange time;
  // Keeps the rows whose name matches.
  Pattern match;
  Pattern step_marker;
  activity::ScopeView scopes;
  // The question needs to know the optimizer's ops, which takes a walk through the HLO.
  bool finds_optimizer = false;
  // When the chosen steps ran on each host, if steps were chosen. `time` holds them all.
  std::map<std::string, TimeRange, std::less<>> step_times;

  TimeRange TimeOn(std::string_view host) const;
  // The time that is split into a device's work and its idle time.
  TimeRange WindowOf(const activity::Device& device) const { return WindowOf(device, time); }
  TimeRange WindowOf(const activity::Device& device, TimeRange host_time) const;
};

// An open end stays open.
TimeRange Shifted(TimeRange range, std::int64_t ps);

// A sum as a cell: null, with a finding, if it does not fit 64 bits.
std::optional<std::int64_t> CheckedSum(Sum sum, Findings& findings);

struct HostReading;

// What a capture learns of each host, whatever the question.
struct HostNotes {
  std::string name;
  bool works_on_devices = false;
  bool works_on_threads = false;
  std::vector<std::string> devices;
  std::vector<Finding> findings;
};

// What a time filter does to ops.
enum class Clipping : std::uint8_t { kClipped, kWhole };

class Capture;

// A question is plain data, with a kDetail, a kClipping and an operator() that answers it for one
// host. The answer holds no view of the host, so both can cross to another machine.
template <class Question>
using AnswerTo =
    std::invoke_result_t<const Question&, const Capture&, const activity::Activity&, TimeRange>;

// Other machines, which open a job's files and answer questions about its hosts.
class Cluster {
 public:
  virtual ~Cluster() = default;
  virtual std::vector<std::vector<profile::RemoteHost>> Open(const std::vector<Input>& files) = 0;
  // Calls `take` for each of the job's hosts in order, with a shared_ptr to its answer.
  virtual void Ask(const Capture& capture, const std::function<std::any(std::size_t)>& question_for,
                   const std::function<void(const HostNotes&, const std::any&)>& take) = 0;
};

// A job's profiles as an analysis sees them: one host at a time, with the findings so far.
class Capture {
 public:
  // With a `cluster`, it takes only what Ask and AskEach bring.
  Capture(profile::Job job, Selection selection, Cluster* cluster = nullptr);
  // On a worker, for a job of one host that has this place in a larger one.
  Capture(profile::Job job, Selection selection, const merge::HostPlace& place);

  // The same job under other filters.
  Capture With(Selection selection) const { return {job_, std::move(selection), cluster_}; }
  bool on_cluster() const { return cluster_ != nullptr; }
  const profile::Job& job() const { return job_; }
  const Selection& selection() const { return selection_; }
  Findings& findings() { return findings_; }
  const Findings& findings() const { return findings_; }
  void NarrowTime(TimeRange time) { selection_.time = selection_.time.Clip(time); }

  void ChooseSteps(std::map<std::string, TimeRange, std::less<>> step_times);
  // Whether work was lost or never recorded, so that nothing may be advised.
  bool LacksDeviceData() const;
  // The same, but for losses that spoil only their own steps, which are not counted.
  bool LacksStepData() const;

  // Reads hosts side by side, each as a task of its own that ends with map(activity, the host's
  // chosen time). Then fold(activity, result) takes them in order, with that time in selection().
  // `map` must change nothing that other hosts use. The activity lives until its fold returns.
  template <class Map, class Fold>
  void MapHosts(activity::Detail detail, Clipping clipping, const Map& map, const Fold& fold) {
    RunHosts(detail, clipping, [&](std::size_t, activity::Activity& activity, TimeRange time) {
      auto result = std::make_shared<decltype(map(activity, time))>(map(activity, time));
      return [&, result] { fold(activity, std::move(*result)); };
    });
  }
  // MapHosts for questions that a cluster can answer, of which host i gets question_for(i).
  template <class QuestionFor, class Fold>
  void AskEach(const QuestionFor& question_for, const Fold& fold) {
    using Question = std::invoke_result_t<const QuestionFor&, std::size_t>;
    if (on_cluster()) {
      return AskCluster(question_for, [&](const std::any& answer) {
        fold(std::move(*std::any_cast<std::shared_ptr<AnswerTo<Question>>>(answer)));
      });
    }
    RunHosts(Question::kDetail, Question::kClipping,
             [&](std::size_t host, activity::Activity& activity, TimeRange time) {
               auto answer =
                   std::make_shared<AnswerTo<Question>>(question_for(host)(*this, activity, time));
               return [&, answer] { fold(std::move(*answer)); };
             });
  }
  template <class Question, class Fold>
  void Ask(const Question& question, const Fold& fold) {
    AskEach([&](std::size_t) { return question; }, fold);
  }
  // On a worker: calls answer(activity, its chosen time) for the only host.
  HostNotes ReadAlone(
      activity::Detail detail, Clipping clipping,
      const std::function<void(const activity::Activity&, TimeRange)>& answer) const;

  // For a question that has only a fold.
  void ForEachHost(activity::Detail detail, const std::function<void(activity::Activity&)>& visit,
                   Clipping clipping = Clipping::kClipped);

  // These two are for a host that is being mapped or folded.
  steps::HostSteps StepsOf(const activity::Activity& activity) const;
  merge::HostPlace PlaceOf(const activity::Activity& activity) const;
  // Without what only its profile says.
  const merge::HostPlace& PlaceOf(const profile::Job::Host& host) const {
    return places_.at(host.name);
  }
  // By name, with "w-2" before "w-10", in whatever order the shell gave them.
  std::vector<const profile::Job::Host*> HostsInOrder() const;

  // One of the job's hosts, for a caller that must keep it.
  std::shared_ptr<activity::Activity> ActivityOf(const profile::Job::Host& host,
                                                 activity::Detail detail);
  // For analyses of raw events. `scan` must read every line, and keep nothing if it throws: it may
  // be called again for the same host.
  void ScanEachHost(const std::function<void(const profile::Space&, profile::Scan&)>& scan);

  // An open profile keeps some answers for later questions, as long as no filter is set.
  bool remembers() const;
  template <class Answer>
  void Keep(const std::string& name, std::shared_ptr<const Answer> answer) const {
    KeepAny(name, std::move(answer));
  }
  // Null unless it was kept.
  template <class Answer>
  std::shared_ptr<const Answer> Recall(const std::string& name) const {
    return std::static_pointer_cast<const Answer>(RecallAny(name));
  }

  std::optional<std::int64_t> Checked(Sum sum) { return CheckedSum(sum, findings_); }

  // Errors come first among the findings, since they may void all the rest.
  template <class... Tables>
  Report Finish(Tables&&... tables) const {
    Report report{.findings = SortedFindings()};
    (report.tables.push_back(std::forward<Tables>(tables)), ...);
    return report;
  }

 private:
  void KeepAny(const std::string& name, std::shared_ptr<const void> answer) const;
  std::shared_ptr<const void> RecallAny(const std::string& name) const;
  std::vector<Finding> SortedFindings() const;
  // Whether the model of a whole host serves this selection as it is.
  bool TakesWholeModel() const;
  // Maps a host, and gives its fold.
  using HostTask =
      std::function<std::function<void()>(std::size_t host, activity::Activity&, TimeRange)>;
  std::size_t IndexOf(const profile::Job::Host& host) const {
    return static_cast<std::size_t>(&host - job_.hosts().data());
  }
  struct Turn;
  void RunHosts(activity::Detail detail, Clipping clipping, const HostTask& task);
  // Reads these hosts at once, unless their memos have them, and maps those that are not shared.
  std::vector<Turn> ReadHosts(std::span<const profile::Job::Host> hosts, activity::Detail detail,
                              Clipping clipping, const HostTask& task) const;
  void AskCluster(const std::function<std::any(std::size_t)>& question_for,
                  const std::function<void(const std::any&)>& take);
  void Note(const HostNotes& host);
  // `lister` is the command that lists what --device can choose.
  void CheckHostsTogether(std::string_view lister);

  profile::Job job_;
  Selection selection_;
  Cluster* cluster_ = nullptr;
  std::map<std::string, merge::HostPlace> places_;
  Findings findings_;
  // The reading that is being visited, if other questions may have it too.
  std::weak_ptr<const HostReading> shared_;
  std::set<std::string> hosts_with_devices_;
  std::set<std::string> hosts_without_devices_;
  std::set<std::string> device_names_;
};

}  // namespace xplainer::analysis
