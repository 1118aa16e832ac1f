#include "serve/session.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "advice/rule.h"
#include "base/finding_codes.h"
#include "base/system.h"
#include "stats/verdict.h"
#include "xplainer/error.h"

namespace xplainer::serve {
namespace {

constexpr std::size_t kMostRememberedBytes = std::size_t{32} << 20;
constexpr std::size_t kMostRemembered = 256;

Json OptionJson(const Option& option) {
  return Json::Object({{"name", option.name},
                       {"help", option.help},
                       {"fallback", option.fallback},
                       {"choices", Json::List(option.choices, std::identity())},
                       {"flag", option.type == OptionType::kFlag},
                       {"list", option.type == OptionType::kList}});
}

Json CommandJson(const Command* command) {
  std::vector<Option> offered;
  std::ranges::copy_if(command->options, std::back_inserter(offered), IsOffered);
  return Json::Object({{"name", command->name},
                       {"summary", command->summary},
                       {"options", Json::List(offered, OptionJson)}});
}

const Command& CheckedCommand(const Subject& subject, const std::string& name,
                              const Options& options) {
  const auto found = std::ranges::find(subject.commands, name, &Command::name);
  if (found == subject.commands.end()) {
    throw UsageError(fmt::format("the viewer has no analysis '{}' for these inputs", name));
  }
  for (const auto& given : options) {
    const auto option = std::ranges::find((*found)->options, given.first, &Option::name);
    if (option == (*found)->options.end() || !IsOffered(*option)) {
      throw UsageError(fmt::format("{} has no option --{} in the viewer", name, given.first));
    }
  }
  return **found;
}

}  // namespace

Session::Session(const Request& request, const std::vector<Option>& options,
                 const std::vector<Option>& picks)
    : stop_(request.stop()),
      subjects_(FindSubjects(request, findings_)),
      run_(request.Text("run")),
      job_options_{
          .salvage = request.Flag("salvage"), .hosts = request.List("host"), .stop = stop_} {
  for (const Option& option : options) {
    // The subjects are pinned to their runs already.
    if (option.name == "run") continue;
    for (const std::string& value : request.List(option.name)) {
      shared_options_.emplace(option.name, value);
    }
  }
  for (const Option& option : picks) {
    for (const std::string& value : request.List(option.name)) picks_.emplace(option.name, value);
  }
  for (const Subject& subject : subjects_) {
    for (const Input& input : subject.inputs) {
      const auto version = input.held || input.bytes ? std::nullopt : VersionOf(input.path);
      if (version) versions_.emplace(input.path, *version);
    }
  }
  // A slip in these should end the command, not fail on every page.
  request.Regex("step-marker");
  const auto whole =
      std::ranges::find(subjects_.rbegin(), subjects_.rend(), Record::kProfile, &Subject::record);
  if (!job_options_.hosts.empty() && whole != subjects_.rend()) {
    const profile::Job checked(whole->inputs, job_options_);
  }
  if (!picks_.empty() && whole != subjects_.rend())
    Analyse(static_cast<std::size_t>(subjects_.rend() - whole) - 1, "devices", picks_);
}

bool Session::ChangedOnDisk() const {
  const auto changed = [](const Input& input) {
    return input.held && input.held->job.ChangedOnDisk();
  };
  return std::ranges::any_of(subjects_,
                             [&](const Subject& subject) {
                               return std::ranges::any_of(subject.inputs, changed) ||
                                      HasOtherFiles(subject, run_);
                             }) ||
         std::ranges::any_of(versions_,
                             [](const auto& file) { return VersionOf(file.first) != file.second; });
}

void Session::CheckUnchanged(std::size_t subject) const {
  for (const Input& input : subjects_.at(subject).inputs) {
    if (input.held) input.held->job.CheckUnchanged();
    const auto opened = versions_.find(input.path);
    if (opened != versions_.end() && VersionOf(input.path) != opened->second) {
      throw InputError(
          fmt::format("{}: the file changed while it was open; open it again", input.path));
    }
  }
}

Json Session::DescriptionJson() const {
  const Json subjects = Json::List(subjects_, [](const Subject& subject) {
    const auto places = [](const auto& side) { return Json::List(side, std::identity()); };
    return Json::Object(
        {{"title", subject.title},
         {"sides", subject.record == Record::kDiff ? Json::List(subject.sides, places) : Json()},
         {"is_profile", subject.record == Record::kProfile},
         {"commands", Json::List(subject.commands, CommandJson)}});
  });
  const Json filters = Json::List(shared_options_, [](const auto& option) {
    return fmt::format("--{} {}", option.first, option.second);
  });
  const Json picks = Json::List(picks_, [](const auto& option) {
    return Json::List({Json(option.first), Json(option.second)});
  });
  std::vector<Json::Member> evidence;
  for (const advice::Code code : advice::Codes())
    evidence.emplace_back(RuleOf(code).code, RuleOf(code).command);
  for (const FindingType& type : FindingTypes()) {
    if (!type.command.empty() && std::ranges::count(evidence, type.name, &Json::Member::first) == 0)
      evidence.emplace_back(type.name, type.command);
  }
  return Json::Object({{"subjects", subjects},
                       {"evidence", Json::Object(evidence)},
                       {"filters", filters},
                       {"picks", picks},
                       {"findings", FindingsJson(findings_.list())}});
}

std::optional<Json> Session::Remembered(const Question& question) {
  const std::scoped_lock lock(answers_mutex_);
  for (const auto& [asked, answer] : answers_) {
    if (asked == question) return answer;
  }
  return std::nullopt;
}

void Session::Remember(Question question, const Json& answer) {
  const std::scoped_lock lock(answers_mutex_);
  answers_.emplace_front(std::move(question), answer);
  std::size_t bytes = 0;
  std::size_t kept = 0;
  for (; kept < std::min(answers_.size(), kMostRemembered); ++kept) {
    bytes += answers_[kept].second.size();
    if (bytes > kMostRememberedBytes) break;
  }
  answers_.resize(kept);
}

Report Session::Analyse(std::size_t subject, const std::string& command, const Options& options) {
  const Subject& chosen = subjects_.at(subject);
  const Command& checked = CheckedCommand(chosen, command, options);
  Options all = options;
  for (const auto& option : shared_options_) {
    const bool takes_it = std::ranges::count(checked.options, option.first, &Option::name) > 0;
    const bool meant = option.first == "fail-above" || chosen.record == Record::kProfile ||
                       chosen.record == Record::kDiff;
    if (takes_it && meant && !options.contains(option.first)) all.insert(option);
  }
  // The page shows a gate's verdict first, so there always is one.
  if (chosen.record == Record::kComparison && !all.contains("fail-above"))
    all.emplace("fail-above", fmt::format("{}", stats::kDefaultThreshold));
  Request request(checked, chosen.record == Record::kDiff ? std::vector<Input>() : chosen.inputs,
                  all, stop_);
  for (const std::size_t run : chosen.sides[0]) request.AddRun("base", subjects_[run].inputs);
  for (const std::size_t run : chosen.sides[1]) request.AddRun("candidate", subjects_[run].inputs);
  Report report = Execute(checked, request);
  CheckUnchanged(subject);
  return report;
}

Json Session::AnalysisJson(std::size_t subject, const std::string& command,
                           const Options& options) {
  Question question(subject, command, options);
  if (auto answer = Remembered(question)) return *std::move(answer);
  const std::scoped_lock lock(analysis_mutex_);
  if (auto answer = Remembered(question)) return *std::move(answer);
  Json answer = ReportJson(Analyse(subject, command, options));
  // Each server thread has a heap of its own, which would keep its analysis's peak for good.
  ReturnFreedMemory();
  Remember(std::move(question), answer);
  return answer;
}

const Timeline& Session::TimelineOf(std::size_t subject) {
  if (subjects_.at(subject).record != Record::kProfile) {
    throw UsageError("only a profile has a timeline");
  }
  const std::scoped_lock lock(timelines_mutex_);
  std::unique_ptr<const Timeline>& timeline = timelines_[subject];
  if (!timeline) {
    timeline = std::make_unique<Timeline>(profile::Job(subjects_[subject].inputs, job_options_));
  }
  return *timeline;
}

}  // namespace xplainer::serve
