#include "export/pgle.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <map>
#include <string>

#include "base/ci_marks.h"
#include "base/strings.h"
#include "base/unicode.h"
#include "export/encoding.h"
#include "wire/fields.h"
#include "xplainer/error.h"

namespace xplainer::exports {
namespace {

struct Cost {
  Sum total_ps = 0;
  Sum executions = 0;
};

// By the name that XLA looks up, then by the program that ran it. Programs with one fingerprint
// are the same, whatever their names and ids.
using Costs = std::map<std::string, std::map<std::string, Cost>>;

std::string_view FingerprintOf(const hlo::Module& module) {
  constexpr std::uint32_t kFrontendAttributes = 19;
  for (const std::string_view entry :
       wire::RepeatedBytes(wire::FindBytes(module.bytes(), kFrontendAttributes), 1)) {
    if (wire::FindBytes(entry, 1) == "fingerprint_before_lhs") return wire::FindBytes(entry, 2);
  }
  return {};
}

// Passes that run after the scheduler may rename an instruction.
std::string_view SchedulingName(const activity::Op& op) {
  constexpr std::uint32_t kSchedulingName = 16;
  const std::string_view name =
      op.instruction == nullptr ? "" : wire::FindBytes(op.instruction->metadata, kSchedulingName);
  return name.empty() ? op.name : name;
}

bool IsInstruction(const activity::Op& op) {
  if (op.program != nullptr) return op.instruction != nullptr;
  return (!op.module.empty() || op.program_id) && op.name != activity::kUnattributed;
}

void AddCosts(const activity::Activity& activity, const Pattern& match, Costs& costs) {
  std::map<const hlo::Module*, std::string_view> fingerprints = {{nullptr, {}}};
  for (const activity::Site& site : activity.sites) {
    const activity::Op& op = activity.ops[site.op];
    if (site.events == 0 || !IsInstruction(op) || !match.Matches(op.name)) continue;
    const auto [entry, added] = fingerprints.try_emplace(op.program);
    if (added) entry->second = FingerprintOf(*op.program);
    Cost& cost = entry->second.empty()
                     ? costs[std::string(SchedulingName(op))]
                            [fmt::format("{}({})", op.module, op.program_id.value_or(0))]
                     : costs[fmt::format("{}::{}", entry->second, SchedulingName(op))][""];
    cost.total_ps += site.total_ps;
    cost.executions += site.executions;
  }
}

std::string CostAsText(std::string_view name, double cost_us) {
  std::string quoted;
  for (const char c : name) {
    const bool plain = c >= ' ' && c <= '~' && c != '"' && c != '\\';
    quoted += plain ? std::string(1, c) : fmt::format("\\{:03o}", static_cast<unsigned char>(c));
  }
  DisarmCiMarks(quoted, kHashInTextProto);
  return fmt::format("costs {{ name: \"{}\" cost_us: {} }}\n", quoted, cost_us);
}

std::string CostAsBinary(std::string_view name, double cost_us) {
  std::string cost;
  wire::AppendBytes(1, name, cost);
  cost += SmallMessage().Fixed64(2, std::bit_cast<std::uint64_t>(cost_us)).view();
  std::string field;
  wire::AppendBytes(1, cost, field);
  return field;
}

}  // namespace

std::int64_t WritePgle(analysis::Capture& capture, bool as_text, Output& output) {
  Costs costs;
  capture.ForEachHost(activity::Detail::kTotals, [&](const activity::Activity& activity) {
    AddCosts(activity, capture.selection().match, costs);
  });
  if (costs.empty()) {
    throw InputError(
        "no HLO instruction ran in the chosen part of this profile, so there are no costs for XLA; "
        "`xplainer ops` shows what it has");
  }
  std::vector<std::string> ambiguous;
  for (const auto& [name, by_module] : costs) {
    if (by_module.size() > 1) ambiguous.push_back(name);
    const Cost& cost = std::ranges::max_element(by_module, {}, [](const auto& entry) {
                         return entry.second.total_ps;
                       })->second;
    constexpr Sum kPsInMicrosecond = 1'000'000;
    const double cost_us = Ratio(cost.total_ps, cost.executions * kPsInMicrosecond);
    output.Write((as_text ? CostAsText : CostAsBinary)(ValidUtf8(name), cost_us));
  }
  if (!ambiguous.empty()) {
    capture.findings().Warn(
        FindingCode::kAmbiguousCosts,
        fmt::format("modules without a fingerprint share the names {}; each has the cost from the "
                    "module in which it took longest",
                    Listed(ambiguous)));
  }
  return std::ssize(costs);
}

}  // namespace xplainer::exports
