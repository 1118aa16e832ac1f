#include "bench/suite.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "base/strings.h"
#include "bench/sealed.h"
#include "bench/waiting_entries.h"
#include "stats/gate.h"
#include "xplainer/test_log.pb.h"

namespace xplainer::bench {
namespace {

std::optional<Spread> SpreadOf(const pb::BenchmarkEntry& entry) {
  constexpr double kMostRounds = 1e15;
  if (entry.extras().empty()) return std::nullopt;
  const auto number = [&](std::string_view key) {
    const auto found = entry.extras().find(std::string(key));
    return found == entry.extras().end() ? NAN : found->second.double_value();
  };
  const double rounds = number(kRoundsKey);
  const double deviation = number(kDeviationKey);
  const bool plausible =
      rounds >= 2 && rounds < kMostRounds && std::abs(deviation / entry.wall_time()) < kMostRounds;
  if (!plausible) return std::nullopt;
  return Spread{deviation, static_cast<std::size_t>(rounds)};
}

bool Gates(const Series& series) { return series.direction != stats::Direction::kUnknown; }

// Returns whether it removed any.
template <class Unusable>
bool RemoveValues(Series& series, Unusable unusable) {
  std::size_t kept = 0;
  for (std::size_t i = 0; i < series.values.size(); ++i) {
    if (unusable(series.values[i])) continue;
    series.values[kept] = series.values[i];
    series.origins[kept++] = series.origins[i];
  }
  if (kept == series.values.size()) return false;
  series.values.resize(kept);
  series.origins.resize(kept);
  series.incomplete = true;
  return true;
}

// Names are taken as they are, but these look like slips in a sheet.
void ReportOddNames(const std::deque<Benchmark>& benchmarks, Findings& findings) {
  std::unordered_map<std::string, std::string_view> spellings(benchmarks.size());
  std::vector<std::string> alike;
  for (const Benchmark& benchmark : benchmarks) {
    // A row that is spelt otherwise is no case of its sweep, and so lacks the parameters too.
    std::string_view name = benchmark.name;
    if (Contains(name, "=")) name = name.substr(0, name.rfind('/', name.find('=')));
    const auto [first, is_new] = spellings.emplace(Lower(name), name);
    if (first->second != name)
      alike.push_back(fmt::format("{} from {}", benchmark.name, first->second));
  }
  if (!alike.empty())
    findings.Warn(FindingCode::kOddNames, "only letter case tells " + Listed(alike));
  if (benchmarks.size() < 2) return;
  const std::string& last = benchmarks.back().name;
  if (std::ranges::count(Words("total sum average mean"), Lower(last)) > 0) {
    findings.Warn(
        FindingCode::kOddNames,
        fmt::format("'{}' counts as a benchmark; remove it if it sums up the rest", last));
  }
}

}  // namespace

struct Suite::Complaints {
  std::vector<std::string> failed;
  std::vector<std::string> skipped;
  std::vector<std::string> not_finite;
  std::vector<std::string> zero;
  std::vector<std::string> mixed_units;
  std::vector<std::string> out_of_bounds;
  std::set<std::string> guessed;
  // Of metrics that do not gate.
  std::vector<std::string> other_not_finite;
  std::vector<std::string> other_mixed_units;
};

Suite::Suite(Selection selection)
    : selection_(std::move(selection)), waiting_(std::make_unique<WaitingEntries>()) {}

Suite::Suite(const Suite& other) : Suite(other.selection_) {
  for (const Benchmark& benchmark : other.benchmarks_) {
    Benchmark& own = benchmarks_[PlaceOf(benchmark.name)];
    own.series = benchmark.series;
    own.settings = benchmark.settings;
  }
  flaws_ = other.flaws_;
  origins_ = other.origins_;
  *waiting_ = *other.waiting_;
  settled_ = other.settled_;
}

Suite::Suite(Suite&& other) noexcept = default;
Suite::~Suite() = default;

const Series* Benchmark::Find(std::string_view metric) const {
  const auto found = std::ranges::find(series, metric, &Series::metric);
  return found == series.end() ? nullptr : &*found;
}

const Benchmark* Suite::Find(std::string_view name) const {
  const auto found = places_.find(name);
  return found == places_.end() ? nullptr : &benchmarks_[found->second];
}

std::size_t Suite::PlaceOf(const std::string& name) {
  if (!benchmarks_.empty() && benchmarks_[current_].name == name) return current_;
  if (const auto found = places_.find(name); found != places_.end()) return found->second;
  flaws_.emplace_back();
  benchmarks_.push_back({name});
  places_.emplace(benchmarks_.back().name, benchmarks_.size() - 1);
  return benchmarks_.size() - 1;
}

std::size_t Suite::Add(std::string_view metric, std::string_view unit, double value) {
  constexpr std::size_t kFewSeries = 16;
  if (unit.empty() && (metric == kWallTime || metric == kCpuTime)) unit = kSeconds;
  std::vector<Series>& all = benchmarks_[current_].series;
  Flaws& flaws = flaws_[current_];
  std::size_t place = 0;
  while (place < std::min(all.size(), kFewSeries) && all[place].metric != metric) ++place;
  if (place == kFewSeries) place = flaws.places.emplace(metric, all.size()).first->second;
  if (place == all.size()) {
    Series& added = all.emplace_back(std::string(metric), std::string(unit));
    added.values.reserve(kFewSeries);
    added.origins.reserve(kFewSeries);
  }
  if (all[place].unit != unit) flaws.other_units.emplace(place, unit);
  all[place].values.push_back(value);
  all[place].origins.push_back(static_cast<std::uint32_t>(current_origin_));
  return place;
}

void Suite::AddMetrics(const pb::BenchmarkEntry& entry) {
  for (const pb::MetricEntry& metric : entry.metrics()) {
    // Some benchmarks give their time in both places.
    if (metric.name() == kWallTime && entry.wall_time() != 0) continue;
    const std::size_t place = Add(metric.name(), UnitOf(entry, metric.name()), metric.value());
    Series& series = benchmarks_[current_].series[place];
    if (metric.has_min_value()) series.lower_bound = metric.min_value().value();
    if (metric.has_max_value()) series.upper_bound = metric.max_value().value();
    const bool below = metric.has_min_value() && metric.value() < metric.min_value().value();
    if (below || (metric.has_max_value() && metric.value() > metric.max_value().value())) {
      flaws_[current_].out_of_bounds.emplace(
          place, fmt::format("{}, {} {}", metric.value(), below ? "below" : "above",
                             (below ? metric.min_value() : metric.max_value()).value()));
    }
  }
}

void Suite::AddExtras(const pb::BenchmarkEntry& entry) {
  // A map's own order changes from run to run.
  std::vector<std::pair<std::string_view, double>> numbers;
  for (const auto& [key, extra] : entry.extras()) {
    if (key == kRoundsKey || key == kDeviationKey) continue;
    if (extra.has_double_value()) numbers.emplace_back(key, extra.double_value());
  }
  std::ranges::sort(numbers, {}, [](const auto& number) { return number.first; });
  for (const auto& [key, value] : numbers) {
    const bool taken = key == kWallTime || key == kCpuTime ||
                       (key == kThroughput && entry.throughput() != 0) ||
                       std::ranges::count(entry.metrics(), key, &pb::MetricEntry::name) > 0;
    Add(taken ? fmt::format("extras.{}", key) : std::string(key), UnitOf(entry, key), value);
  }
}

void Suite::AddEntry(const pb::BenchmarkEntry& entry) {
  // A sealed name is matched once its plain form may be known.
  const bool sealed = IsSealed(entry.name());
  if (!sealed && !selection_.names.Matches(entry.name())) return;
  current_origin_ = origins_.size();
  if (waiting_->empty() && !sealed && ParametersOf(entry).empty()) return AddNamed(entry);
  mark_ = std::to_string(current_origin_);
  for (const pb::MetricEntry& metric : entry.metrics()) {
    mark_ += ' ';
    if (MayBeParameter(entry, metric))
      fmt::format_to(std::back_inserter(mark_), "{}", metric.value());
  }
  AlikeEntries& group = waiting_->groups()[waiting_->Add(entry, mark_)];
  if (group.count > 1) return;
  group.parameters = ParametersOf(entry);
  group.origin = current_origin_;
}

void Suite::AddNamed(const pb::BenchmarkEntry& entry) {
  current_ = PlaceOf(entry.name());
  Flaws& flaws = flaws_[current_];
  if (const std::string_view failure = TextExtra(entry, kFailureKey); !failure.empty()) {
    if (!flaws.failure) flaws.failure = failure;
    flaws.failed |= TextExtra(entry, kSkippedKey).empty();
    return;
  }
  if (entry.wall_time() != 0) {
    const std::size_t place = Add(kWallTime, kSeconds, entry.wall_time());
    Series& series = benchmarks_[current_].series[place];
    series.spread = series.values.size() == 1 ? SpreadOf(entry) : std::nullopt;
  }
  if (entry.cpu_time() != 0) Add(kCpuTime, kSeconds, entry.cpu_time());
  if (entry.throughput() != 0) Add(kThroughput, "MB/s", entry.throughput());
  AddMetrics(entry);
  AddExtras(entry);
  // In TensorFlow's messages a time of 0 looks the same as none.
  if (entry.wall_time() != 0) return;
  flaws.untimed |= entry.iters() > 0;
  flaws.empty |= entry.cpu_time() == 0 && entry.throughput() == 0 && entry.metrics().empty();
}

void Suite::EndFile(const std::string& file, const pb::TestResults& header) {
  origins_.push_back(
      {file, CommitOf(header), MachineOf(header), header.start_time(), header.name(),
       static_cast<std::size_t>(header.machine_configuration().available_device_info_size()),
       ParametersOf(header)});
}

void Suite::ExcuseSkipsOf(const Suite& other) {
  for (std::size_t i = 0; i < other.benchmarks_.size(); ++i) {
    const Benchmark& theirs = other.benchmarks_[i];
    if (!other.flaws_[i].failure || other.flaws_[i].failed || !theirs.series.empty()) continue;
    if (const auto own = places_.find(theirs.name); own != places_.end())
      flaws_[own->second].failed = false;
  }
}

void Suite::Direct(Benchmark& benchmark, Complaints& complaints) {
  const auto& given = selection_.directions;
  for (Series& series : benchmark.series) {
    if (!series.metric.starts_with(kBudgetPrefix)) {
      const auto [known, is_new] = quantities_.try_emplace({series.metric, series.unit});
      if (is_new) known->second = QuantityOf(series.metric, series.unit);
      series.quantity = known->second;
      // A bare value is what its benchmark's name says, as in "peak_memory, 3989, MB".
      if (series.metric == "value" && IsMemory(QuantityOf(benchmark.name, series.unit)))
        series.quantity = QuantityOf(benchmark.name, series.unit);
    }
    auto found =
        benchmark.series.size() == 1 ? stats::FindFamily(given, benchmark.name) : given.end();
    if (found == given.end()) found = given.find(series.metric);
    if (found != given.end()) {
      series.direction = found->second;
      directed_.insert(found->first);
    } else {
      series.direction = DirectionOf(series.quantity);
      if (series.direction != stats::Direction::kUnknown && !IsStandardMetric(series.metric)) {
        complaints.guessed.insert(
            fmt::format("{} {}", *BetterName(series.direction), series.metric));
      }
    }
  }
}

void Suite::Clean(Benchmark& benchmark, const Flaws& flaws, Complaints& complaints) {
  if (flaws.failure) {
    (benchmark.skipped ? complaints.skipped : complaints.failed)
        .push_back(fmt::format("{} ({})", benchmark.name, *flaws.failure));
  }
  for (const auto& [place, unit] : flaws.other_units) {
    Series& series = benchmark.series[place];
    (Gates(series) ? complaints.mixed_units : complaints.other_mixed_units)
        .push_back(
            fmt::format("{} in '{}' and '{}'", SeriesLabel(benchmark, series), series.unit, unit));
    RemoveValues(series, [](double) { return true; });
  }
  for (const auto& [place, breach] : flaws.out_of_bounds) {
    const Series& series = benchmark.series[place];
    complaints.out_of_bounds.push_back(
        fmt::format("{} is {}", SeriesLabel(benchmark, series), breach));
  }
  for (Series& series : benchmark.series) {
    if (RemoveValues(series, [](double value) { return !std::isfinite(value); })) {
      (Gates(series) ? complaints.not_finite : complaints.other_not_finite)
          .push_back(SeriesLabel(benchmark, series));
    }
    const bool unset = series.metric == kWallTime && (flaws.untimed || flaws.empty);
    const bool zero = Gates(series) && RemoveValues(series, [&](double value) {
                        return IsMemory(series.quantity) ? value < 0 : value <= 0;
                      });
    if (unset || zero) complaints.zero.push_back(SeriesLabel(benchmark, series));
    series.incomplete |= unset || flaws.failure.has_value();
  }
}

void Suite::Finish(std::string_view side, Findings& findings) {
  SettleNames({this});
  Complaints complaints;
  for (std::size_t i = 0; i < benchmarks_.size(); ++i) {
    Benchmark& benchmark = benchmarks_[i];
    benchmark.skipped = flaws_[i].failure && !flaws_[i].failed && benchmark.series.empty();
    if ((flaws_[i].empty || benchmark.series.empty()) && benchmark.Find(kWallTime) == nullptr) {
      benchmark.series.emplace_back(std::string(kWallTime), std::string(kSeconds));
    }
    Direct(benchmark, complaints);
    Clean(benchmark, flaws_[i], complaints);
  }
  flaws_.clear();
  has_values_out_of_bounds_ = !complaints.out_of_bounds.empty();
  ReportOddNames(benchmarks_, findings);

  const auto complain = [&](FindingCode code, const char* what, const auto& items) {
    if (!items.empty()) findings.Fail(code, fmt::format("{}{}: {}", side, what, Listed(items)));
  };
  complain(FindingCode::kFailedResult, "these failed or were skipped", complaints.failed);
  complain(FindingCode::kNotANumber, "left out results that are not finite numbers",
           complaints.not_finite);
  complain(FindingCode::kZeroResult, "left out results that are zero, negative or unset",
           complaints.zero);
  complain(FindingCode::kMixedUnits, "left out results in unlike units", complaints.mixed_units);
  complain(FindingCode::kOutOfBounds, "values outside their bounds", complaints.out_of_bounds);
  const auto note = [&](FindingCode code, const char* what, const auto& items) {
    if (!items.empty()) findings.Info(code, fmt::format("{}{}: {}", side, what, Listed(items)));
  };
  note(FindingCode::kSkippedResult, "these were skipped", complaints.skipped);
  note(FindingCode::kNotANumber, "left out values that are not finite, of metrics that do not gate",
       complaints.other_not_finite);
  note(FindingCode::kMixedUnits, "left out metrics in unlike units, which do not gate",
       complaints.other_mixed_units);
  has_failures_ = !complaints.failed.empty();
  if (!complaints.guessed.empty()) {
    findings.Info(FindingCode::kAssumedDirection,
                  fmt::format("judging by name and unit, it is better to have {}; "
                              "--higher-is-better and --lower-is-better say otherwise",
                              Listed({complaints.guessed.begin(), complaints.guessed.end()})));
  }
}

void Suite::CheckDirections(std::initializer_list<const Suite*> suites, Findings& findings) {
  const Selection& selection = (*suites.begin())->selection_;
  for (const auto& given : selection.directions) {
    const std::string& name = given.first;
    if (std::ranges::any_of(suites, [&](auto* suite) { return suite->directed_.contains(name); }))
      continue;
    std::set<std::string> metrics;
    for (const Suite* suite : suites) {
      for (const Benchmark& benchmark : suite->benchmarks_) {
        for (const Series& series : benchmark.series) metrics.insert(series.metric);
      }
    }
    const std::string message =
        fmt::format("a direction was given for '{}', but no metric has that name; there are {}",
                    name, Listed({metrics.begin(), metrics.end()}, 8));
    // A failed benchmark might have had it.
    if (!selection.from_settings.contains(name) && !metrics.empty() &&
        std::ranges::none_of(suites, &Suite::has_failures_)) {
      throw UsageError(message);
    }
    findings.Warn(FindingCode::kUnknownMetric, message);
  }
}

std::string CommitOf(const pb::TestResults& results) {
  const pb::CommitId& commit = results.commit_id();
  return commit.has_changelist() ? std::to_string(commit.changelist()) : commit.hash();
}

std::string SeriesLabel(const Benchmark& benchmark, const Series& series) {
  if (series.metric == kWallTime) return benchmark.name;
  return fmt::format("{} ({})", benchmark.name, series.metric);
}

std::optional<std::string_view> BetterName(stats::Direction direction) {
  if (direction == stats::Direction::kUnknown) return std::nullopt;
  return direction == stats::Direction::kLowerIsBetter ? "lower" : "higher";
}

}  // namespace xplainer::bench
