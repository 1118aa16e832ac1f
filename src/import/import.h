#pragma once

#include <cstddef>
#include <memory>
#include <stop_token>
#include <string>
#include <string_view>

#include "base/source.h"

// Turns Chrome-format JSON, above all the PyTorch profiler's, into an XSpace.
namespace xplainer::imports {

// How much of a file's start IsTrace looks at.
inline constexpr std::size_t kHeadBytes = std::size_t{1} << 20;

// By the start of its decompressed content.
bool IsTrace(std::string_view bytes);

struct ImportOptions {
  // The host's name, if the trace has none.
  std::string stem;
  bool salvage = false;
  std::stop_token stop;
};

// For a trace, an XSpace in the temp folder that has its name and holds the findings of reading
// it. Anything else is given back as it is. Throws InputError.
std::shared_ptr<const Source> AsXSpace(std::shared_ptr<const Source> source,
                                       const ImportOptions& options);

}  // namespace xplainer::imports
