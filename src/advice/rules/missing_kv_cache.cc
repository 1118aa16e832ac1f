#include <vector>

#include "advice/rules/whole_job.h"

namespace xplainer::advice {

const Rule kMissingKvCache = {
    .code = "missing_kv_cache",
    .meaning = "A generation loop runs the whole sequence through the model again for each token.",
    .command = "steps",
    .remedies =
        {{kAlways,
          "keep each layer's keys and values in a KV cache, and pass in only the new token"},
         {kTransformers,
          "keep a KV cache: call the model with use_cache=True and its last past_key_values, and "
          "pass in only the new token"},
         {kGenerate, "keep a KV cache, with use_cache=True in generate()"}},
};

void AddMissingKvCache(const Job& job, const JobTopics& topics, std::vector<Advice>& all) {
  if (!job.uncached) return;
  double ps = 0;
  for (const Topic& topic : topics.all()) ps += topic.cause ? 0 : topic.ps;
  const auto [in_tokens, first, last] = *job.uncached;
  all.push_back(
      {.code = Code::kMissingKvCache,
       .name = "KV cache",
       .ps = ps,
       .removable_ps = ps,
       .evidence = fmt::format("there is no KV cache, so each step computes all earlier tokens "
                               "again (its {} from {} to {} {}) for {}",
                               in_tokens ? "products grow" : "activations' kernels grow",
                               FormatCount(first), FormatCount(last), in_tokens ? "rows" : "blocks",
                               topics.Of(ps, job.has_steps)),
       .action = job.RemedyOf(kMissingKvCache)});
}

}  // namespace xplainer::advice
