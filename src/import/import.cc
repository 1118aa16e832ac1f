#include "import/import.h"

#include "base/strings.h"
#include "base/system.h"
#include "base/unicode.h"
#include "import/chrome.h"
#include "import/glance.h"
#include "import/pytorch/planes.h"
#include "import/read_trace.h"

namespace xplainer::imports {
namespace {

bool IsUtf16(std::string_view bytes) {
  return bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff");
}

File Convert(const Source& source, std::int64_t fingerprint, const ImportOptions& options) {
  Trace trace = ReadTrace(source, options.salvage, options.stop);
  trace.fingerprint = fingerprint;
  File file = File::Temporary();
  if (pytorch::IsKineto(trace)) {
    pytorch::WriteProfile(trace, options.stem, file, options.stop);
  } else {
    WriteChromeProfile(trace, options.stem, file, options.stop);
  }
  return file;
}

}  // namespace

bool IsTrace(std::string_view bytes) {
  std::string_view head = bytes.substr(0, kHeadBytes);
  std::string narrowed;
  if (IsUtf16(head)) {
    std::erase(narrowed.assign(head.substr(2)), '\0');
    head = narrowed;
  }
  head.remove_prefix(std::min(head.find_first_not_of("\xef\xbb\xbf \t\r\n"), head.size()));
  if (head.starts_with('[')) return Contains(head, "\"ph\"") && Contains(head, "\"ts\"");
  // Before the events, Kineto lists every process group, which can take megabytes.
  return head.starts_with('{') &&
         (Contains(head, "\"traceEvents\"") ||
          (Contains(head, "\"schemaVersion\"") && Contains(head, "\"deviceProperties\"")));
}

std::shared_ptr<const Source> AsXSpace(std::shared_ptr<const Source> source,
                                       const ImportOptions& options) {
  if (!IsTrace(source->bytes())) return source;
  const Source& trace = *source;
  const std::int64_t fingerprint = FingerprintOf(trace.bytes());
  File file = IsUtf16(trace.bytes())
                  ? Convert(Source(trace.name(), std::make_shared<const std::string>(
                                                     DecodeText(trace.bytes(), trace.name()))),
                            fingerprint, options)
                  : Convert(trace, fingerprint, options);
  // Otherwise the heap would keep the dictionaries' memory through the whole analysis.
  ReturnFreedMemory();
  return std::make_shared<Source>(trace.name(), std::move(file), false);
}

}  // namespace xplainer::imports
