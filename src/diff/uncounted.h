#pragma once

#include <optional>
#include <string>

#include "diff/pairs.h"

namespace xplainer::diff {

// What the candidate's uncounted steps or calls hide from its mean.
struct HiddenSlowdown {
  std::string evidence;
  // The whole change, if those of both sides counted for as much as was captured.
  double change;
};

// Nothing unless the candidate has an uncounted outlier that the base's do not account for.
std::optional<HiddenSlowdown> FindHiddenSlowdown(const Pairing& pairing, double threshold);

}  // namespace xplainer::diff
