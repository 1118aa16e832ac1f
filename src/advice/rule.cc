#include "advice/rule.h"

#include <array>
#include <cmath>

#include "advice/settings.h"
#include "kernels/signature.h"

namespace xplainer::advice {

std::string DeviceOp::Name() const {
  return site.is_kernel && op.module.empty() && op.name != site.kernel
             ? kernels::ReadableName(site.kernel)
             : std::string(op.name);
}

std::string Job::About(double count, std::string_view what) const {
  return fmt::format("about {} {} {}", FormatCount(std::llround(PerStep(count))), what,
                     has_steps ? "a step" : "in all");
}

bool Job::LaunchesAreSlow(const Topic& dispatch) const {
  // No launch takes this long by itself.
  constexpr double kLongestLaunchPs = kPsPerMs;
  // Nor this long as a rule, and a capture of a step or two does not show that it recurs.
  constexpr double kLongestUsualLaunchPs = 250 * kPsPerUs;
  return dispatch.ps > (IsShort() ? kLongestUsualLaunchPs : kLongestLaunchPs) * PerStep(kernels);
}

std::string Job::RemedyOf(const Rule& rule, Facts besides) const {
  std::string_view text;
  for (const auto& [needs, remedy] : rule.remedies) {
    if (((known | besides) & needs) == needs && !IsInPlace(remedy, run.settings)) text = remedy;
  }
  return std::string(text);
}

std::span<const Code> Codes() {
#define XPLAINER_CODE(name) Code::name,
  static constexpr std::array kCodes = {XPLAINER_RULES(XPLAINER_CODE)};
#undef XPLAINER_CODE
  return kCodes;
}

const Rule& RuleOf(Code code) {
#define XPLAINER_ADDRESS(name) &(name),
  static constexpr std::array kRules = {XPLAINER_RULES(XPLAINER_ADDRESS)};
#undef XPLAINER_ADDRESS
  return *kRules[static_cast<std::size_t>(code)];
}

}  // namespace xplainer::advice
