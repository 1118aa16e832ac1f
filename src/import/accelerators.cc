#include "import/accelerators.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <set>

#include "base/strings.h"
#include "base/time.h"
#include "base/wildcards.h"
#include "import/json.h"
#include "import/pytorch/names.h"

namespace xplainer::imports {
namespace {

struct Accelerator {
  std::string_view name;
  std::string_view remedy;
  // Patterns, of its events' categories; and of its ops, "process:NAME", "backend:NAME" and
  // "memory:N", where N is a c10::DeviceType.
  std::string_view categories;
  std::string_view signs;
  // xplainer reads its work, if that was traced.
  bool is_read = false;
};

constexpr std::string_view kMakersTools = "read its work with its maker's tools";
constexpr Accelerator kIntelGpu = {
    "an Intel GPU (XPU)",
    "capture again with ProfilerActivity.XPU among torch.profiler's activities", "",
    "memory:12|backend:xccl|xccl:*", true};
constexpr Accelerator kCudaGpu = {
    "a GPU", "capture again with ProfilerActivity.CUDA among torch.profiler's activities", "",
    "memory:1|memory:6|backend:nccl|nccl:*|aten::cudnn_conv*|aten::cudnn_batch*|aten::_cudnn_*|"
    "aten::miopen_*|aten::_flash_attention_*|aten::_efficient_attention_*|*_cudnn_attention|"
    "*_product_flash_attention|*_product_efficient_attention|triton_*",
    true};

// The first that fits is taken.
constexpr auto kAccelerators = std::to_array<Accelerator>({
    {"an Ascend NPU", kMakersTools, "async_npu",
     "process:Ascend Hardware|process:CANN|npu::*|aclnn*|Dequeue@*"},
    {"an Intel Gaudi (HPU)", kMakersTools, "hpu_*", "memory:15|hpu::*"},
    {"an MTIA", kMakersTools, "mtia_*", "memory:19|mtia::*"},
    {"a Cambricon MLU", kMakersTools, "mlu_*", "backend:cncl"},
    {"an Enflame GCU", kMakersTools, "gcu_*|GCU_*", ""},
    {"Apple's GPU (MPS)", "record it with torch.mps.profiler, for Xcode's Instruments", "",
     "memory:13|aten::mps_*|aten::_mps_*|*_mps|*_mps_backward|*_mps_deviceSynchronize>"},
    {"an XLA device", "capture with torch_xla.debug.profiler, whose profiles xplainer reads", "",
     "memory:9|backend:xla|xla::*"},
    {"a PrivateUse1 device", kMakersTools, "privateuse1_*", "memory:20"},
    kIntelGpu,
    kCudaGpu,
    {"an accelerator of unknown kind", kMakersTools, "glow_runtime|*_memcpy|*_memset",
     "backend:hccl|memory:7|memory:8|memory:10|memory:11|memory:16|memory:18|aten::_copy_from*|"
     "*_overrideable|*_overrideable_backward"},
});

// Ops that only the CPU has.
constexpr std::string_view kCpuSigns =
    "aten::mkldnn_*|aten::_mkldnn_*|*_for_cpu|*_for_cpu_backward|aten::_slow_conv2d_*|"
    "aten::_nnpack_*|mkldnn::*|mkl::*|onednn::*";

struct Signs {
  explicit Signs(const Trace& trace) {
    for (const SpanType& type : trace.types) {
      if (const std::string_view category = type.Arg("cat"); !category.empty())
        categories.insert(TextOf(category));
      if (const auto device = IntegerOf(type.Arg("Device Type")))
        texts.insert(fmt::format("memory:{}", *device));
      // Users name their annotations and functions freely.
      const bool free = type.category == Category::kAnnotation || type.category == Category::kFrame;
      if (!free || MatchesAny(type.name, "*ccl:*|<built-in function _*")) texts.insert(type.name);
    }
    for (const auto& [pid, name] : trace.process_names) texts.insert("process:" + name);
    texts.insert("backend:" + TextOf(MemberOf(trace.Header("distributedInfo"), "backend")));
  }

