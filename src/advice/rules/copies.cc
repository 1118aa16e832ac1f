#include "advice/rule.h"

namespace xplainer::advice {
namespace {

std::optional<Waste> FindCopies(const DeviceOp& work) {
  if (work.copy && work.copy->ChangesMemory()) {
    return Waste{
        fmt::format("{} of {}, {}", work.op.name, work.copy->to.ToString(), work.copy->Change())};
  }
  if (work.site.kind != Kind::kCopy) return {};
  return Waste{std::string(work.site.kernel)};
}

}  // namespace

const Rule kCopies = {
    .code = "copies",
    .meaning = "The devices wait for copies that no compute hides.",
    .command = "collectives",
    .find_waste = FindCopies,
    .what = "copies run",
    .remedies =
        {{kAlways, "overlap them with compute; `xplainer collectives` shows how much is hidden"},
         {kPyTorch | kCuda,
          "copy from pinned memory with non_blocking=True on a stream of its own, or copy less"}},
};

}  // namespace xplainer::advice
