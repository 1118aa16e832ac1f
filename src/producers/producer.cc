#include "producers/producer.h"

#include <array>

namespace xplainer::producers {

std::span<const Producer* const> AllProducers() {
#define XPLAINER_ADDRESS(folder) &folder::Get(),  // NOLINT(bugprone-macro-parentheses)
  static const std::array all = {XPLAINER_PRODUCERS(XPLAINER_ADDRESS)};
#undef XPLAINER_ADDRESS
  return all;
}

}  // namespace xplainer::producers
