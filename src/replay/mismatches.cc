#include "replay/mismatches.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <tuple>

#include "base/strings.h"
#include "table/columns.h"

namespace xplainer::replay {

bool SameEnding(const Call& call, const Answer& answer) {
  if (!call.code) return true;
  return *call.code == kUnnamedFailure ? answer.code != 0 : *call.code == answer.code;
}

void Mismatches::Check(const Call& call, const Answer& answer) {
  if (!SameEnding(call, answer)) {
    rows_.push_back({call.index,
                     std::nullopt,
                     {"status", DescribeStatus(*call.code, call.error()),
                      DescribeStatus(answer.code, answer.message)}});
  } else if (answer.code == 0 && call.op.has_run_step()) {
    CheckStep(call, answer.op.run_step_response());
  } else if (answer.code == 0 && call.op.has_run_callable()) {
    CheckCallable(call, answer.op.run_callable_response());
  }
}

// By name: a master sorts its results, and TensorFlow's own log does not.
void Mismatches::CheckStep(const Call& call, const pb::RunStepResponse& replayed) {
  std::map<std::string, std::pair<const pb::TensorProto*, const pb::TensorProto*>> pairs;
  for (const pb::NamedTensorProto& named : call.op.run_step_response().tensor()) {
    pairs[named.name()].first = &named.tensor();
  }
  for (const pb::NamedTensorProto& named : replayed.tensor()) {
    pairs[named.name()].second = &named.tensor();
  }
  for (const auto& [name, pair] : pairs) CheckTensor(call, name, pair.first, pair.second);
}

void Mismatches::CheckCallable(const Call& call, const pb::RunCallableResponse& replayed) {
  const pb::RunCallableResponse& recorded = call.op.run_callable_response();
  for (int i = 0; i < std::max(recorded.fetch_size(), replayed.fetch_size()); ++i) {
    CheckTensor(call, NameAt(call.signature != nullptr ? &call.signature->fetches : nullptr, i),
                i < recorded.fetch_size() ? &recorded.fetch(i) : nullptr,
                i < replayed.fetch_size() ? &replayed.fetch(i) : nullptr);
  }
}

void Mismatches::CheckTensor(const Call& call, const std::string& name,
                             const pb::TensorProto* recorded, const pb::TensorProto* replayed) {
  if (recorded == nullptr || replayed == nullptr) {
    rows_.push_back({call.index, name, {recorded == nullptr ? "unexpected" : "missing"}});
    return;
  }
  if (!Comparable(*recorded, *replayed)) {
    not_compared_.insert(name);
    return;
  }
  ++tensors_compared_;
  if (auto difference = CompareTensors(*recorded, *replayed, tolerance_)) {
    rows_.push_back({call.index, name, std::move(*difference)});
  }
}

std::int64_t Mismatches::first_index() const {
  return std::ranges::min_element(rows_, {}, &Row::index)->index;
}

Table Mismatches::ToTable(Findings& findings) {
  if (!not_compared_.empty()) {
    findings.Warn(FindingCode::kNotCompared,
                  fmt::format("Only the type and shape of {} were compared, as resource handles "
                              "and unknown types hold no values that we can read.",
                              Listed({not_compared_.begin(), not_compared_.end()})));
  }
  Table table(
      "mismatches",
      {column::Integer("index"), column::Text("tensor"), column::Real("max_abs_error"),
       column::Real("max_rel_error"), column::Text("cause"), column::Integer("differing_elements"),
       column::Integer("elements"), column::Detail(column::Integer("first_element")),
       column::Text("recorded"), column::Text("replayed")});
  std::ranges::sort(rows_, {}, [](const Row& row) { return std::tie(row.index, row.tensor); });
  for (const auto& [index, tensor, found] : rows_) {
    table.AddRow({index, tensor, found.max_abs_error, found.max_rel_error, found.cause,
                  found.differing_elements, found.elements, found.first_element,
                  TextOrNull(found.recorded), TextOrNull(found.replayed)});
  }
  return table;
}

}  // namespace xplainer::replay
