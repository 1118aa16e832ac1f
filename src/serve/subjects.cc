#include "serve/subjects.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <map>

#include "base/source.h"
#include "commands/record_kinds.h"
#include "commands/registry.h"
#include "job/folders.h"
#include "job/job.h"
#include "message/form.h"
#include "xplainer/error.h"

namespace xplainer::serve {
namespace {

namespace fs = std::filesystem;

// The job's files stay open, so a capture that arrives later does not change what the pages show.
Subject Recognise(const Input& input, const Request& request, Findings& findings) {
  const std::string title = input.path;
  std::error_code missing;
  const bool folder = fs::is_directory(input.path, missing);
  const std::optional<Record> record = RecordOf(input, request.stop());
  if (record && record != Record::kProfile) return {title, *record, {input}};
  try {
    const profile::Job job({input}, {.run = folder ? request.Text("run") : std::nullopt,
                                     .salvage = request.Flag("salvage"),
                                     .stop = request.stop()});
    // Every page says which run it shows.
    for (const Finding& finding : job.findings().list()) {
      if (HasCode(finding, FindingCode::kNewestRun) || HasCode(finding, FindingCode::kEmptyRun))
        findings.Add(finding);
    }
    return {title, Record::kProfile, {job.Held(input)}};
  } catch (const InputError& error) {
    // Of a binary file, the reason why it is no profile is the likeliest to help.
    if (record || (!folder && message::FormOf(Source::Open(input, request.stop())->bytes()) ==
                                  message::Form::kBinary))
      throw;
    throw InputError(fmt::format(
        "{}. If it is a topology or results, `topo show` or `bench show` says what is wrong",
        error.what()));
  }
}

bool Suits(const Command& command, const Subject& subject) {
  return IsAnalysis(command, subject.record) && subject.inputs.size() >= command.arguments.least &&
         subject.inputs.size() <= command.arguments.most;
}

Subject Together(const std::vector<Subject>& parts) {
  Subject all{parts.front().title, parts.front().record};
  if (parts.size() == 2) all.title += " and " + parts.back().title;
  if (parts.size() > 2) all.title += fmt::format(" and {} more", parts.size() - 1);
  for (const Subject& part : parts) all.inputs.push_back(part.inputs.front());
  return all;
}

using SideRuns = std::array<std::vector<Input>, 2>;

// As `diff` takes them.
SideRuns RunsOfSides(const SideRuns& given, const Request& request) {
  return {profile::EachRun(given[0], request.Text("run"), request.stop()),
          profile::EachRun(given[1], request.Text("run"), request.stop())};
}

// The diff of two sides, followed by each of their runs.
std::vector<Subject> SidesAsSubjects(const SideRuns& sides, const Request& request,
                                     Findings& findings) {
  constexpr std::array<std::string_view, 2> kOptions = {"base", "candidate"};
  constexpr std::array<std::string_view, 2> kTitles = {"Base", "Candidate"};
  std::vector<Subject> subjects = {{.record = Record::kDiff}};
  for (std::size_t side = 0; side < kOptions.size(); ++side) {
    std::vector<Subject> runs;
    for (const Input& run : sides.at(side)) runs.push_back(Recognise(run, request, findings));
    subjects.front().title.append(side == 0 ? "" : " → ").append(Together(runs).title);
    for (Subject& run : runs) {
      if (run.record != Record::kProfile)
        throw UsageError(fmt::format("{}: --{} takes profiles", run.title, kOptions.at(side)));
      run.title = fmt::format("{}: {}", kTitles.at(side), run.title);
      subjects.front().sides.at(side).push_back(subjects.size());
      subjects.push_back(std::move(run));
    }
  }
  return subjects;
}

// Those of --base and --candidate.
SideRuns NamedSides(const Request& request) {
  SideRuns sides;
  for (const std::string& path : request.List("base")) sides[0].push_back({path});
  for (const std::string& path : request.List("candidate")) sides[1].push_back({path});
  if (sides[0].empty() || sides[1].empty() || !request.inputs().empty())
    throw UsageError("--base and --candidate go together, and in place of other inputs");
  return sides;
}

void Watch(const std::vector<Input>& given, bool each_run, const Request& request,
           Subject& subject) {
  for (const Input& input : given) {
    std::error_code missing;
    if (!fs::is_directory(input.path, missing)) continue;
    subject.folders.push_back(
        {input.path, each_run,
         profile::FilesNeeded(input.path, request.Text("run"), each_run).chosen});
  }
}

std::vector<Subject> Arrange(Record record, std::vector<Subject> parts) {
  if (record == Record::kReplayLog || record == Record::kHistory || parts.size() == 1) return parts;
  Subject all = Together(parts);
  if (record == Record::kTopology || parts.size() != 2) return {all};
  Subject diff{parts[0].title + " → " + parts[1].title,
               record == Record::kResults ? Record::kComparison : Record::kDiff, all.inputs};
  parts[0].title.insert(0, "Base: ");
  parts[1].title.insert(0, "Candidate: ");
  if (record == Record::kResults) return {diff, parts[0], parts[1]};
  diff.sides = {{{1}, {2}}};
  all.title = "Both, as hosts of one job";
  all.alternative = true;
  return {diff, parts[0], parts[1], all};
}

}  // namespace

std::vector<Subject> FindSubjects(const Request& request, Findings& findings) {
  std::map<Record, std::vector<Subject>> by_record;
  std::vector<Input> profiles;
  Findings of_inputs;
  for (const Input& input : request.inputs()) {
    Subject subject = Recognise(input, request, of_inputs);
    if (subject.record == Record::kProfile) profiles.push_back(input);
    by_record[subject.record].push_back(std::move(subject));
  }
  SideRuns sides;
  if (!request.List("base").empty() || !request.List("candidate").empty()) {
    const SideRuns named = NamedSides(request);
    sides = RunsOfSides(named, request);
    for (const std::vector<Input>& side : named)
      profiles.insert(profiles.end(), side.begin(), side.end());
  } else if (by_record.empty()) {
    throw UsageError("give the inputs, or runs to compare with --base and --candidate");
  } else if (profiles.size() == 2) {
    sides = RunsOfSides({{{profiles[0]}, {profiles[1]}}}, request);
    if (sides[0].size() == 1 && sides[1].size() == 1) sides = {};
  }
  const bool each_run = !sides[0].empty();
  std::vector<Subject> subjects;
  if (each_run) {
    by_record.erase(Record::kProfile);
    subjects = SidesAsSubjects(sides, request, findings);
  } else {
    findings.Add(of_inputs.list());
  }
  // Profiles come first, so the places of a diff's sides hold.
  for (auto& [record, parts] : by_record) {
    std::ranges::move(Arrange(record, std::move(parts)), std::back_inserter(subjects));
  }
  Watch(profiles, each_run, request, subjects.front());
  for (Subject& subject : subjects) {
    for (const Command& command : CoreCommands()) {
      if (Suits(command, subject)) subject.commands.push_back(&command);
    }
  }
  return subjects;
}

bool HasOtherFiles(const Subject& subject, const std::optional<std::string>& run) {
  try {
    return std::ranges::any_of(subject.folders, [&](const Subject::Folder& folder) {
      return profile::FilesNeeded(folder.path, run, folder.each_run).chosen != folder.files;
    });
  } catch (const Error&) {
    return true;
  }
}

bool IsOffered(const Option& option) {
  return option.in_viewer && !option.names_input && !WritesFile(option);
}

}  // namespace xplainer::serve
