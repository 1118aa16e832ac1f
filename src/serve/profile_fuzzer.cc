#include <cstddef>
#include <cstdint>
#include <cstdlib>

#include "serve/every_question.h"

// Any bytes give an answer or an Error, from every analysis, diff, export and route of the viewer.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace xplainer;
  constexpr int kInternalError = 500;
  static const ScratchFolder scratch;
  const Input input = serve::WriteInput(scratch.path() + "/fuzz.xplane.pb",
                                        {reinterpret_cast<const char*>(data), size});
  const Input sound{XPLAINER_SOURCE_DIR "/fuzz/profile/gpu"};
  Options shared = {{"salvage", "true"}};
  if (!serve::Answer({"info", {input}, {}}, shared)) return 0;
  if (size % 4 == 0) shared.insert({{"from", "1us"}, {"to", "90us"}});
  for (const serve::Question& question :
       serve::EveryQuestion({input}, size % 2 == 0 ? input : sound, scratch))
    serve::Answer(question, shared);
  try {
    serve::Router router = serve::Viewing({input});
    for (const serve::HttpRequest& request : serve::EveryRoute()) {
      if (router.Route(request).status == kInternalError) std::abort();
    }
  } catch (const Error&) {
    return 0;
  }
  return 0;
}
