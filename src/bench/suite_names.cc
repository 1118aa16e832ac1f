// How the results of suites get their names: those of a sweep's cases, and those that were sealed.
#include <algorithm>
#include <map>
#include <utility>

#include "bench/cases.h"
#include "bench/direction.h"
#include "bench/sealed.h"
#include "bench/suite.h"
#include "bench/waiting_entries.h"

namespace xplainer::bench {
namespace {

// Gives sealed text its plain form, where that is known.
class Unsealer {
 public:
  void Learn(const std::string& text) {
    if (!IsSealed(text)) plain_.try_emplace(DigestOfText(text), text);
  }

  void Restore(std::string& text) const {
    if (!IsSealed(text)) return;
    if (const auto found = plain_.find(DigestOfText(text)); found != plain_.end())
      text = found->second;
  }

 private:
  std::map<std::string, std::string> plain_;
};

bool HasDirection(const std::string& metric, std::string_view unit,
                  std::map<std::string, bool>& known) {
  const auto [entry, is_new] = known.try_emplace(metric);
  if (is_new) {
    entry->second =
        !metric.starts_with(kBudgetPrefix) && QuantityOf(metric, unit) != Quantity::kUnknown;
  }
  return entry->second;
}

bool SameSettings(const Origin& a, const Origin& b) {
  return std::ranges::equal(a.settings, b.settings, [](const Parameter& x, const Parameter& y) {
    return x.name == y.name && x.value == y.value;
  });
}

}  // namespace

// Names the results of some suites by one rule, so that a case has the same name in all.
class Suite::Namer {
 public:
  Namer(std::initializer_list<Suite*> suites) : suites_(suites) {
    std::erase_if(suites_, [](Suite* suite) { return std::exchange(suite->settled_, true); });
  }

  void Run() {
    Unseal();
    for (const Suite* suite : suites_) {
      for (const AlikeEntries& each : suite->waiting_->groups())
        open_names_.insert(each.entry.name());
      files_differ_ |= std::ranges::any_of(suite->origins_, [&](const Origin& origin) {
        return !SameSettings(origin, suite->origins_.front());
      });
    }
    if (open_names_.empty() && !files_differ_) return;
    for (const Suite* suite : suites_) {
      ObserveAdded(*suite);
      ObserveWaiting(*suite);
      first_file_ += suite->origins_.size();
    }
    FindCases(observations_);
    for (Suite* suite : suites_) {
      RenameAdded(*suite);
      AddWaiting(*suite);
    }
  }

 private:
  // Every name and value that may be sealed, or the plain form of one that is.
  template <class Visit>
  void ForEachText(Visit visit) {
    for (Suite* suite : suites_) {
      for (Benchmark& benchmark : suite->benchmarks_) visit(benchmark.name);
      for (Origin& origin : suite->origins_) {
        for (Parameter& setting : origin.settings) visit(setting.value);
      }
      for (AlikeEntries& each : suite->waiting_->groups()) {
        visit(*each.entry.mutable_name());
        for (Parameter& parameter : each.parameters) visit(parameter.value);
      }
    }
  }

  void Unseal() {
    bool any = false;
    ForEachText([&](const std::string& text) { any |= IsSealed(text); });
    if (!any) return;
    Unsealer unsealer;
    ForEachText([&](const std::string& text) { unsealer.Learn(text); });
    // The benchmarks that were added have plain names, so those stay as they are.
    ForEachText([&](std::string& text) { unsealer.Restore(text); });
  }

  Observation& Observe(const Suite& suite, const std::string& name, std::size_t file) {
    const Origin& origin = suite.origins_[file];
    // All that a side of a comparison has is pooled, whichever commits it names.
    const std::string_view commit = suites_.size() > 1 ? std::string_view() : origin.commit;
    const std::size_t group = groups_.try_emplace({&suite, commit}, groups_.size()).first->second;
    observations_.push_back({.name = name, .group = group, .file = first_file_ + file});
    if (files_differ_) observations_.back().parameters = origin.settings;
    return observations_.back();
  }

  bool IsOpen(const Benchmark& benchmark) const {
    return files_differ_ || open_names_.contains(benchmark.name);
  }

  static std::set<std::uint32_t> FilesOf(const Benchmark& benchmark) {
    std::set<std::uint32_t> files;
    for (const Series& series : benchmark.series)
      files.insert(series.origins.begin(), series.origins.end());
    return files;
  }

  // One for each benchmark in each file.
  void ObserveAdded(const Suite& suite) {
    for (const Benchmark& benchmark : suite.benchmarks_) {
      if (!IsOpen(benchmark)) continue;
      std::map<std::uint32_t, std::size_t> places;
      for (const std::uint32_t file : FilesOf(benchmark)) {
        places[file] = observations_.size();
        Observe(suite, benchmark.name, file);
      }
      for (const Series& series : benchmark.series) {
        if (!HasDirection(series.metric, series.unit, directed_)) continue;
        for (std::size_t i = 0; i < series.values.size(); ++i)
          observations_[places[series.origins[i]]].measures.emplace_back(series.metric,
                                                                         series.values[i]);
      }
    }
  }

