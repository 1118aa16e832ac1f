#include "steps/batches.h"

#include <algorithm>
#include <span>
#include <vector>

#include "base/strings.h"
#include "base/text_map.h"
#include "kernels/names.h"
#include "stats/estimate.h"
#include "steps/loop.h"

namespace xplainer::steps {
namespace {

using activity::BatchKind;
using kernels::Category;

// Fewer steps grow or stay the same by chance.
constexpr std::size_t kFewestTokens = 4;
// A prompt has so many times the tokens of a decoding step, or more.
constexpr std::int64_t kLeastPromptRatio = 4;

void AddToStep(BatchKind kind, std::int64_t tokens, Step& step) {
  if (step.batch == BatchKind::kNone || step.batch == BatchKind::kEmpty) {
    step.batch = kind;
  } else if (kind != BatchKind::kEmpty && kind != step.batch) {
    step.batch = BatchKind::kMixed;
  }
  step.tokens += tokens;
}

void FromMarkers(std::span<const activity::Batch> batches, const Markers& markers,
                 HostSteps& host) {
  std::int64_t last_end_ps = -kFarthestPs;
  for (const activity::Batch& batch : batches) {
    // A turn may be marked twice, by the scheduler and by the model's runner.
    if (batch.range.start_ps < last_end_ps) continue;
    last_end_ps = batch.range.end_ps;
    const auto next =
        std::ranges::upper_bound(host.steps, batch.range.start_ps, {}, &Step::marked_ps);
    if (next != host.steps.begin() && batch.range.start_ps <= markers.back().range.end_ps)
      AddToStep(batch.kind, batch.tokens, next[-1]);
  }
  // Such a turn may still tidy up after the one before.
  for (Step& step : host.steps) step.empty = step.empty || step.batch == BatchKind::kEmpty;
}

// An autoencoder decodes too, so only a prefill beside it makes that name a language model's.
void FromPrograms(const activity::Device& device, HostSteps& host) {
  TextMap<std::optional<BatchKind>> kinds;
  const auto kind_of = [&](const activity::Run& run) {
    std::optional<BatchKind>& kind = kinds[run.program->module];
    if (!kind) {
      kind = Contains(run.program->module, "prefill")  ? BatchKind::kPrefill
             : Contains(run.program->module, "decode") ? BatchKind::kDecode
                                                       : BatchKind::kNone;
    }
    return *kind;
  };
  if (std::ranges::count(device.runs, BatchKind::kPrefill, kind_of) == 0) return;
  for (const activity::Run& run : device.runs) {
    const auto next = std::ranges::upper_bound(host.bounds_ps, run.range.start_ps);
    if (kind_of(run) != BatchKind::kNone && next != host.bounds_ps.begin() &&
        next != host.bounds_ps.end())
      AddToStep(kind_of(run), 0,
                host.steps[static_cast<std::size_t>(next - host.bounds_ps.begin()) - 1]);
  }
}

// What a model's ops say of a generation loop.
struct Signs {
  explicit Signs(const activity::Activity& activity) : rows(activity.sites.size()), blocks(rows) {
    for (std::size_t i = 0; i < activity.sites.size(); ++i) {
      const activity::Site& site = activity.sites[i];
      const activity::Op& op = activity.ops[site.op];
      embeds = embeds || kernels::IsEmbeddingLookup(op.framework) ||
               site.category == Category::kEmbedding ||
               (kernels::IsGenerated(op.name) && Contains(op.name, "embedding"));
      attends =
          attends || site.category == Category::kAttention || kernels::IsUnfusedAttention(op.name);
      if (site.category == Category::kProduct) rows[i] = RowsOfProduct(op);
      if (site.category == Category::kElementwise && site.blocks > 0 && kernels::Activates(op.name))
        blocks[i] = site.blocks;
      if (site.category == Category::kAttention || site.category == Category::kSampling)
        decodes =
            decodes || kernels::ServesDecoding(op.name) || kernels::ServesDecoding(op.framework);
      if (!kernels::PicksTokens(op.framework) && site.category != Category::kSampling) continue;
      picks = true;
      const std::vector<hlo::Shape> shapes = StatedOperandsOf(op);
      if (site.category == Category::kSampling && !shapes.empty() && !shapes[0].dimensions.empty())
        sequences =
            std::max(sequences, shapes[0].dimensions.size() == 1 ? 1 : shapes[0].dimensions[0]);
    }
  }

