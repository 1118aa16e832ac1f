#include "bench/failures.h"

#include <re2/re2.h>

#include <string>

#include "bench/direction.h"

namespace xplainer::bench {

Tally TallyOf(std::string_view name) {
  // Whole names are matched, since "max_errors", "abs_errors" and "ignore_errors" tell of none.
  static const RE2 filler(
      "_(num|n|nb|no|number|of|total|count|cnt|is|was|has|had|did|hit|occurred|http|cuda|gpu|"
      "client|server|connection|socket)(_|$)");
  static const RE2 subject("_(requests?|reqs?|prompts|queries)(_|$)");
  static const RE2 failures(
      "(_(runs|tests|jobs|calls|tasks|samples))?_(fail|fails|failed|failures?|unsuccessful|errors|"
      "errored|timeouts|timed_?out|ooms?|oomed|out_of_memory|crash|crashed|crashes|aborted|killed)"
      "(_(runs|tests|jobs|calls|tasks|samples|killed|errors?|rate|ratio|pct|percent))*");
  static const RE2 error_rate("_(error|err|timeout)_(rate|ratio|pct|percent)");
  static const RE2 sent("(_(sent|submitted|issued|attempted))?");
  static const RE2 completed("_(completed?|successful|succeeded|successes|success|finished|ok)");
  const std::string words = AsWords(name);
  std::string core = words;
  while (RE2::Replace(&core, filler, "\\2")) {
  }
  const bool of_requests = RE2::Replace(&core, subject, "\\2");
  if (RE2::FullMatch(core, failures)) return Tally::kFailures;
  if (RE2::FullMatch(core, error_rate)) return of_requests ? Tally::kFailures : Tally::kErrorRate;
  if (core == "_error" || core == "_timeout") {
    const bool counted = words.ends_with("_count") || words.starts_with("_num_");
    return counted ? Tally::kFailures : Tally::kFlag;
  }
  // A bare "request" is its number.
  if (RE2::FullMatch(core, sent) && (!core.empty() || (of_requests && words.ends_with('s'))))
    return Tally::kSent;
  // A bare "success" of 1 is a flag.
  if (words == "_success" || words == "_ok" || words == "_complete") return Tally::kNone;
  return RE2::FullMatch(core, completed) ? Tally::kCompleted : Tally::kNone;
}

}  // namespace xplainer::bench
