#include "advice/facts.h"

#include <algorithm>
#include <array>

#include "base/strings.h"
#include "base/text_map.h"
#include "steps/compiles.h"
#include "steps/idle_causes.h"

namespace xplainer::advice {
namespace {

Facts FactsOfFramework(activity::Framework framework) {
  if (framework == activity::Framework::kJax) return kJax;
  if (framework == activity::Framework::kPyTorch) return kPyTorch;
  return framework == activity::Framework::kTensorFlow ? kTensorFlow : kAlways;
}

// Whether most kernels share their launch with others.
bool ReplaysGraphs(const activity::Device& device) {
  const auto sample = SampleOf(device.ops);
  const auto shared = std::ranges::count_if(
      sample, [](const activity::Interval& op) { return op.shares_launch != 0; });
  return 2 * static_cast<std::size_t>(shared) > sample.size();
}

Facts FactsOfGaps(const activity::Device& device) {
  const auto sample = SampleOf(device.ops);
  if (sample.empty()) return kAlways;
  std::int64_t busy_until_ps = sample.front().start_ps;
  Sum idle_ps = 0;
  Sum launched_ps = 0;
  Sum in_graphs_ps = 0;
  for (const activity::Interval& op : sample) {
    const std::int64_t late_ps = op.start_ps - std::max(busy_until_ps, op.launch_ps());
    if (late_ps > steps::IdleExplainer::kUsualLatencyPs) launched_ps += late_ps;
    const std::int64_t gap_ps = std::max<std::int64_t>(op.start_ps - busy_until_ps, 0);
    idle_ps += gap_ps;
    if (op.shares_launch != 0) in_graphs_ps += gap_ps;
    busy_until_ps = std::max(busy_until_ps, op.end_ps);
  }
  return (2 * launched_ps > idle_ps ? kHeldUp : kAlways) |
         (2 * in_graphs_ps > idle_ps ? kGapsInGraphs : kAlways);
}

void CountRuns(const activity::Device& device, JobFacts& facts) {
  TextMap<double> by_module;
  for (const activity::Run& run : device.runs) ++by_module[run.program.module];
  for (const auto& [module, runs] : by_module.sorted())
    facts.runs_by_program[std::string(module)] += runs;
}

JobFacts::Compile LongestCompile(const activity::Activity& activity) {
  const std::vector<activity::Compile>& compiles = activity.host.compiles;
  const auto longest = std::ranges::max_element(compiles, {}, [](const activity::Compile& each) {
    return std::pair(each.repeated, each.range.duration_ps());
  });
  if (longest == compiles.end()) return {};
  const auto place = static_cast<std::size_t>(longest - compiles.begin());
  return {longest->repeated, longest->range.duration_ps(), std::string(longest->function),
          longest->repeated ? steps::ExplainCompiles(activity)[place].reason : "",
          longest->made != activity::Compiled::kProgram};
}

bool RecomputesMuch(const activity::Activity& activity) {
  constexpr int kPartsOfOpTime = 50;  // Half of the least share that gets advice.
  Sum all_ps = 0;
  Sum remat_ps = 0;
  for (const activity::Site& site : activity.sites) {
    all_ps += site.self_ps;
    if (activity.ops[site.op].remat) remat_ps += site.self_ps;
  }
  return remat_ps * kPartsOfOpTime > all_ps;
}

JobFacts::Memory FullestMemory(const activity::Activity& activity) {
  JobFacts::Memory fullest;
  for (const auto& [name, allocator] : activity.recording->ReadAllocations().by_name) {
    if (!allocator.capacity_bytes || Contains(name, "host")) continue;
    std::int64_t peak_bytes = allocator.lifetime_peak_bytes.value_or(0);
    for (const activity::Allocation& event : allocator.events)
      peak_bytes = std::max(peak_bytes, event.in_use_bytes);
    const JobFacts::Memory memory{static_cast<double>(peak_bytes),
                                  static_cast<double>(*allocator.capacity_bytes)};
    fullest = std::ranges::max(fullest, memory, {}, &JobFacts::Memory::share);
  }
  return fullest;
}

}  // namespace

std::string DescribeFacts(Facts facts) {
  static constexpr auto kPhrases = std::to_array<std::pair<Fact, std::string_view>>({
      {kJax, "in JAX"},
      {kPyTorch, "in PyTorch"},
      {kTensorFlow, "in TensorFlow"},
      {kCuda, "on a CUDA GPU"},
      {kNoBfloat16, "on a GPU from before Ampere"},
      {kTraining, "in training"},
      {kGraphs, "if graphs launch most kernels"},
      {kGapsInGraphs, "if the gaps lie inside graphs"},
      {kSavesCheckpoint, "for a checkpoint"},
      {kLaunchesWork, "for code that launches the devices' work"},
      {kOptimizer, "for the optimizer's step"},
      {kMayBeStartUp, "in a capture without steps"},
      {kSlowLaunches, "if a launch takes over 1 ms"},
      {kReduces, "for a reduction"},
      {kInOperator, "for an operator that launches the devices' work"},
      {kCudnnAttention, "with cuDNN"},
      {kInAttention, "for attention"},
      {kInConvolution, "for a convolution's"},
      {kGradientBuckets, "for DDP's gradients"},
      {kHeldUp, "if the next work is launched already"},
      {kDataLoader, "for a DataLoader"},
      {kKernelCompiler, "for Triton or another compiler of kernels"},
      {kCollectsGarbage, "for Python's garbage collector"},
      {kToHost, "for copies to the host"},
      {kUnpinned, "for copies from memory that is not pinned"},
  });
  std::string text;
  for (const auto& [fact, phrase] : kPhrases) {
    if ((facts & fact) != 0) text.append(text.empty() ? "" : ", ").append(phrase);
  }
  if (!text.empty()) text[0] = static_cast<char>(text[0] - 'a' + 'A');
  return text;
}

void JobFacts::Add(const JobFacts& other) {
  known |= other.known;
  devices += other.devices;
  device_steps += other.device_steps;
  kernels += other.kernels;
  for (const auto& [name, runs] : other.runs_by_program) runs_by_program[name] += runs;
  compile = std::max(compile, other.compile);
  memory = std::ranges::max(memory, other.memory, {}, &Memory::share);
}

JobFacts FindFacts(const activity::Activity& activity, std::size_t steps) {
  JobFacts facts{.known = FactsOfFramework(activity.framework),
                 .compile = LongestCompile(activity)};
  if (activity.findings.Has(FindingCode::kCommandBuffersOff) ||
      activity.findings.Has(FindingCode::kNoEndMarkers))
    facts.known |= kDistortedLaunches;
  for (const activity::Device& device : activity.devices) {
    if (!device.has_ops() || device.auxiliary) continue;
    ++facts.devices;
    facts.device_steps += static_cast<double>(std::max<std::size_t>(steps, 1));
    facts.kernels += static_cast<double>(device.ops.size());
    if (!device.on_host) facts.known |= kAccelerator;
    if (Contains(device.name, "GPU:")) facts.known |= kCuda;
    if (ReplaysGraphs(device)) facts.known |= kGraphs;
    facts.known |= FactsOfGaps(device);
    CountRuns(device, facts);
  }
  const auto trains = [](const activity::Op& op) { return op.pass == activity::Pass::kBackward; };
  if (std::ranges::any_of(activity.ops, trains)) facts.known |= kTraining;
  if (facts.Has(kPyTorch) &&
      std::ranges::count(activity.ops, "aten::_cudnn_attention_forward", &activity::Op::name) > 0)
    facts.known |= kCudnnAttention;
  if (RecomputesMuch(activity)) facts.memory = FullestMemory(activity);
  return facts;
}

}  // namespace xplainer::advice
