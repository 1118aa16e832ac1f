#include "bench/history.h"

#include <fmt/format.h>
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

#include <algorithm>
#include <bit>
#include <cctype>
#include <filesystem>
#include <set>
#include <tuple>
#include <unordered_map>
#include <utility>

#include "base/strings.h"
#include "base/unicode.h"
#include "bench/look_alikes.h"
#include "bench/private_data.h"
#include "bench/sealed.h"
#include "table/columns.h"
#include "xplainer/test_log.pb.h"

namespace xplainer::bench {
namespace {

constexpr std::size_t kSequenceDigits = 8;
constexpr std::string_view kLatest = "latest";

// The part of a file's name that tells its commit.
std::string SlugOf(std::string_view commit) {
  constexpr std::size_t kLongestCommit = 40;
  std::string slug(commit.substr(0, kLongestCommit));
  std::ranges::replace_if(slug, [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
  return "-" + slug + "-";
}

std::uint64_t DigestOf(const google::protobuf::Message& message, std::uint64_t seed) {
  std::string bytes = std::to_string(seed) + ":";
  {
    google::protobuf::io::StringOutputStream stream(&bytes);
    google::protobuf::io::CodedOutputStream coded(&stream);
    // Or else a map's order would change from run to run.
    coded.SetSerializationDeterministic(true);
    std::ignore = message.SerializeToCodedStream(&coded);
  }
  return std::hash<std::string>()(bytes);
}

// One for each entry, which stands for all else that the file says too.
std::vector<std::uint64_t> EntryDigests(pb::TestResults& results) {
  pb::BenchmarkEntries entries = std::move(*results.mutable_entries());
  results.clear_entries();
  const std::uint64_t header = DigestOf(results, 0);
  std::vector<std::uint64_t> digests;
  for (pb::BenchmarkEntry& entry : *entries.mutable_entry()) {
    // Whether or not it was filed with its name sealed.
    std::string name = std::exchange(*entry.mutable_name(), DigestOfText(entry.name()));
    digests.push_back(DigestOf(entry, header));
    entry.set_name(std::move(name));
  }
  *results.mutable_entries() = std::move(entries);
  return digests;
}

// What a history holds of one commit, and its last number, as one look at the folder shows them.
class Filed {
 public:
  Filed(const std::string& history, const std::string& commit, const std::stop_token& stop) {
    Findings unheard;
    WholeResults sink([&](const std::string&, pb::TestResults& results) {
      DropPrivateData(results, unheard);
      for (const std::uint64_t digest : EntryDigests(results)) ++counts_[digest];
    });
    const std::string slug = SlugOf(commit);
    std::error_code missing;
    for (std::filesystem::directory_iterator at(history, missing), end; !missing && at != end;
         at.increment(missing)) {
      const std::optional<std::uint64_t> sequence = SequenceOf(at->path());
      if (!sequence) continue;
      last_ = std::max(last_, *sequence);
      if (at->path().filename().string().substr(kSequenceDigits).starts_with(slug))
        ReadResults({at->path()}, sink, unheard, stop);
    }
  }

  std::uint64_t last() const { return last_; }

  // Whether all these entries are there. Each that is there answers for only one.
  bool Claim(const std::vector<std::uint64_t>& digests) {
    std::size_t taken = 0;
    for (; taken < digests.size() && counts_[digests[taken]] > 0; ++taken)
      --counts_[digests[taken]];
    if (taken == digests.size()) return true;
    while (taken > 0) ++counts_[digests[--taken]];
    return false;
  }

 private:
  std::uint64_t last_ = 0;
  std::unordered_map<std::uint64_t, std::size_t> counts_;
};

// Only a hash has a short form: the build "1234" is not "12345678", nor "v1.2" "v1.2-beta".
bool Abbreviates(std::string_view brief, std::string_view hash) {
  constexpr std::size_t kShortestPrefix = 4;
  constexpr std::size_t kShortestHash = 7;
  constexpr std::size_t kLongestBuildNumber = 19;
  const bool number = hash.size() <= kLongestBuildNumber &&
                      hash.find_first_not_of("0123456789") == std::string_view::npos;
  return brief.size() >= kShortestPrefix && hash.size() >= kShortestHash && !number &&
         hash.find_first_not_of("0123456789abcdefABCDEF") == std::string_view::npos &&
         hash.starts_with(brief);
}

void Stamp(pb::TestResults& run, const Addition& addition, Findings& findings) {
  if (const std::string own = CommitOf(run); !own.empty() && own != addition.commit &&
                                             !Abbreviates(addition.commit, own) &&
                                             !Abbreviates(own, addition.commit)) {
    findings.Warn(
        FindingCode::kOtherCommit,
        fmt::format("results that name the commit {} were filed under {}", own, addition.commit));
  }
  run.mutable_commit_id()->set_hash(ValidUtf8(addition.commit));
  if (addition.machine) {
    run.mutable_machine_configuration()->set_hostname(ValidUtf8(*addition.machine));
  }
  DropPrivateData(run, findings);
}

// Files that only hold entries become one; the others keep their own machine and process.
std::vector<pb::TestResults> NewResults(const std::vector<Input>& inputs, const Addition& addition,
                                        Filed& filed, Findings& findings,
                                        const std::stop_token& stop) {
  std::vector<pb::TestResults> runs(1);
  std::set<std::filesystem::path> read;
  std::vector<std::string> repeated;
  std::vector<std::string> empty;
  WholeResults sink([&](const std::string& file, pb::TestResults& results) {
    if (results.entries().entry().empty()) {
      if (!MayWellBeEmpty(file)) empty.push_back(file);
      return;
    }
    pb::BenchmarkEntries entries = std::move(*results.mutable_entries());
    results.clear_entries();
    const bool bare = results.ByteSizeLong() == 0;
    *results.mutable_entries() = std::move(entries);
    Stamp(results, addition, findings);
    std::error_code piped;
    const std::filesystem::path path = std::filesystem::canonical(file, piped);
    if ((!piped && !read.insert(path).second) || filed.Claim(EntryDigests(results))) {
      repeated.push_back(file);
    } else {
      (bare ? runs[0] : runs.emplace_back()).MergeFrom(results);
    }
  });
  for (const Input& input : WithRanksJoined(inputs, stop)) ReadResults(input, sink, findings, stop);
  // A history must not hold a part of a commit's results as if it were all.
  for (const Finding& finding : findings.list()) {
    if (HasCode(finding, FindingCode::kSkippedFiles) && finding.severity == Severity::kError)
      throw InputError(finding.message + ". Nothing was added");
  }
  if (!runs[0].has_entries()) runs.erase(runs.begin());
  if (!repeated.empty()) {
    findings.Info(FindingCode::kAlreadyFiled,
                  fmt::format("the commit has the results of {} already, and "
                              "they count once",
                              Listed(repeated)));
  }
  if (!empty.empty() || (runs.empty() && repeated.empty())) {
    throw InputError(fmt::format("{}: there are no results in it to add",
                                 empty.empty() ? inputs.front().path : empty.front()));
  }
  return runs;
}

// In the order first added.
std::vector<std::string> CommitsOf(const std::string& history, const std::vector<Origin>& origins) {
  std::vector<std::string> commits;
  std::set<std::string_view> seen = {""};
  for (const std::size_t place : InOrderAdded(origins)) {
    if (seen.insert(origins[place].commit).second) commits.push_back(origins[place].commit);
  }
  if (commits.empty()) {
    throw InputError(fmt::format("{}: it names no commits; `bench add` makes a history", history));
  }
  return commits;
}

std::string ResolveCommit(const std::string& history, std::vector<std::string> commits,
                          const std::string& asked) {
  if (std::ranges::count(commits, asked) > 0) return asked;
  const std::string latest = commits.back();
  if (asked == kLatest) return commits.back();
  std::erase_if(commits, [&](const std::string& commit) {
    return !Abbreviates(asked, commit) && !Abbreviates(commit, asked);
  });
  if (commits.size() == 1) return commits.front();
  throw UsageError(
      commits.empty()
          ? fmt::format("{}: it has no commit '{}'; the latest is {}", history, asked, latest)
          : fmt::format("{}: '{}' may be {}; give more of it", history, asked, Listed(commits)));
}

// Keeps only where each file came from.
class Catalogue : public Suite {
 public:
  Catalogue() : Suite({}) {}
  void AddEntry(const pb::BenchmarkEntry& /*entry*/) override {}
};

}  // namespace

std::optional<std::uint64_t> SequenceOf(const std::string& file) {
  const std::string name = std::filesystem::path(file).filename();
  if (name.find('-') != kSequenceDigits || !name.ends_with(".results.pb")) return std::nullopt;
  return ParseNumber<std::uint64_t>(name.substr(0, kSequenceDigits));
}

std::vector<std::size_t> InOrderAdded(const std::vector<Origin>& origins) {
  // Files that were put there by other means come first, by their own start times.
  std::vector<std::tuple<std::uint64_t, std::int64_t, std::size_t>> keys;
  for (const Origin& origin : origins) {
    const std::optional<std::uint64_t> sequence = SequenceOf(origin.file);
    keys.emplace_back(sequence.value_or(0), sequence ? 0 : origin.start_time, keys.size());
  }
  std::ranges::sort(keys);
  std::vector<std::size_t> places(keys.size());
  std::ranges::transform(keys, places.begin(), [](const auto& key) { return std::get<2>(key); });
  return places;
}

Report AddToHistory(const std::string& history, const std::vector<Input>& inputs,
                    const Addition& addition, const std::stop_token& stop) {
  if (Trim(addition.commit).empty()) throw UsageError("--commit is empty; give the commit's id");
  for (const Input& input : inputs) {
    std::error_code missing;
    if (!input.bytes && std::filesystem::equivalent(history, input.path, missing)) {
      throw UsageError(fmt::format("{}: this is the history itself; give new results", history));
    }
  }
  Findings findings;
  Filed filed(history, addition.commit, stop);
  std::vector<pb::TestResults> runs = NewResults(inputs, addition, filed, findings, stop);
  // Writers that overlap may take the same number, and then either order is right. The digest keeps
  // unlike results apart without a lock, which shared and synchronised folders often lack.
  std::uint64_t digest = 0;
  for (const pb::TestResults& run : runs) digest = DigestOf(run, digest);
  Table added("added", {column::Text("file"), column::Text("commit"), column::Text("machine"),
                        column::Integer("entries")});
  std::vector<std::pair<std::string, const pb::TestResults*>> files;
  for (const pb::TestResults& run : runs) {
    files.emplace_back(fmt::format("{}/{:0{}}{}{:016x}-{}.results.pb", history, filed.last() + 1,
                                   kSequenceDigits, SlugOf(addition.commit), digest, files.size()),
                       &run);
    const std::string machine = MachineOf(run).Label();
    added.AddRow(
        {files.back().first, addition.commit, TextOrNull(machine), run.entries().entry_size()});
  }
  if (std::error_code error; !std::filesystem::create_directories(history, error) && error) {
    throw UsageError(
        fmt::format("{}: cannot keep a history here: {}; give a folder", history, error.message()));
  }
  SaveResults(files, findings);
  Suite checked({});
  for (std::size_t i = 0; i < runs.size(); ++i) Feed(files[i].first, runs[i], checked);
  checked.Finish("", findings);
  return {{std::move(added)}, findings.list()};
}

bool HoldsResultsOf(Suite filed, Suite candidate) {
  Suite::SettleNames({&filed, &candidate});
  const auto sorted = [](const Series& series) {
    // As bits, since a value may not be a number.
    std::vector<std::uint64_t> bits(series.values.size());
    std::ranges::transform(series.values, bits.begin(),
                           [](double value) { return std::bit_cast<std::uint64_t>(value); });
    std::ranges::sort(bits);
    return bits;
  };
  bool any = false;
  for (const Benchmark& benchmark : candidate.benchmarks()) {
    const Benchmark* twin = filed.Find(benchmark.name);
    if (twin == nullptr) continue;
    for (const Series& series : benchmark.series) {
      const Series* held = twin->Find(series.metric);
      if (held == nullptr) continue;
      if (!std::ranges::includes(sorted(*held), sorted(series))) return false;
      any = true;
    }
  }
  return any;
}

bool ReadCommit(const Input& history, const std::string& commit, const Suite& candidate,
                Suite& base, Findings& findings, const std::stop_token& stop) {
  Catalogue catalogue;
  ReadResults(history, catalogue, findings, stop);
  const std::vector<std::string> commits = CommitsOf(history.path, catalogue.origins());
  std::string chosen = ResolveCommit(history.path, commits, commit);
  Suite filed(candidate.selection());
  for (const Origin& origin : catalogue.origins()) {
    if (origin.commit == chosen)
      ReadResults(history.bytes ? history : Input{origin.file}, filed, findings, stop);
  }
  const bool own = HoldsResultsOf(std::move(filed), candidate);
  const bool steps_back = own && commit == kLatest && commits.size() > 1;
  if (steps_back) {
    chosen = commits[commits.size() - 2];
    findings.Info(
        FindingCode::kBaseCommit,
        fmt::format("the base is the commit {}, since {} holds the candidate's own results", chosen,
                    commits.back()));
  } else if (chosen != commit) {
    findings.Info(FindingCode::kBaseCommit, "the base is the commit " + chosen);
  }

  const Machine wanted = candidate.origins().empty() ? Machine() : candidate.origins()[0].machine;
  const auto likeness = [&](const Origin& origin) {
    return std::pair(origin.machine.hardware == wanted.hardware,
                     origin.machine.host == wanted.host);
  };
  std::vector<Origin> origins = catalogue.origins();
  std::erase_if(origins, [&](const Origin& origin) { return origin.commit != chosen; });
  const auto best = likeness(std::ranges::max(origins, {}, likeness));
  const std::size_t unlike =
      std::erase_if(origins, [&](const Origin& origin) { return likeness(origin) != best; });
  std::set<std::string> machines;
  for (const Origin& origin : origins) {
    machines.insert(origin.machine.Label());
    ReadResults(history.bytes ? history : Input{origin.file}, base, findings, stop);
  }
  const std::string listed = Listed({machines.begin(), machines.end()});
  if (machines.size() > 1) {
    findings.Warn(FindingCode::kMixedMachines, "the base mixes results from " + listed);
  } else if (unlike > 0) {
    findings.Info(FindingCode::kBaseMachine,
                  "the base is the commit's results from the machine most like "
                  "the candidate's: " +
                      (listed.empty() ? "unnamed" : listed));
  }
  return !own || steps_back;
}

}  // namespace xplainer::bench
