#include "bench/go_results.h"

#include <algorithm>
#include <map>
#include <vector>

#include "base/strings.h"
#include "base/unicode.h"
#include "bench/rows.h"
#include "bench/settings.h"
#include "xplainer/test_log.pb.h"

namespace xplainer::bench {
namespace {

using GoLine = std::vector<std::string_view>;

constexpr std::string_view kGoPrefix = "Benchmark";

// "BenchmarkJoin-8  1000  898.6 ns/op  48 B/op": a name, iterations, and values with their units.
bool IsGoResult(const GoLine& words) {
  if (words.size() < 4 || words.size() % 2 != 0 || !words[0].starts_with(kGoPrefix) ||
      !ParseNumber<std::int64_t>(words[1])) {
    return false;
  }
  for (std::size_t i = 2; i < words.size(); i += 2) {
    if (!ParseReal(words[i]) || ParseReal(words[i + 1])) return false;
  }
  return true;
}

void AddGoMeasures(const GoLine& words, pb::BenchmarkEntry& entry) {
  entry.set_iters(*ParseNumber<std::int64_t>(words[1]));
  for (std::size_t i = 2; i < words.size(); i += 2) {
    const double value = *ParseReal(words[i]);
    const std::string_view unit = words[i + 1];
    if (unit == "ns/op") {
      AddMeasure(entry, kWallTime, value, unit);
    } else if (unit == "MB/s") {
      entry.set_throughput(value);
    } else {
      AddMeasure(entry, unit, value);
    }
  }
}

// "--- FAIL: BenchmarkJoin-8" may follow the name, on its line. Returns false for any other line.
bool ReadGoFailure(const GoLine& words, pb::BenchmarkEntry& entry) {
  const auto dashes = std::ranges::find(words, "---");
  if (words.end() - dashes >= 3 && dashes[2].starts_with(kGoPrefix)) {
    SetName(entry, dashes[2]);
    if (dashes[1] == "SKIP:") AddSkip(entry, "");
    if (dashes[1] == "FAIL:") AddText(entry, kFailureKey, "FAIL");
    return !entry.extras().empty();
  }
  // A panic, or a package that does not build, ends only with this.
  if (words.size() < 2 || words[0] != "FAIL") return false;
  SetName(entry, words[1]);
  AddText(entry, kFailureKey, "FAIL");
  return true;
}

}  // namespace

bool ReadGoResults(std::string_view text, const EntryVisitor& visit, pb::TestResults& header) {
  if (!Contains(text, "/op") && !Contains(text, "goarch:")) return false;
  std::vector<std::string_view> lines = Split(text, Contains(text, "\n") ? '\n' : '\r');
  if (std::ranges::none_of(lines, [](std::string_view line) {
        return Trim(line).starts_with("goarch: ") || IsGoResult(Words(line));
      })) {
    return false;
  }
  header.set_name(std::string(kGoTest));
  // A line such as "pkg: a/b" or "model: small" holds for the results below it.
  std::map<std::string, std::string_view> settings;
  pb::BenchmarkEntry entry;
  for (const std::string_view line : lines) {
    const GoLine words = Words(line);
    if (words.size() < 2) continue;
    if (const std::string_view key = words[0].substr(0, words[0].size() - 1);
        words[0].ends_with(':') && line.starts_with(key) && !Contains(key, ".") &&
        KindOfKey(key) < KeyKind::kUnclear) {
      settings[Lower(key)] = Trim(line.substr(words[0].size()));
    }
    if (words[0] == "cpu:") {
      header.mutable_machine_configuration()->mutable_cpu_info()->set_cpu_info(
          ValidUtf8(Trim(line.substr(line.find(':') + 1))));
    }
    entry.Clear();
    if (IsGoResult(words)) {
      SetName(entry, words[0]);
      AddGoMeasures(words, entry);
    } else if (!ReadGoFailure(words, entry)) {
      continue;
    }
    for (const auto& [key, value] : settings) AddText(entry, key, value);
    visit(entry);
  }
  return true;
}

}  // namespace xplainer::bench
