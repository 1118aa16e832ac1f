#include "bench/results.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <deque>
#include <filesystem>
#include <set>

#include "base/file.h"
#include "base/parallel.h"
#include "base/strings.h"
#include "base/unicode.h"
#include "bench/csv_results.h"
#include "bench/go_results.h"
#include "bench/json_results.h"
#include "bench/look_alikes.h"
#include "bench/profile_results.h"
#include "import/formats.h"
#include "job/folders.h"
#include "message/read.h"
#include "message/write.h"
#include "xplainer/test_log.pb.h"

namespace xplainer::bench {
namespace {

// Returns false, having read nothing, if `bytes` fit neither message.
bool ReadTensorFlowForm(std::string_view bytes, const std::string& file, pb::TestResults& results,
                        Findings& findings) {
  const std::array types = {pb::BenchmarkEntries::descriptor(), pb::TestResults::descriptor()};
  const std::vector<std::size_t> fits = message::BestFits(bytes, types);
  if (fits.empty()) return false;
  google::protobuf::Message* into = &results;
  if (fits.front() == 0) into = results.mutable_entries();
  message::Parse(bytes, file, *into, findings, message::UnknownNames::kSkip);
  return true;
}

// With no prefix set, TensorFlow prints each entry among the program's other output.
std::string PrintedEntries(std::string_view text) {
  std::string entries;
  bool inside = false;
  for (const std::string_view line : Split(text, '\n')) {
    inside |= line.starts_with("entry {");
    // Lines keep their numbers, for error messages.
    entries.append(inside ? line : "").append("\n");
    inside &= !line.starts_with('}');
  }
  return entries;
}

// Text that was copied from a chat or a page may still have the fence around it.
std::string TextOf(const Source& source) {
  constexpr std::string_view kFence = "```";
  std::string text = DecodeText(source.bytes(), source.name());
  if (const std::string_view all = Trim(text); all.starts_with(kFence) && all.ends_with(kFence)) {
    text.resize(text.rfind(kFence));
    const std::size_t opening = std::min(text.find(kFence), text.size());
    text.erase(opening, text.find('\n', opening) - opening);
  }
  return text;
}

bool StartsJson(std::string_view text) {
  text = Trim(text);
  if (!text.starts_with('[')) return text.starts_with('{');
  text = Trim(text.substr(1));
  return text.starts_with('{') || text == "]";
}

void ReadAnyForm(const Source& source, const EntryVisitor& visit, pb::TestResults& results,
                 Findings& findings) {
  const std::string& file = source.name();
  const std::string_view bytes = source.bytes();
  const message::Form form = message::FormOf(bytes);
  // A short table can happen to be valid wire format too. Real entries start with a newline.
  if (form == message::Form::kBinary &&
      (bytes.starts_with('\n') || message::HasControlBytes(bytes))) {
    if (ReadTensorFlowForm(bytes, file, results, findings)) return;
    // Both messages start with this tag, so say what is wrong with one.
    if (bytes.starts_with('\n') && message::HasControlBytes(bytes)) {
      message::Parse(bytes, file, *results.mutable_entries(), findings);
      results.Clear();
    }
  }
  if (form != message::Form::kBinary || !message::HasControlBytes(bytes)) {
    std::string text = TextOf(source);
    source.Release(bytes);
    if (Trim(text).empty()) {
      throw InputError(fmt::format("{}: the file is empty; did the benchmark finish?", file));
    }
    if (StartsJson(text)) {
      ReadJsonResults(std::move(text), file, visit, results, findings);
      return;
    }
    if (text.starts_with("entry {") || Contains(text, "\nentry {")) {
      const std::string printed = PrintedEntries(text);
      if (Words(printed).size() != Words(text).size()) {
        findings.Info(FindingCode::kSkippedText,
                      fmt::format("{}: text between entries was skipped", file));
      }
      return message::Parse(printed, file, *results.mutable_entries(), findings,
                            message::UnknownNames::kSkip);
    }
    if (ReadGoResults(text, visit, results) ||
        ReadCsvResults(text, file, visit, results, findings) ||
        ReadTensorFlowForm(text, file, results, findings)) {
      return;
    }
  }
  throw ForeignFile(fmt::format(
      "{}: not benchmark results; give those of TensorFlow, Google Benchmark, "
      "pytest-benchmark, hyperfine or Go, or a table with the columns `name` and `value`",
      file));
}

std::vector<std::string> FilesUnder(const std::string& folder) {
  namespace fs = std::filesystem;
  std::vector<std::string> files;
  std::error_code error;
  for (fs::recursive_directory_iterator at(folder, error), end; !error && at != end;
       at.increment(error)) {
    std::error_code dangling;
    if (at->path().filename().string().starts_with('.')) {
      at.disable_recursion_pending();
    } else if (at->is_regular_file(dangling)) {
      files.push_back(at->path());
    }
  }
  if (error) throw InputError(fmt::format("{}: cannot list it: {}", folder, error.message()));
  std::ranges::sort(files);
  return files;
}

bool IsProfile(std::string_view bytes) { return imports::FormatOf(bytes) != nullptr; }

// Returns whether it has any result. Throws ForeignFile only before it has added anything.
bool ReadFile(const Input& file, const Source& source, ResultSink& sink, Findings& findings,
              const std::stop_token& stop) {
  if (IsProfile(source.bytes())) {
    const bool piped = !file.bytes && !profile::CanReopen(file);
    ReadProfileResults(
        piped ? Input{source.name(), std::make_shared<std::string>(source.bytes())} : file, sink,
        findings, stop);
    return true;
  }
  pb::TestResults results;
  bool any = false;
  const EntryVisitor add = [&](const pb::BenchmarkEntry& entry) {
    any = true;
    sink.AddEntry(entry);
  };
  ReadAnyForm(source, add, results, findings);
  any |= results.entries().entry_size() > 0;
  Feed(source.name(), results, sink);
  return any;
}

bool IsProfileName(const std::string& file) {
  const std::string name = std::filesystem::path(file).filename();
  return Contains(name, ".xplane.") || Contains(name, ".pt.trace.json");
}

// What a profiler leaves in its log folder.
bool BelongsToProfile(const std::string& file) {
  const std::string name = std::filesystem::path(file).filename();
  return Contains(name, ".xplane.") || Contains(name, ".trace.json") ||
         name.ends_with(".profile-empty") || name.starts_with("events.out.tfevents.");
}

// A trace that the search of a folder finds, which also knows whose ranks belong together.
bool IsFoundTrace(const std::string& file) {
  return profile::IsNamedAsImported(file) && profile::HoldsProfile({file});
}

class FolderReader {
 public:
  FolderReader(const Input& folder, ResultSink& sink, Findings& findings,
               const std::stop_token& stop)
      : folder_(folder), sink_(sink), findings_(findings), stop_(stop) {}