  static bool Any(const std::set<std::string>& among, std::string_view patterns) {
    return std::ranges::any_of(among, [&](const auto& each) { return MatchesAny(each, patterns); });
  }

  // Null if there is no sign of any.
  const Accelerator* Find() const {
    const auto* found = std::ranges::find_if(kAccelerators, [&](const Accelerator& each) {
      return Any(categories, each.categories) || Any(texts, each.signs);
    });
    return found == kAccelerators.end() ? nullptr : found;
  }

  std::set<std::string> categories;
  std::set<std::string> texts;
};

// What the times of the host's ops say of where they ran.
struct Behaviour {
  bool waits_for_device = false;
  bool computes = false;
};

Behaviour BehaviourOf(const Trace& trace) {
  // The CPU reads one of its own numbers in a microsecond, and a launch takes some tens.
  constexpr std::int64_t kLongestOwnReadNs = 1'000'000;
  constexpr std::int64_t kLongestLaunchNs = 500'000;
  // Fewer, or a smaller part of the capture, may be a busy machine's doing.
  constexpr std::int64_t kFewestWaits = 3;
  constexpr int kCaptureInWaits = 10;
  struct Calls {
    std::int64_t all = 0;
    std::int64_t slow = 0;
    Sum slow_ns = 0;
  } reads, products, conjugates, negations;
  std::vector<Calls*> by_type;
  by_type.reserve(trace.types.size());
  for (const SpanType& type : trace.types) {
    by_type.push_back(MatchesAny(type.name, "aten::mm|aten::addmm|aten::bmm|aten::convolution")
                          ? &products
                      : type.name == "aten::_local_scalar_dense" ? &reads
                      : type.name == "aten::resolve_conj"        ? &conjugates
                      : type.name == "aten::resolve_neg"         ? &negations
                                                                 : nullptr);
  }
  Sum length_ns = 0;
  for (const TraceLine& line : trace.lines) {
    for (const Span& span : line.spans) {
      length_ns = std::max(length_ns, Sum{span.end_ns()} - line.spans.front().start_ns);
      Calls* calls = by_type[span.type];
      if (calls == nullptr) continue;
      ++calls->all;
      if (span.duration_ns <= (calls == &reads ? kLongestOwnReadNs : kLongestLaunchNs)) continue;
      ++calls->slow;
      calls->slow_ns += span.duration_ns;
    }
  }
  // The CPU's matrix products call resolve_conj alone, and numpy() calls both.
  return {reads.slow >= kFewestWaits && kCaptureInWaits * reads.slow_ns >= length_ns,
          conjugates.all > negations.all || 2 * products.slow > products.all};
}

void ReportNoWork(const std::string& cause_and_remedy, Trace& trace) {
  trace.findings.Fail(FindingCode::kNoDeviceData,
                      cause_and_remedy + "; --device CPU shows the host's own ops");
}

std::string WhyUnread(const Accelerator& accelerator) {
  return fmt::format(
      "the job ran on {}, whose work {}; {}", accelerator.name,
      accelerator.is_read ? "was not traced" : "xplainer cannot read from this trace",
      accelerator.remedy);
}

bool HasProcess(const Trace& trace, std::string_view pid) {
  return std::ranges::count(trace.lines, pid, &TraceLine::pid) > 0;
}

bool HasIntelGpu(const Trace& trace) { return Contains(trace.Header("deviceProperties"), "Intel"); }

// Nothing shows an accelerator at work, but the profiler would not have seen one either.
void ReportUnwatchedGpu(bool computes, Trace& trace) {
  if (HasProcess(trace, kLegacyHostProcess) && !computes) {
    ReportNoWork(
        "PyTorch's legacy autograd profiler wrote this trace, which does not say on which device "
        "its ops ran; capture again with torch.profiler.profile",
        trace);
  }
  // `run` states that the script had started none.
  if (std::ranges::any_of(trace.types, &SpanType::is_call) ||
      trace.Header("accelerators_in_use") == "0" ||
      ElementsOf(trace.Header("deviceProperties")).empty())
    return;
  const std::string remedy((HasIntelGpu(trace) ? kIntelGpu : kCudaGpu).remedy);
  trace.findings.Warn(FindingCode::kGpuNotTraced,
                      "the machine has a GPU, but only the CPU was traced; if ops ran on the GPU, "
                      "their times here are those of their launches, so " +
                          remedy);
  if (!computes) {
    ReportNoWork("the GPU was not traced, and nothing shows that the ops ran on the CPU; " + remedy,
                 trace);
  }
}

// Some back ends write their kernels as CUDA's are, and other work in ways of their own.
void ReportUnreadWork(bool has_launches, Trace& trace) {
  for (const SpanType& type : trace.types) {
    const std::string_view category = Unquoted(type.Arg("cat"));
    if (category.empty() || (type.is_call() && has_launches)) continue;
    for (const Accelerator& each : kAccelerators) {
      if (!MatchesAny(category, each.categories)) continue;
      trace.findings.Fail(
          FindingCode::kUnsupportedDevice,
          fmt::format("the job ran on {}, whose events of category {} xplainer does not "
                      "understand, so work may be missing; {}",
                      each.name, TextOf(type.Arg("cat")), each.remedy));
      return;
    }
  }
}

}  // namespace

void ReportUnreadAccelerator(Trace& trace) {
  const bool has_launches = std::ranges::any_of(trace.types, [](const SpanType& type) {
    return type.is_call() && pytorch::MeaningOf(type).role == Role::kLaunch;
  });
  if (std::ranges::any_of(trace.lines, [](const TraceLine& line) {
        return line.kind == LineKind::kStream && !line.spans.empty();
      }))
    return ReportUnreadWork(has_launches, trace);

  const Signs signs(trace);
  const Accelerator* accelerator = signs.Find();
  if (accelerator != nullptr && !accelerator->is_read)
    return ReportNoWork(WhyUnread(*accelerator), trace);
  if (has_launches && (HasIntelGpu(trace) || Signs::Any(signs.categories, "xpu_*"))) {
    return ReportNoWork(
        "the job launched work on an Intel GPU (XPU), but none was recorded; "
        "check that Intel's tracer (PTI) loads, and capture again",
        trace);
  }
  // The launches speak for themselves.
  if (has_launches) return;
  if (accelerator != nullptr) return ReportNoWork(WhyUnread(*accelerator), trace);
  const Behaviour behaviour = BehaviourOf(trace);
  ReportUnwatchedGpu(
      !behaviour.waits_for_device && (behaviour.computes || Signs::Any(signs.texts, kCpuSigns)),
      trace);
  if (behaviour.waits_for_device && !trace.findings.Has(FindingCode::kNoDeviceData)) {
    ReportNoWork(
        "the host waits in .item() for an accelerator that was not traced, such as Apple's GPU "
        "(MPS); add its activity to torch.profiler's if it has one, or use its maker's tools",
        trace);
  }
}

void ReportPlainTrace(Trace& trace) {
  std::string message =
      "this Chrome trace does not say which events are ops; `events`, `sql` and `view` read it";
  if (HasProcess(trace, kLegacyGpuProcess)) {
    message =
        "PyTorch's legacy autograd profiler wrote this trace, whose GPU times are not those of "
        "kernels; capture again with torch.profiler.profile and ProfilerActivity.CUDA";
  } else if (const Accelerator* accelerator = Signs(trace).Find()) {
    message = WhyUnread(*accelerator);
  }
  trace.findings.Fail(FindingCode::kNoDeviceData, message);
}

}  // namespace xplainer::imports
