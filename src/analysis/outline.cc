#include "analysis/outline.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <ranges>
#include <string>
#include <tuple>
#include <vector>

#include "analysis/steps.h"
#include "base/hash_map.h"
#include "base/parallel.h"
#include "base/parallel_sort.h"
#include "base/string_pool.h"
#include "kernels/short_name.h"
#include "table/columns.h"

namespace xplainer::analysis {
namespace {

struct OutlineRow {
  std::string name;
  const merge::BudgetRow* first;
  double ps = 0;
};

// Rows with less are never seen, and shortening a name takes time.
constexpr double kLeastShortenedShare = 1e-4;

// Gives each row's place in `folded`.
std::vector<std::uint32_t> Fold(const merge::BudgetRows& rows, std::span<const double> ps,
                                double all_ps, const Pattern& match,
                                std::vector<OutlineRow>& folded) {
  std::vector<std::uint32_t> places(ps.size(), UINT32_MAX);
  constexpr std::size_t kRowsInBlock = 4096;
  // A block's rows are folded among themselves first.
  struct Block {
    StringPool keys;
    std::vector<OutlineRow> rows;
  };
  const auto join = [](std::uint32_t place, OutlineRow row, std::vector<OutlineRow>& all) {
    if (place == all.size()) return all.push_back(std::move(row));
    if (all[place].name != row.name)
      all[place].name = kernels::SharedName(all[place].name, row.name);
  };
  const auto rows_of = [&](std::size_t block) {
    return std::views::iota(block * kRowsInBlock, std::min((block + 1) * kRowsInBlock, ps.size()));
  };
  std::vector<Block> blocks(FoldSlots());
  StringPool keys;
  ParallelFold(
      (ps.size() + kRowsInBlock - 1) / kRowsInBlock,
      [&](std::size_t block, std::size_t slot) {
        Block& own = blocks[slot] = {};
        for (const std::size_t i : rows_of(block)) {
          const merge::BudgetRow& row = rows[i];
          if (std::round(ps[i]) <= 0 || !match.Matches(row.name)) continue;
          std::string name = ps[i] < kLeastShortenedShare * all_ps ? std::string(row.name)
                                                                   : kernels::ShortName(row.name);
          places[i] = own.keys.Number(
              kernels::FoldedName(name).append(1, '\0').append(row.kind).append(row.CauseName()));
          join(places[i], {std::move(name), &row}, own.rows);
        }
      },
      [&](std::size_t block, std::size_t slot) {
        Block& own = blocks[slot];
        std::vector<std::uint32_t> numbers(own.rows.size());
        for (std::size_t k = 0; k < numbers.size(); ++k)
          join(numbers[k] = keys.Number(own.keys[k]), std::move(own.rows[k]), folded);
        for (const std::size_t i : rows_of(block)) {
          if (places[i] != UINT32_MAX) folded[places[i] = numbers[places[i]]].ps += ps[i];
        }
      });
  return places;
}

// Such a scope, as one annotation around the model, says nothing of where the time goes.
void OpenWrapper(const merge::BudgetRows& rows, std::span<const double> ps,
                 std::span<const std::uint32_t> places, std::vector<OutlineRow>& folded) {
  constexpr double kWrapperShare = 0.8;
  constexpr double kOneCategoryShare = 0.95;
  const auto computing_ps = [](const OutlineRow& row) {
    return row.first->kind == "compute" ? row.ps : 0;
  };
  const auto largest = std::ranges::max_element(folded, {}, computing_ps);
  const double all_ps =
      std::transform_reduce(folded.begin(), folded.end(), 0.0, std::plus(), computing_ps);
  if (largest == folded.end() || computing_ps(*largest) <= kWrapperShare * all_ps) return;
  std::map<std::string_view, double> by_category_ps;
  for (std::size_t i = 0; i < ps.size(); ++i) {
    if (places[i] == static_cast<std::size_t>(largest - folded.begin()))
      by_category_ps[rows[i].category] += ps[i];
  }
  if (std::ranges::any_of(by_category_ps, [&](const auto& part) {
        return part.second >= kOneCategoryShare * largest->ps;
      }))
    return;
  const OutlineRow wrapper = std::move(*largest);
  folded.erase(largest);
  for (const auto& [category, part_ps] : by_category_ps)
    folded.push_back({fmt::format("{}/{}", wrapper.name, category), wrapper.first, part_ps});
}

}  // namespace

Table EmptyOutline() {
  using namespace column;
  return Table("outline", {Text("step_kind"), Text("name"), Text("kind"), Text("cause"),
                           Ps("per_step_ps"), Fraction("share")});
}

void AddOutline(std::string_view step_kind, const merge::BudgetRows& rows,
                std::span<const double> ps, const Pattern& match, Table& outline) {
  const double all_ps = std::reduce(ps.begin(), ps.end());
  std::vector<OutlineRow> folded;
  const std::vector<std::uint32_t> places = Fold(rows, ps, all_ps, match, folded);
  if (!match.given()) OpenWrapper(rows, ps, places, folded);
  const auto order = [](const OutlineRow& row) {
    return std::tuple(-std::round(row.ps), std::string_view(row.name), row.first->kind,
                      row.first->cause);
  };
  std::ranges::sort(folded, {}, order);
  for (const OutlineRow& row : folded) {
    outline.AddRow({TextOrNull(step_kind), row.name, row.first->kind,
                    TextOrNull(row.first->CauseName()), RoundedPs(row.ps), row.ps / all_ps});
  }
}

}  // namespace xplainer::analysis