  void Read() {
    std::vector<std::string> files = FilesUnder(folder_.path);
    const bool has_profiles = ReadProfiles(files);
    for (const std::string& file : files) {
      CheckStop(stop_);
      ReadOne(file);
    }
    // What stands where another run's results do is what a failed run left.
    std::erase_if(foreign_, [&](const std::string& file) {
      const bool of_run = patterns_.contains(RunPattern(file));
      if (of_run) unread_.push_back(file);
      return of_run;
    });
    if (!has_profiles && patterns_.empty()) {
      throw ForeignFile(fmt::format("{}: this folder holds no benchmark results{}", folder_.path,
                                    unread_.empty() ? "" : " in a known format"));
    }
    if (!unread_.empty()) {
      findings_.Fail(FindingCode::kSkippedFiles,
                     fmt::format("these look like results, but could not be read: {}; write them "
                                 "in a known format, or move them out of the folder",
                                 Listed(unread_)));
    }
    if (!empty_.empty()) {
      findings_.Fail(FindingCode::kSkippedFiles,
                     fmt::format("these hold no results: {}; run them again, or move them out of "
                                 "the folder",
                                 Listed(empty_)));
    }
    if (!foreign_.empty()) {
      findings_.Warn(FindingCode::kSkippedFiles, "not benchmark results: " + Listed(foreign_));
    }
  }

 private:
  // Takes their files out of `files`, and returns whether there were any.
  bool ReadProfiles(std::vector<std::string>& files) {
    const bool named = std::ranges::any_of(files, IsProfileName);
    std::vector<std::string> traces;
    std::erase_if(files, [&](const std::string& file) {
      if (named && BelongsToProfile(file)) return true;
      if (!IsFoundTrace(file)) return false;
      traces.push_back(file);
      return true;
    });
    if (!named && traces.empty()) return false;
    const std::vector<Input> profiles = profile::EachRun({folder_}, std::nullopt, stop_);
    try {
      for (const Input& profile : profiles) ReadProfileResults(profile, sink_, findings_, stop_);
    } catch (const ForeignFile&) {
      // Beside results, a trace of something other than steps is no result itself.
      if (named || profiles.size() > 1 || files.empty()) throw;
      foreign_ = std::move(traces);
      return false;
    }
    if (profiles.size() > 1) {
      findings_.Info(FindingCode::kProfileRepeats,
                     fmt::format("{}: each of its {} folders of profiles is a repeat", folder_.path,
                                 profiles.size()));
    }
    std::erase_if(files, BelongsToProfile);
    return true;
  }

  // It is results only if it reads without a fault, and has a figure.
  void ReadFreeText(const Source& source) {
    const auto has_figure = [](const pb::BenchmarkEntry& entry) {
      return entry.wall_time() > 0 || entry.throughput() > 0 ||
             std::ranges::any_of(entry.metrics(), [](const auto& one) { return one.value() > 0; });
    };
    pb::TestResults results;
    Findings own;
    try {
      ReadAnyForm(
          source, [&](const auto& entry) { *results.mutable_entries()->add_entry() = entry; },
          results, own);
    } catch (const InputError& error) {
      throw ForeignFile(error.what());
    }
    if (std::ranges::none_of(results.entries().entry(), has_figure))
      throw ForeignFile(source.name() + ": it has no figures");
    findings_.Add(own.list());
    Feed(source.name(), results, sink_);
  }