  // One for each group of alike entries.
  void ObserveWaiting(const Suite& suite) {
    const std::size_t first = observations_.size();
    for (const AlikeEntries& each : suite.waiting_->groups()) {
      Observation& seen = Observe(suite, each.entry.name(), each.origin);
      const bool counters = suite.origins_[each.origin].harness == kGoogleBenchmark;
      for (Parameter parameter : each.parameters) {
        // Its names hold their arguments already, and its counters are mostly measured.
        if (counters) parameter.kind = KeyKind::kUnclear;
        seen.parameters.push_back(std::move(parameter));
      }
      seen.repeats = each.count;
      seen.failed = each.entry.extras().count(std::string(kFailureKey)) > 0;
    }
    suite.waiting_->ForEach([&](std::size_t group, const pb::BenchmarkEntry& entry) {
      auto& measures = observations_[first + group].measures;
      if (entry.wall_time() != 0) measures.emplace_back(kWallTime, entry.wall_time());
      if (entry.throughput() != 0) measures.emplace_back(kThroughput, entry.throughput());
      for (const pb::MetricEntry& metric : entry.metrics()) {
        if (HasDirection(metric.name(), UnitOf(entry, metric.name()), directed_))
          measures.emplace_back(metric.name(), metric.value());
      }
    });
  }

  // Takes the observations in the order in which they were made.
  void RenameAdded(Suite& suite) {
    std::deque<Benchmark> benchmarks = std::exchange(suite.benchmarks_, {});
    const std::deque<Flaws> flaws = std::exchange(suite.flaws_, {});
    suite.places_.clear();
    suite.current_ = 0;
    for (std::size_t i = 0; i < benchmarks.size(); ++i) {
      const Benchmark& whole = benchmarks[i];
      std::map<std::uint32_t, std::size_t> places;
      const auto place_of = [&](const std::string& name) {
        const std::size_t place = suite.PlaceOf(name);
        if (suite.benchmarks_[place].series.empty()) suite.flaws_[place] = flaws[i];
        return place;
      };
      for (const std::uint32_t file : FilesOf(whole))
        places[file] = place_of(IsOpen(whole) ? observations_[next_++].FullName() : whole.name);
      if (places.empty()) place_of(whole.name);
      Distribute(benchmarks[i], places, suite);
    }
  }

  // Each case gets all the series, in their order, since the flaws go by their places.
  static void Distribute(Benchmark& whole, const std::map<std::uint32_t, std::size_t>& places,
                         Suite& suite) {
    std::set<std::size_t> cases;
    for (const auto& [file, place] : places) cases.insert(place);
    for (Series& series : whole.series) {
      const std::vector<double> values = std::exchange(series.values, {});
      const std::vector<std::uint32_t> origins = std::exchange(series.origins, {});
      for (const std::size_t place : cases) suite.benchmarks_[place].series.push_back(series);
      for (std::size_t i = 0; i < values.size(); ++i) {
        Series& own = suite.benchmarks_[places.at(origins[i])].series.back();
        own.values.push_back(values[i]);
        own.origins.push_back(origins[i]);
      }
    }
  }

  void AddWaiting(Suite& suite) {
    WaitingEntries waiting = std::exchange(*suite.waiting_, {});
    std::vector<bool> selected;
    for (AlikeEntries& each : waiting.groups()) {
      // A name that was sealed has not been matched yet.
      selected.push_back(suite.selection_.names.Matches(each.entry.name()));
      observations_[next_++].Rename(each.entry);
      if (suite.origins_[each.origin].harness == kGoogleBenchmark) each.parameters.clear();
    }
    waiting.ForEach([&](std::size_t group, const pb::BenchmarkEntry& entry) {
      if (!selected[group]) return;
      AlikeEntries& alike = waiting.groups()[group];
      suite.current_origin_ = alike.origin;
      suite.AddNamed(entry);
      std::ranges::move(std::exchange(alike.parameters, {}),
                        std::back_inserter(suite.benchmarks_[suite.current_].settings));
    });
  }

  std::vector<Suite*> suites_;
  std::set<std::string> open_names_;  // Of the entries that wait.
  bool files_differ_ = false;
  std::vector<Observation> observations_;
  std::map<std::pair<const Suite*, std::string_view>, std::size_t> groups_;
  std::map<std::string, bool> directed_;
  std::size_t first_file_ = 0;
  std::size_t next_ = 0;
};

void Suite::SettleNames(std::initializer_list<Suite*> suites) { Namer(suites).Run(); }

}  // namespace xplainer::bench
