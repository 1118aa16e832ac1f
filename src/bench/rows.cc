#include "bench/rows.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>
#include <utility>

#include "base/strings.h"
#include "bench/settings.h"
#include "xplainer/test_log.pb.h"

namespace xplainer::bench {
namespace {

using Role = Heading::Role;

// Headings in lower case, without their spaces, hyphens and underscores.
constexpr auto kRoles = std::to_array<std::pair<Role, std::string_view>>({
    {Role::kName, "name benchmark benchmarkname test testname"},
    {Role::kCommand, "command"},
    {Role::kMetric, "metric metricname"},
    {Role::kUnit, "unit units timeunit"},
    {Role::kValue, "value result"},
    {Role::kTime, "walltime realtime time duration elapsed seconds cputime"},
    {Role::kIterations, "iterations iters"},
    {Role::kRunType, "runtype"},
    {Role::kFailed, "erroroccurred failed skipped"},
    {Role::kFailure, "errormessage skipmessage"},
    {Role::kStatus, "status outcome exitcode returncode"},
    {Role::kLabel, "label"},
    {Role::kBookkeeping,
     "run repeat repetition repetitions repetitionindex trial sample index id date timestamp "
     "runname familyindex perfamilyinstanceindex aggregatename aggregateunit"},
});

// The first three mark a row as Google Benchmark's.
constexpr auto kHarnessFields = std::to_array<std::string_view>(
    {"iterations", "real_time", "time_unit", "name", "cpu_time", "run_name", "run_type",
     "family_index", "per_family_instance_index", "repetitions", "repetition_index", "threads",
     "aggregate_name", "aggregate_unit", "label", "error_occurred", "error_message", "skipped",
     "skip_message"});
constexpr std::uint32_t kHarnessMark = 0b111;

constexpr std::string_view kHyperfineParameter = "parameter_";

std::optional<Role> RoleOf(std::string_view heading) {
  const std::string key = Squeezed(heading);
  if (key.empty()) return Role::kBookkeeping;
  for (const auto& [role, names] : kRoles) {
    if (std::ranges::count(Words(names), key) > 0) return role;
  }
  return std::nullopt;
}

std::string_view TimeMetric(std::string_view heading) {
  return Lower(heading).starts_with("cpu") ? kCpuTime : kWallTime;
}

bool IsOneOf(std::string_view text, std::string_view words) {
  return std::ranges::count(Words(words), Lower(text)) > 0;
}

// There are more ways to say what went wrong than that all went well.
bool IsGoodStatus(std::string_view status) {
  return status.empty() ||
         IsOneOf(status,
                 "ok okay good pass passed success successful succeeded done complete completed "
                 "finished true 0 200");
}

// With numbers in them, these columns are metrics.
bool TellsOfFailure(const Heading& heading, std::string_view text) {
  if (text.empty() || std::isalpha(static_cast<unsigned char>(text.front())) == 0) return false;
  if (heading.quantity != Quantity::kUnknown)
    return IsOneOf(text, "oom error fail failed timeout crash crashed");
  if (IsOneOf(heading.text, "success passed ok")) return IsOneOf(text, "false no");
  return IsOneOf(heading.text, "error exception") &&
         !IsOneOf(text, "false no none null na n/a nan");
}

// "latency_ms" is in milliseconds, but "sleep_10_ms" only names its case.
std::string_view TimeUnitInName(std::string_view name) {
  if (name.ends_with(')') || name.ends_with(']')) name.remove_suffix(1);
  const std::size_t gap = name.find_last_of("_ ([");
  if (gap == std::string_view::npos || !UnitsPerSecond(name.substr(gap + 1))) return {};
  const std::string_view stem = Trim(name.substr(0, gap));
  const std::string_view before = stem.substr(stem.find_last_of("_ /") + 1);
  return ParseReal(before) || Lower(before) == "per" ? std::string_view() : name.substr(gap + 1);
}

// "peak_memory_mb" does, but "memory_copy" and "memory_copy_10_mb" only name their case.
bool EndsWithBytes(std::string_view name) {
  const std::string words = AsWords(name);
  const std::size_t gap = words.rfind('_');
  if (!IsOneOf(words.substr(gap + 1), "bytes kb kib mb mib gb gib")) return false;
  const std::string_view stem = std::string_view(words).substr(0, gap);
  return !ParseReal(stem.substr(stem.rfind('_') + 1));
}

// "12.5 ms" is a number and a unit.
std::optional<double> ParseQuantity(std::string_view text, std::string_view& unit) {
  if (const std::optional<double> number = ParseReal(text)) return number;
  const std::size_t end = text.find_first_not_of("0123456789.+-eE");
  if (end == std::string_view::npos) return std::nullopt;
  const std::string_view suffix = Trim(text.substr(end));
  const bool known = UnitsPerSecond(suffix) || suffix == "%" || suffix.ends_with("/s");
  const std::optional<double> number = known ? ParseReal(text.substr(0, end)) : std::nullopt;
  if (number) unit = suffix;
  return number;
}

}  // namespace

Heading::Heading(std::string_view heading) : text(heading) {
  std::string_view stem = Trim(heading);
  if (const std::size_t open = stem.find_last_of("([");
      open != std::string_view::npos && (stem.back() == ')' || stem.back() == ']')) {
    unit = Trim(stem.substr(open + 1, stem.size() - open - 2));
    stem = Trim(stem.substr(0, open));
  } else if (const std::size_t gap = stem.find_last_of("_ ");
             gap != std::string_view::npos && UnitsPerSecond(stem.substr(gap + 1)) &&
             !Lower(stem.substr(0, gap)).ends_with("per")) {
    unit = stem.substr(gap + 1);
    if (RoleOf(stem.substr(0, gap))) stem = stem.substr(0, gap);
  } else if (UnitsPerSecond(stem)) {
    unit = stem;
    stem = kWallTime;
  }
  role = RoleOf(stem).value_or(Role::kOther);
  metric = role == Role::kTime ? TimeMetric(stem) : stem;
  if (role == Role::kOther) quantity = QuantityOf(metric, unit);
  if (role == Role::kOther) tally = TallyOf(metric);
  directed = role == Role::kValue || role == Role::kTime || quantity != Quantity::kUnknown;
  statistic = Lower(Trim(heading));
  if (const auto* own = std::ranges::find(kHarnessFields, heading); own != kHarnessFields.end())
    harness_bit = 1U << (own - kHarnessFields.begin());
}

std::optional<double> ParseReal(std::string_view text) {
  return ParseNumber<double>(text.substr(text.starts_with('+') ? 1 : 0));
}

RowReader::RowReader(std::string file, const EntryVisitor& visit, Findings& findings)
    : file_(std::move(file)),
      findings_(findings),
      sweep_(visit),
      entry_(std::make_unique<pb::BenchmarkEntry>()) {}

RowReader::~RowReader() = default;

const Heading& RowReader::HeadingAt(std::size_t place, std::string_view heading) {
  if (place < recent_.size() && recent_[place]->text == heading) return *recent_[place];
  auto found = headings_.find(heading);
  if (found == headings_.end()) {
    found = headings_.emplace(heading, Heading(heading)).first;
    saw_harness_ = headings_.contains("real_time") && headings_.contains("iterations");
  }
  recent_.resize(std::max(recent_.size(), place + 1));
  return *(recent_[place] = &found->second);
}

void RowReader::Field(std::string_view heading, std::string_view text) {
  fields_.emplace_back(&HeadingAt(fields_.size(), heading), text);
}

void RowReader::NestedField(std::string path, std::string_view text) {
  nested_.emplace_back(std::move(path), text);
}

void RowReader::SortFields() {
  std::uint32_t unseen = 0;
  for (const auto& [heading, text] : fields_) unseen |= heading->harness_bit;
  row_.of_harness = (unseen & kHarnessMark) == kHarnessMark;
  for (const auto& [heading, text] : fields_) {
    // A counter may even have the name of a field that came before it.
    const bool own = (unseen & heading->harness_bit) != 0;
    unseen &= ~heading->harness_bit;
    if (row_.of_harness && !own && ParseReal(text)) {
      counters_.emplace_back(heading, text);
    } else if (!row_.command.empty() && heading->text.starts_with(kHyperfineParameter)) {
      arguments_.emplace_back(heading, text);
    } else if (!row_.of_harness || (own ? heading->text != "threads" : !text.empty())) {
      SortField(*heading, text);
    }
  }
  for (const auto& [path, text] : nested_) {
    auto found = headings_.find(path);
    if (found == headings_.end()) {
      found = headings_.emplace(path, Heading(path)).first;
      // As "failed" does in an object of "metrics".
      if (found->second.tally == Tally::kNone &&
          IsOneOf(path.substr(0, path.find('.')), "metrics results result summary"))
        found->second.tally = TallyOf(path.substr(path.find('.') + 1));
    }
    ReadTally(found->second, text);
  }
  if (!row_.failure && row_.completed && row_.completed < row_.sent)
    row_.failure = "fewer requests completed than were sent";
}

void RowReader::ReadTally(const Heading& heading, std::string_view text) {
  if (heading.tally == Tally::kSent) {
    row_.sent = ParseReal(text);
  } else if (heading.tally == Tally::kCompleted) {
    row_.completed = ParseReal(text);
  } else if (heading.tally == Tally::kFailures || heading.tally == Tally::kFlag) {
    const std::optional<double> count = ParseReal(text.substr(0, text.find('%')));
    if (!row_.failure &&
        (count ? heading.tally == Tally::kFailures && *count > 0 : IsOneOf(text, "true yes")))
      row_.failure = heading.text;
  }
}

void RowReader::SortField(const Heading& known, std::string_view text) {
  switch (known.role) {
    case Role::kCommand:
      row_.command = Trim(text);
      break;
    case Role::kName:
      if (row_.name.empty()) row_.name = Trim(text);
      break;
    case Role::kMetric:
      row_.metric = Trim(text);
      break;
    case Role::kUnit:
      row_.unit = Trim(text);
      break;
    case Role::kIterations:
      row_.iterations = ParseNumber<std::int64_t>(text).value_or(0);
      break;
    case Role::kRunType:
      row_.run_type = text;
      break;
    case Role::kFailed:
      // A server's results count the requests that failed.
      if (ParseReal(text) > 0 || IsOneOf(text, "true yes")) {
        if (!row_.failure) row_.failure = known.text;
        row_.skipped = IsOneOf(known.text, "skipped");
      } else if (known.text == "error_occurred" && text == "false" && row_.of_harness) {
        // So Google Benchmark's CSV marks a skip, before the message.
        row_.skipped = true;
      }
      break;
    case Role::kFailure:
      if (!text.empty()) row_.failure = text;
      break;
    case Role::kStatus:
      if (!row_.failure && !IsGoodStatus(Trim(text))) row_.failure = text;
      row_.skipped |= IsOneOf(Trim(text), "skip skipped");
      break;
    case Role::kLabel:
      row_.label = text;
      break;
    case Role::kBookkeeping:
      break;
    case Role::kValue:
    case Role::kTime:
    case Role::kOther:
      if (TellsOfFailure(known, text)) row_.failure = text;
      if (known.tally != Tally::kNone) ReadTally(known, text);
      row_.has_value |= known.role == Role::kValue;
      figures_.emplace_back(&known, text);
  }
}

// Google Benchmark follows a benchmark's repeats with their mean, median and so on. Its old
// versions and its CSV mark these only by their names.
bool RowReader::SkipsAggregate() {
  static constexpr std::array<std::string_view, 6> kSuffixes = {"_mean", "_median", "_stddev",
                                                                "_cv",   "_BigO",   "_RMS"};
  if (!saw_harness_ && row_.run_type != "aggregate") return false;
  const std::string_view stem = row_.name.substr(0, row_.name.rfind('_'));
  const std::string_view suffix = row_.name.substr(stem.size());
  const bool aggregate =
      row_.run_type.empty()
          ? std::ranges::count(kSuffixes, suffix) > 0 &&
                (suffix == "_BigO" || suffix == "_RMS" || repeated_.contains(stem) ||
                 repeated_.contains(std::string(stem) + "_mean"))
          : row_.run_type == "aggregate";
  if (!aggregate) {
    if (row_.name != last_name_) repeated_.insert(last_name_ = row_.name);
    return false;
  }
  if (suffix != "_mean" || repeated_.contains(stem)) return true;
  row_.name = stem;
  ++means_only_;
  return false;
}

std::string_view RowReader::MetricOfValue(std::string_view& unit) {
  if (!row_.metric.empty()) {
    const std::string lower = Lower(row_.metric);
    if (lower == kCpuTime) return kCpuTime;
    return lower == kWallTime || lower == "real_time" ? kWallTime : row_.metric;
  }
  if (UnitsPerSecond(unit)) return kWallTime;
  const auto [quantity, is_new] =
      quantities_.try_emplace(std::string(row_.name).append(1, '\0').append(unit));
  if (is_new) quantity->second = QuantityOf(row_.name, unit);
  if (quantity->second == Quantity::kRate) {
    // The name says what it counts, and in what time.
    if (unit.empty()) units_from_names_.emplace(row_.name);
    return kThroughput;
  }
  if (!unit.empty() || (IsMemory(quantity->second) && EndsWithBytes(row_.name))) return "value";
  unit = TimeUnitInName(row_.name);
  if (!unit.empty()) units_from_names_.emplace(row_.name);
  return kWallTime;
}

// An entry has one field for each time, so a second column would replace the first.
void RowReader::ClaimTime(std::string_view metric, const Heading& heading) {
  if (metric != kWallTime && metric != kCpuTime) return;
  const Heading*& from = metric == kWallTime ? row_.wall_time_from : row_.cpu_time_from;
  if (from != nullptr) {
    throw InputError(fmt::format("{}: both '{}' and '{}' give the {} of {}; rename or remove one",
                                 file_, from->text, heading.text, metric, row_.name));
  }
  from = &heading;
}

void RowReader::AddFigure(const Heading& heading, std::string_view text) {
  const bool other = heading.role == Role::kOther;
  if (other && text.empty()) return;
  std::string_view unit = heading.unit.empty() && !other ? row_.unit : heading.unit;
  const std::optional<double> number = ParseQuantity(text, unit);
  // Beside a value, a bare "time" says when it was measured.
  const bool stamp = row_.has_value && heading.role == Role::kTime && Lower(heading.text) == "time";
  const bool aside = row_.has_value && !(heading.counts_beside_value() && row_.metric.empty());
  if (stamp || (other && (aside || !number))) {
    // Another file may hold the same benchmark with another value.
    if (!AddPossibleSetting(*entry_, heading.text, text)) ignored_.insert(heading.text);
    return;
  }
  const std::string_view metric =
      heading.role == Role::kValue ? MetricOfValue(unit) : heading.metric;
  ClaimTime(metric, heading);
  assumed_seconds_ |=
      unit.empty() && metric == kWallTime && row_.metric.empty() && heading.text != kWallTime;
  AddMeasure(*entry_, metric, number.value_or(NAN), unit);
}

void RowReader::AddUnmeasured() {
  if (row_.command == row_.name) {
    AddText(*entry_, kCommandKey, "true");
  } else {
    AddPossibleSetting(*entry_, "command", row_.command);
  }
  for (const auto& [heading, text] : arguments_)
    AddArgument(*entry_, std::string_view(heading->text).substr(kHyperfineParameter.size()), text);
  for (const auto& [path, text] : nested_) AddPossibleSetting(*entry_, path, text);
}

void RowReader::AddCounter(const Heading& heading, std::string_view text) {
  const bool plain = heading.role == Role::kOther;
  const bool taken = heading.text == kWallTime || heading.text == kCpuTime;
  AddMeasure(*entry_,
             taken   ? "counter." + heading.text
             : plain ? heading.metric
                     : heading.text,
             *ParseReal(text), heading.unit);
}

// The CSV of pytest-benchmark and of hyperfine has statistics of the runs, in seconds.
bool RowReader::ReadSummary() {
  if (std::ranges::any_of(figures_, [](const auto& figure) { return figure.first->directed; }))
    return false;
  const auto statistic = [&](std::string_view name) -> std::optional<double> {
    const auto found = std::ranges::find_if(
        figures_, [&](const auto& figure) { return figure.first->statistic == name; });
    if (found == figures_.end()) return std::nullopt;
    return ParseReal(found->second).value_or(NAN);
  };
  const std::optional<double> mean = statistic("mean");
  const std::optional<double> rounds = statistic("rounds");
  if (!mean || (!rounds && row_.command.empty())) return false;
  saw_pytest_ |= rounds.has_value();
  AddSummary(*entry_, *mean, statistic("stddev").value_or(NAN), rounds.value_or(1));
  return true;
}

double RowReader::OfferParameters() {
  if (figures_.empty() || row_.of_harness) return 0;
  auto measure = std::ranges::find_if(figures_, [](const auto& figure) {
    return figure.first->directed && !IsMemory(figure.first->quantity);
  });
  if (measure == figures_.end()) --measure;
  bool others = false;
  for (auto figure = figures_.begin(); figure != figures_.end(); ++figure) {
    if (figure == measure || figure->first->directed || figure->second.empty()) continue;
    sweep_.AddCell(figure->first->text, figure->second, figure < measure);
    others = true;
  }
  std::string_view unit;
  return others ? ParseQuantity(measure->second, unit).value_or(0) : 0;
}

void RowReader::DropRow() {
  row_ = {};
  fields_.clear();
  figures_.clear();
  counters_.clear();
  arguments_.clear();
  nested_.clear();
}

bool RowReader::EndRow() {
  SortFields();
  if (row_.name.empty() && !IsStandardMetric(row_.metric)) row_.name = row_.metric;
  if (row_.name.empty()) row_.name = row_.command;
  const bool named = !row_.name.empty();
  if (named && !SkipsAggregate()) {
    entry_->Clear();
    SetName(*entry_, row_.name);
    entry_->set_iters(row_.iterations);
    if (!row_.label.empty()) AddText(*entry_, "label", row_.label);
    if (!row_.command.empty() || !nested_.empty()) AddUnmeasured();
    if (row_.failure) {
      row_.skipped ? AddSkip(*entry_, *row_.failure) : AddText(*entry_, kFailureKey, *row_.failure);
    } else if (ReadSummary()) {
      figures_.clear();
    } else {
      for (const auto& [heading, text] : figures_) AddFigure(*heading, text);
      for (const auto& [heading, text] : counters_) AddCounter(*heading, text);
    }
    const double measure = OfferParameters();
    sweep_.AddRow(*entry_, row_.metric, measure);
  }
  DropRow();
  return named;
}

std::string_view RowReader::harness() const {
  if (saw_harness_) return kGoogleBenchmark;
  return saw_pytest_ ? kPytestBenchmark : "";
}

void RowReader::Finish() {
  for (const std::string& column : sweep_.Finish()) ignored_.erase(column);
  if (assumed_seconds_) {
    findings_.Info(FindingCode::kAssumedSeconds,
                   "values with no unit or metric were read as wall times in seconds; a `unit` or "
                   "a `metric` column says otherwise");
  }
  if (!units_from_names_.empty()) {
    findings_.Info(
        FindingCode::kAssumedUnit,
        fmt::format("the unit of {} was taken from the name; a `unit` column says otherwise",
                    Listed({units_from_names_.begin(), units_from_names_.end()})));
  }
  if (!ignored_.empty()) {
    findings_.Info(FindingCode::kIgnoredColumns,
                   fmt::format("rows of one name are repeats, and these columns were not used: {}",
                               Listed({ignored_.begin(), ignored_.end()}, 8)));
  }
  if (means_only_ > 0) {
    findings_.Warn(FindingCode::kAggregatesOnly,
                   fmt::format("{}: for {} it has no repeats, so their mean counts as one; run "
                               "without --benchmark_report_aggregates_only",
                               file_, Counted(means_only_, "benchmark")));
  }
}

}  // namespace xplainer::bench
