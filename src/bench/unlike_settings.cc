#include "bench/unlike_settings.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/strings.h"

namespace xplainer::bench {
namespace {

// A side's value of each setting; nothing for one that varies there, or that is measured.
using Settings = std::map<std::string_view, std::optional<std::string_view>>;

class SettingsComparison {
 public:
  void Add(const Settings& base, const Settings& candidate) {
    for (const auto& [name, value] : base) {
      const auto other = candidate.find(name);
      if (other == candidate.end()) {
        if (value && IsUnlimited(name, candidate)) Note(name, *value, "none");
      } else if (value && other->second && !AreEqual(*value, *other->second)) {
        Note(name, *value, *other->second);
      }
    }
    for (const auto& [name, value] : candidate) {
      if (value && !base.contains(name) && IsUnlimited(name, base)) Note(name, "none", *value);
    }
  }

  Settings SettingsOf(const Suite& suite, const Benchmark& benchmark) {
    Settings settings;
    const auto add = [&](const std::vector<Parameter>& parameters) {
      for (const Parameter& one : parameters) {
        if (one.kind >= KeyKind::kUnclear && RoleOf(one.name) == SettingRole::kOther) continue;
        std::optional<std::string_view>& value =
            settings.try_emplace(one.name, one.value).first->second;
        if (value != one.value || IsMeasuredValue(one.name, one.value)) value.reset();
      }
    };
    add(benchmark.settings);
    const std::vector<std::uint32_t>& origins = benchmark.series.front().origins;
    for (std::size_t i = 0; i < origins.size(); ++i) {
      if (i == 0 || origins[i] != origins[i - 1]) add(suite.origins()[origins[i]].settings);
    }
    return settings;
  }

  void Report(Findings& findings) const {
    if (!workload_.empty()) {
      findings.Fail(FindingCode::kUnlikeWorkloads,
                    fmt::format("the sides did not do the same work: {}; run both with the same",
                                Listed({workload_.begin(), workload_.end()})));
    }
    if (!others_.empty()) {
      findings.Info(FindingCode::kChangedSettings,
                    "the sides differ in " + Listed({others_.begin(), others_.end()}, 8));
    }
  }

 private:
  SettingRole RoleOf(std::string_view name) {
    const auto [known, is_new] = roles_.try_emplace(name);
    if (is_new) known->second = RoleOfSetting(name);
    return known->second;
  }

  // A harness that states its workload leaves out, or writes null for, a limit that was not set.
  bool IsUnlimited(std::string_view name, const Settings& side) {
    return RoleOf(name) == SettingRole::kLoadLimit &&
           std::ranges::any_of(
               side, [&](const auto& one) { return RoleOf(one.first) != SettingRole::kOther; });
  }

  // As 4 and 4.0 are.
  static bool AreEqual(std::string_view a, std::string_view b) {
    const std::optional<double> number = ParseNumber<double>(a);
    return a == b || (number && number == ParseNumber<double>(b));
  }

  void Note(std::string_view name, std::string_view base, std::string_view candidate) {
    (RoleOf(name) == SettingRole::kOther ? others_ : workload_)
        .insert(fmt::format("{} ({} against {})", name, base, candidate));
  }

  std::map<std::string_view, SettingRole> roles_;
  std::set<std::string> workload_;
  std::set<std::string> others_;
};

}  // namespace

void ReportUnlikeSettings(const Suite& base, const Suite& candidate, Findings& findings) {
  const auto has_settings = [](const auto& one) { return !one.settings.empty(); };
  if (std::ranges::none_of(base.origins(), has_settings) &&
      std::ranges::none_of(base.benchmarks(), has_settings)) {
    return;
  }
  SettingsComparison comparison;
  for (const Benchmark& benchmark : base.benchmarks()) {
    const Benchmark* twin = candidate.Find(benchmark.name);
    if (twin == nullptr || twin->skipped || benchmark.skipped) continue;
    comparison.Add(comparison.SettingsOf(base, benchmark), comparison.SettingsOf(candidate, *twin));
  }
  comparison.Report(findings);
}

}  // namespace xplainer::bench
