#include "activity/describe_kernels.h"

#include <algorithm>
#include <array>
#include <vector>

#include "activity/optimizer_ops.h"
#include "base/hash_map.h"
#include "base/parallel.h"
#include "base/strings.h"
#include "hlo/collective.h"
#include "kernels/names.h"
#include "kernels/signature.h"

namespace xplainer::activity {
namespace {

using kernels::Category;

// Scopes say what the small ops in them are for.
void RefineCategory(Op& op) {
  if (op.kind != Kind::kCompute) return;
  op.category = kernels::CategoryInScope(op.category, op.scope);
  if (op.category != Category::kBookkeeping && IsNamedOptimizer(op))
    op.category = Category::kOptimizer;
}

// A library's own op can have any name and do several things, so its kernels say what they do. The
// op has the category with most of its time.
void CategoriseByKernels(std::vector<Site*> sites, Activity& activity) {
  if (!std::ranges::is_sorted(sites, {}, &Site::op)) std::ranges::sort(sites, {}, &Site::op);
  HashMap<std::string_view, Category> categories;
  for (auto first = sites.begin(); first != sites.end();) {
    const std::uint32_t number = (*first)->op;
    Op& op = activity.ops[number];
    std::array<Sum, static_cast<std::size_t>(Category::kBookkeeping) + 1> parts_ps{};
    for (; first != sites.end() && (*first)->op == number; ++first) {
      Site& site = **first;
      const auto [entry, added] = categories.try_emplace(kernels::WithoutSerial(site.kernel));
      if (added) entry.value() = kernels::CategoryOf(kernels::ReadableName(site.kernel));
      const Category own = kernels::CategoryInScope(entry->second, op.scope);
      // A generic kernel serves whatever its op is for.
      const bool generic =
          own == Category::kElementwise || own == Category::kReduction || own == Category::kCopy;
      if (own != Category::kOther && (!generic || op.category == Category::kOther))
        site.category = own;
      // One that took no time still tells more than none.
      parts_ps.at(static_cast<std::size_t>(site.category)) += site.self_ps + 1;
    }
    op.category = static_cast<Category>(std::ranges::max_element(parts_ps) - parts_ps.begin());
  }
}

void NameCollectiveByKernel(const Site& site, Op& op) {
  if (site.kind != Kind::kCommunication) return;
  if (!op.collective.empty() && op.collective != kernels::kUnknownCollective) return;
  std::string_view kind = kernels::CollectiveOf(site.kernel);
  // One kernel may serve every kind, and then only a library's op around it tells.
  if (kind == kernels::kUnknownCollective)
    kind = hlo::CollectiveKindInName(Lower(op.name.substr(op.name.rfind(':') + 1)));
  if (!kind.empty()) op.collective = kind;
}

// The scope around a graph or a compiled region would be one row for the whole model.
void NameWrappedOp(Op& op) {
  if (!op.wrapped || op.kind == Kind::kCommunication) return;
  op.label.clear();
  op.scope.append(op.scope.empty() ? "" : "/").append(CategoryName(op.category));
}

}  // namespace

void DescribeKernels(Activity& activity) {
  ParallelForEach(activity.ops.size(), [&](std::size_t i) { RefineCategory(activity.ops[i]); });
  std::vector<Site*> uncategorised;
  HashMap<std::string_view, kernels::Traits> by_name;
  // By op, the longest of its kernels that states its arithmetic.
  HashMap<std::uint32_t, const Site*> products;
  for (Site& site : activity.sites) {
    Op& op = activity.ops[site.op];
    if (site.is_kernel && !kernels::IsGenerated(site.kernel)) {
      const auto [entry, added] = by_name.try_emplace(kernels::WithoutSerial(site.kernel));
      if (added) entry.value() = kernels::TraitsOf(site.kernel);
      site.traits = entry->second;
    }
    site.category = op.category;
    const bool unclear = op.category == Category::kOther || op.category == Category::kBookkeeping;
    if (site.is_kernel && site.kind != Kind::kCommunication &&
        (unclear || (op.custom && op.category != Category::kOptimizer))) {
      if (unclear) site.category = op.category = Category::kOther;
      uncategorised.push_back(&site);
    }
    if (op.hlo_category == "data formatting" ||
        (op.name == "aten::copy_" && kernels::ReordersElements(op.framework)))
      site.traits.changes_layout = true;
    if (site.is_kernel) NameCollectiveByKernel(site, op);
    if (site.traits.math_type == kernels::MathType::kUnknown) continue;
    const Site*& longest = products[site.op];
    if (longest == nullptr || site.self_ps > longest->self_ps) longest = &site;
    op.math_type = longest->traits.math_type;
  }
  CategoriseByKernels(std::move(uncategorised), activity);
  for (Op& op : activity.ops) NameWrappedOp(op);
}

}  // namespace xplainer::activity
