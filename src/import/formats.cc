#include "import/formats.h"

#include <algorithm>
#include <array>

#include "base/system.h"
#include "import/chrome.h"
#include "profile/outline.h"

namespace xplainer::imports {

std::span<const Format> Formats() {
  static constexpr auto kFormats = std::to_array<Format>({
      {"chrome", ".pt.trace.json|.trace.json|.json", "*trace.json", IsChromeTrace,
       ConvertChromeTrace, GlanceAtTrace},
      {"xspace", ".xplane.pb", "*.xplane.pb", profile::StartsLikeXSpace, nullptr, nullptr},
  });
  return kFormats;
}

const Format* FormatOf(std::string_view bytes) {
  const auto found = std::ranges::find_if(
      Formats(), [&](const Format& each) { return each.recognises(bytes.substr(0, kHeadBytes)); });
  return found == Formats().end() ? nullptr : &*found;
}

std::shared_ptr<const Source> AsXSpace(std::shared_ptr<const Source> source,
                                       const ImportOptions& options) {
  const Format* format = FormatOf(source->bytes());
  if (format == nullptr || format->convert == nullptr) return source;
  File file = File::Temporary();
  format->convert(*source, options, file);
  // Otherwise the heap would keep the dictionaries' memory through the whole analysis.
  ReturnFreedMemory();
  return std::make_shared<Source>(source->name(), std::move(file), false);
}

}  // namespace xplainer::imports