  // Its last two operands are the matrices.
  static std::int64_t RowsOfProduct(const activity::Op& op) {
    const std::vector<hlo::Shape> shapes = StatedOperandsOf(op);
    if (shapes.size() < 2 || op.stated_costs == nullptr) return 0;
    const std::vector<std::int64_t>& left = shapes.end()[-2].dimensions;
    return left.size() == 2 ? left[0] : 0;
  }

  // By site, 0 where it tells nothing. Both follow the number of tokens that pass through the
  // model.
  std::vector<std::int64_t> rows;
  std::vector<std::int64_t> blocks;
  bool embeds = false;
  bool attends = false;
  bool picks = false;
  bool decodes = false;
  // How many tokens are picked at once, if shapes say.
  std::int64_t sequences = 0;
};

// For each step, the first size that one of its ops has.
std::vector<std::int64_t> SizesOfSteps(std::span<const std::int64_t> of_site,
                                       const DeviceSteps& device) {
  std::vector<std::int64_t> sizes;
  if (std::ranges::count(of_site, 0) == std::ssize(of_site)) return sizes;
  const activity::Interval* ops = device.device->ops.begin();
  for (std::size_t k = 0; k + 1 < device.first_ops.size(); ++k) {
    const activity::Interval* end = ops + device.first_ops[k + 1];
    const activity::Interval* first =
        std::find_if(ops + device.first_ops[k], end,
                     [&](const activity::Interval& op) { return of_site[op.site] > 0; });
    sizes.push_back(first == end ? 0 : of_site[first->site]);
  }
  return sizes;
}

// By how much most steps are larger than the one before, or 0. A grid is rounded up to whole
// blocks.
std::int64_t SteadyGrowth(std::span<const std::int64_t> sizes, std::int64_t rounding) {
  std::vector<double> growths;
  for (std::size_t k = 1; k < sizes.size(); ++k)
    growths.push_back(static_cast<double>(sizes[k] - sizes[k - 1]));
  const double usual = stats::Median(growths);
  const auto is_usual = [&](double each) {
    return each > 0 && std::abs(each - usual) <= static_cast<double>(rounding);
  };
  return AreMost(std::ranges::count_if(growths, is_usual), growths.size()) ? std::llround(usual)
                                                                           : 0;
}

// Where no size is stated, a prompt shows in the time of its step's products.
void FromTimes(const activity::Activity& activity, HostSteps& host) {
  const DeviceSteps& device = host.devices.front();
  std::vector<double> products_ps(host.steps.size());
  for (std::size_t k = 0; k < products_ps.size(); ++k) {
    for (std::size_t i = device.first_ops[k]; i < device.first_ops[k + 1]; ++i) {
      const activity::Interval& op = device.device->ops[i];
      if (activity.sites[op.site].category == Category::kProduct)
        products_ps[k] += static_cast<double>(op.range().duration_ps());
    }
  }
  const double least_prompt_ps = kLeastPromptRatio * stats::Median(products_ps);
  if (least_prompt_ps == 0 || std::ranges::max(products_ps) < least_prompt_ps) return;
  for (std::size_t k = 0; k < products_ps.size(); ++k) {
    if (products_ps[k] > 0)
      AddToStep(products_ps[k] < least_prompt_ps ? BatchKind::kDecode : BatchKind::kPrefill, 0,
                host.steps[k]);
  }
}

void MarkPrompts(std::span<const std::int64_t> sizes, std::int64_t usual, bool in_tokens,
                 HostSteps& host) {
  for (std::size_t k = 0; k < sizes.size(); ++k) {
    const bool prompt = in_tokens ? sizes[k] > usual : sizes[k] >= kLeastPromptRatio * usual;
    if (sizes[k] > 0)
      AddToStep(prompt ? BatchKind::kPrefill : BatchKind::kDecode, in_tokens ? sizes[k] : 0,
                host.steps[k]);
  }
}

void FromSizes(const activity::Activity& activity, HostSteps& host) {
  // An activation's kernel has no more blocks for the few tokens of a decoding step.
  constexpr std::int64_t kMostDecodingBlocks = 1024;
  const Signs signs(activity);
  std::vector<std::int64_t> sizes = SizesOfSteps(signs.rows, host.devices.front());
  const bool in_tokens = !sizes.empty();
  if (!in_tokens) sizes = SizesOfSteps(signs.blocks, host.devices.front());
  if (host.steps.size() < kFewestTokens) return;
  const bool generates = signs.embeds && signs.attends && signs.picks;
  if (!AreMost(std::ssize(sizes) - std::ranges::count(sizes, 0), host.steps.size())) {
    if (generates && signs.decodes) FromTimes(activity, host);
    return;
  }
  // A sweep over batch sizes grows too, but by more than one row, and picks no tokens.
  const std::int64_t growth = SteadyGrowth(sizes, in_tokens ? 0 : 1);
  const bool by_one_token = growth == 1 || (signs.picks && signs.attends &&
                                            (signs.sequences == 0 || growth == signs.sequences));
  if (growth > 0 && (in_tokens ? by_one_token : generates)) {
    for (Step& step : host.steps) AddToStep(BatchKind::kDecode, in_tokens ? growth : 0, step);
    host.uncached = {in_tokens, sizes.front(), std::ranges::max(sizes)};
    return;
  }
  const std::int64_t usual =
      std::llround(stats::Median(std::vector<double>(sizes.begin(), sizes.end())));
  const bool has_prompt = sizes.front() >= kLeastPromptRatio * usual;
  const bool one_token_each = in_tokens
                                  ? usual == signs.sequences || (signs.sequences == 0 && has_prompt)
                                  : usual <= kMostDecodingBlocks && (has_prompt || signs.decodes);
  if (!generates || usual == 0 || !one_token_each ||
      !AreMost(std::ranges::count(sizes, usual), sizes.size()))
    return;
  MarkPrompts(sizes, usual, in_tokens, host);
}

// A prompt's step is long for its work. One that idles for several decoding steps is warming up.
void MarkOwnPace(HostSteps& host) {
  constexpr double kMostIdleSteps = 3;
  std::vector<double> decoding_ps;
  for (std::size_t k = 0; k < host.steps.size(); ++k) {
    if (host.steps[k].batch == BatchKind::kDecode)
      decoding_ps.push_back(static_cast<double>(host.RangeOf(k).duration_ps()));
  }
  if (decoding_ps.empty()) return;
  const double most_idle_ps = kMostIdleSteps * stats::Median(decoding_ps);
  const DeviceSteps& device = host.devices.front();
  for (std::size_t k = 0; k < host.steps.size(); ++k) {
    Step& step = host.steps[k];
    if (step.batch != BatchKind::kPrefill && step.batch != BatchKind::kMixed) continue;
    double busy_ps = 0;
    for (std::size_t i = device.first_ops[k]; i < device.first_ops[k + 1]; ++i)
      busy_ps += static_cast<double>(device.device->ops[i].range().duration_ps());
    step.own_pace = static_cast<double>(host.RangeOf(k).duration_ps()) - busy_ps <=
                    std::max(most_idle_ps, busy_ps);
  }
}

}  // namespace

void FindBatches(const activity::Activity& activity, const Markers& markers, HostSteps& host) {
  if (host.devices.empty()) return;
  if (!activity.host.batches.empty()) {
    if (host.marked_on_host) FromMarkers(activity.host.batches, markers, host);
  } else if (std::ranges::count(activity.ops, activity::Pass::kBackward, &activity::Op::pass) ==
             0) {
    activity.framework == activity::Framework::kPyTorch
        ? FromSizes(activity, host)
        : FromPrograms(*host.devices.front().device, host);
  }
  MarkOwnPace(host);
}

}  // namespace xplainer::steps
