#include "merge/budget_rows.h"

#include <algorithm>
#include <array>

#include "activity/op.h"
#include "base/big_memory.h"
#include "base/parallel.h"

namespace xplainer::merge {
namespace {

// Without the topic, which changes.
std::size_t HashOf(const BudgetRow& row) {
  return Hash()(std::tuple(row.name, row.program_id.value_or(0), static_cast<int>(row.cause)));
}

std::string_view Lasting(std::string_view kind) {
  using enum activity::Kind;
  for (const activity::Kind each : {kCompute, kCommunication, kCopy}) {
    if (KindName(each) == kind) return KindName(each);
  }
  return "idle";
}

}  // namespace

BudgetRows::BudgetRows() { Number({CauseName(activity::Cause::kUnexplained), "idle"}); }

std::uint32_t BudgetRows::Find(const BudgetRow& row, std::size_t hash) const {
  return places_.Find(hash, [&](std::uint32_t place) { return rows_[place] == row; });
}

std::uint32_t BudgetRows::Number(const BudgetRow& row) { return Number(row, HashOf(row)); }

std::vector<std::uint32_t> BudgetRows::NumberAll(
    std::size_t count, const std::function<std::optional<BudgetRow>(std::size_t)>& row_of) {
  ReserveLarge(rows_, 2 * (rows_.size() + count));
  std::vector<std::uint32_t> numbers(count);
  std::array<std::optional<BudgetRow>, ListIndex::kAhead> rows;
  std::array<std::size_t, ListIndex::kAhead> hashes{};
  for (std::size_t first = 0; first < count; first += rows.size()) {
    const std::size_t size = std::min(rows.size(), count - first);
    for (std::size_t i = 0; i < size; ++i) {
      rows[i] = row_of(first + i);
      if (rows[i]) places_.Expect(hashes[i] = HashOf(*rows[i]));
    }
    for (std::size_t i = 0; i < size; ++i)
      numbers[first + i] = rows[i] ? Number(*rows[i], hashes[i]) : 0;
  }
  return numbers;
}

std::uint32_t BudgetRows::Number(const BudgetRow& row, std::size_t hash) {
  if (const std::uint32_t known = Find(row, hash); known != ListIndex::kNone) return known;
  places_.Add(hash, rows_.size());
  rows_.push_back({strings_.Copy(row.name), Lasting(row.kind), strings_.Keep(row.module),
                   row.program_id, row.cause, row.topic, strings_.Keep(row.category)});
  return static_cast<std::uint32_t>(rows_.size() - 1);
}

void BudgetRows::RenumberTopics(std::span<const std::uint32_t> topics) {
  for (BudgetRow& row : rows_) row.topic = topics[row.topic];
}

void BudgetRows::Rename(const std::function<void(BudgetRow&)>& change) {
  BudgetRows renamed;
  for (BudgetRow row : rows_) {
    change(row);
    renamed.Number(row);
  }
  *this = std::move(renamed);
}

std::vector<std::uint32_t> BudgetRows::JoinTopics() {
  places_ = {};
  std::vector<std::uint32_t> numbers;
  if (std::ranges::all_of(
          rows_, [](const BudgetRow& row) { return row.topic == 0 && row.category.empty(); }))
    return numbers;
  std::size_t kept = 0;
  places_.Reserve(rows_.size());
  numbers.reserve(rows_.size());
  std::vector<std::size_t> hashes(rows_.size());
  ParallelForEach(hashes.size(), [&](std::size_t i) { hashes[i] = HashOf(rows_[i]); });
  for (BudgetRow row : rows_) {
    places_.Expect(hashes[std::min(numbers.size() + ListIndex::kAhead, hashes.size() - 1)]);
    row.topic = 0;
    row.category = {};
    const std::size_t hash = hashes[numbers.size()];
    std::uint32_t& number = numbers.emplace_back(Find(row, hash));
    if (number != ListIndex::kNone) continue;
    places_.Add(hash, kept);
    number = static_cast<std::uint32_t>(kept);
    rows_[kept++] = row;
  }
  places_ = {};
  if (kept == rows_.size()) numbers.clear();
  rows_.resize(kept);
  return numbers;
}

}  // namespace xplainer::merge
