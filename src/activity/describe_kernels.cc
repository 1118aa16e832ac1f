#include "activity/describe_kernels.h"

#include <vector>

#include "base/hash_map.h"
#include "kernels/names.h"
#include "kernels/signature.h"

namespace xplainer::activity {

void DescribeKernels(Activity& activity) {
  HashMap<std::string_view, kernels::Traits> by_name;
  // By op, the longest of its kernels that states its arithmetic.
  HashMap<std::uint32_t, const Site*> products;
  for (Site& site : activity.sites) {
    Op& op = activity.ops[site.op];
    if (site.is_kernel && !kernels::IsGenerated(site.kernel)) {
      const auto [entry, added] = by_name.try_emplace(site.kernel);
      if (added) entry.value() = kernels::TraitsOf(site.kernel);
      site.traits = entry->second;
    }
    if (op.category == "data formatting" ||
        (op.name == "aten::copy_" && kernels::ReordersElements(op.framework)))
      site.traits.changes_layout = true;
    if (site.is_kernel && site.kind == Kind::kCommunication && op.collective.empty()) {
      const std::string_view kind = kernels::CollectiveOf(site.kernel);
      if (kind != kernels::kUnknownCollective) op.collective = kind;
    }
    if (op.category.empty() && site.is_kernel && op.name == site.kernel)
      op.category = op.collective.empty() ? kernels::CategoryOf(kernels::ReadableName(op.name))
                                          : op.collective;
    if (site.traits.math_type == kernels::MathType::kUnknown) continue;
    const Site*& longest = products[site.op];
    if (longest == nullptr || site.self_ps > longest->self_ps) longest = &site;
    op.math_type = longest->traits.math_type;
  }
}

}  // namespace xplainer::activity
