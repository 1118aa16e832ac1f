#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "activity/host_timeline.h"
#include "base/hash_map.h"
#include "base/string_pool.h"

namespace xplainer::merge {

struct BudgetRow {
  std::string_view name;
  // "compute", "communication", "copy" or "idle". In BudgetRows it is a literal, so it outlives
  // them.
  std::string_view kind;
  std::string_view module;
  std::optional<std::uint64_t> program_id;
  activity::Cause cause = activity::Cause::kUnexplained;  // Of an idle row.
  // These part one row's time for the summary, until JobMerge::Finish.
  std::uint32_t topic = 0;
  std::string_view category;

  // Empty unless it is an idle row.
  std::string_view CauseName() const { return kind == "idle" ? activity::CauseName(cause) : ""; }
  auto operator<=>(const BudgetRow&) const = default;
};

// The distinct rows of a budget, with their text. Row 0 is the idle time that nothing explains.
class BudgetRows {
 public:
  BudgetRows();

  // Adds a copy of the row if it is new.
  std::uint32_t Number(const BudgetRow& row);
  // The same for `count` rows, where row_of(i) gives nothing for row 0.
  std::vector<std::uint32_t> NumberAll(
      std::size_t count, const std::function<std::optional<BudgetRow>(std::size_t)>& row_of);
  // Topic i becomes topics[i], which must all differ.
  void RenumberTopics(std::span<const std::uint32_t> topics);
  // Gives each row the name and id that change(row) leaves in it. They must all still differ.
  void Rename(const std::function<void(BudgetRow&)>& change);
  // Makes one of the rows that differ only in their topic or category, and gives each old row's new
  // number. That list is empty if none changed. Nothing can be added afterwards.
  std::vector<std::uint32_t> JoinTopics();

  const BudgetRow& operator[](std::size_t number) const { return rows_[number]; }
  std::size_t size() const { return rows_.size(); }
  auto begin() const { return rows_.begin(); }
  auto end() const { return rows_.end(); }

  template <class Archive>
  void serialize(Archive& archive) {
    archive(rows_, places_);
  }

 private:
  std::uint32_t Number(const BudgetRow& row, std::size_t hash);
  std::uint32_t Find(const BudgetRow& row, std::size_t hash) const;

  StringPool strings_;
  std::vector<BudgetRow> rows_;
  ListIndex places_;
};

}  // namespace xplainer::merge