  void ReadOne(const std::string& file) {
    const auto source = Source::Open({file}, stop_);
    if (NeverHoldsResults(file, source->bytes())) return foreign_.push_back(file);
    try {
      if (IsFreeText(file, source->bytes())) {
        ReadFreeText(*source);
      } else if (!ReadFile({file}, *source, sink_, findings_, stop_) && !MayWellBeEmpty(file)) {
        empty_.push_back(file);
      }
      patterns_.insert(RunPattern(file));
    } catch (const ForeignFile&) {
      const bool results = IsProfile(source->bytes()) || LooksLikeResults(file, source->bytes());
      (results ? unread_ : foreign_).push_back(file);
    }
  }

  const Input& folder_;
  ResultSink& sink_;
  Findings& findings_;
  const std::stop_token& stop_;
  std::set<std::string> patterns_;  // Of the files that were read.
  std::vector<std::string> unread_;
  std::vector<std::string> empty_;
  std::vector<std::string> foreign_;
};

}  // namespace

void ReadResults(const Input& input, ResultSink& sink, Findings& findings,
                 const std::stop_token& stop) {
  if (input.held) return ReadProfileResults(input, sink, findings, stop);
  std::error_code missing;
  if (input.bytes || !std::filesystem::is_directory(input.path, missing)) {
    ReadFile(input, *Source::Open(input, stop), sink, findings, stop);
    return;
  }
  FolderReader(input, sink, findings, stop).Read();
}

std::vector<Input> WithRanksJoined(std::vector<Input> inputs, const std::stop_token& stop) {
  if (inputs.size() < 2) return inputs;
  const auto is_profile = [](const std::string& file) {
    return profile::CanReopen({file}) && (BelongsToProfile(file) || IsFoundTrace(file));
  };
  const auto profiles = std::ranges::stable_partition(inputs, [&](const Input& input) {
    std::error_code missing;
    return input.bytes || !(std::filesystem::is_directory(input.path, missing)
                                ? std::ranges::all_of(FilesUnder(input.path), is_profile)
                                : is_profile(input.path));
  });
  if (profiles.size() < 2) return inputs;
  const std::vector<Input> runs =
      profile::EachRun({profiles.begin(), profiles.end()}, std::nullopt, stop);
  inputs.erase(profiles.begin(), profiles.end());
  inputs.insert(inputs.end(), runs.begin(), runs.end());
  return inputs;
}

bool ReadOtherFormat(const Source& source, pb::TestResults& results, Findings& findings) {
  const EntryVisitor keep = [&](const pb::BenchmarkEntry& entry) {
    *results.mutable_entries()->add_entry() = entry;
  };
  if (message::FormOf(source.bytes()) == message::Form::kBinary &&
      message::HasControlBytes(source.bytes())) {
    return false;
  }
  std::string text = TextOf(source);
  if (!StartsJson(text)) {
    return ReadGoResults(text, keep, results) ||
           ReadCsvResults(text, source.name(), keep, results, findings);
  }
  try {
    return ReadJsonResults(std::move(text), source.name(), keep, results, findings) ==
           JsonForm::kOther;
  } catch (const ForeignFile&) {
    return false;
  }
}

WholeResults::WholeResults(Visitor visit)
    : visit_(std::move(visit)), results_(std::make_unique<pb::TestResults>()) {}

WholeResults::~WholeResults() = default;

void WholeResults::AddEntry(const pb::BenchmarkEntry& entry) {
  *results_->mutable_entries()->add_entry() = entry;
}

void WholeResults::EndFile(const std::string& file, const pb::TestResults& header) {
  results_->MergeFrom(header);
  visit_(file, *results_);
  results_->Clear();
}

void Feed(const std::string& file, pb::TestResults& results, ResultSink& sink) {
  for (const pb::BenchmarkEntry& entry : results.entries().entry()) sink.AddEntry(entry);
  results.clear_entries();
  sink.EndFile(file, results);
}

void SaveResults(const std::vector<std::pair<std::string, const pb::TestResults*>>& files,
                 Findings& findings) {
  std::deque<OutputFile> drafts;
  for (const auto& [path, results] : files) {
    OutputFile& out = drafts.emplace_back(path);
    message::Write(
        *results, message::Form::kBinary, path, [&](std::string_view piece) { out.Write(piece); },
        findings);
    out.Flush();
  }
  std::size_t done = 0;
  try {
    for (; done < drafts.size(); ++done) drafts[done].Commit();
  } catch (const Error&) {
    std::error_code ignored;
    while (done > 0) std::filesystem::remove(files[--done].first, ignored);
    throw;
  }
}

}  // namespace xplainer::bench
