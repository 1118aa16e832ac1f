#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "import/formats.h"
#include "import/glance.h"
#include "profile/space.h"
#include "xplainer/error.h"

// Any bytes give an Error or a well-formed profile.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace xplainer;
  const auto trace =
      std::make_shared<const Source>("fuzz", std::make_shared<std::string>(data, data + size));
  imports::GlanceAtTrace(trace->bytes(), "");
  imports::CollectivesIn(trace->bytes());
  std::shared_ptr<const Source> profile;
  try {
    profile = imports::AsXSpace(trace, {.stem = "fuzz", .salvage = true});
  } catch (const Error&) {
    return 0;
  }
  if (profile != trace) profile::ValidateProfile(profile);
  return 0;
}
