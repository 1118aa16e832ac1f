#include "import/accelerators.h"

#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>
#include <array>
#include <set>

#include "base/strings.h"
#include "base/time.h"
#include "import/json.h"
#include "import/pytorch/names.h"

namespace xplainer::imports {
namespace {

// The signs are regular expressions, each for a whole text.
struct Accelerator {
  std::string_view name;
  std::string_view remedy;
  // Its ProfilerActivity, if xplainer reads what that records.
  std::string_view activity;
  // Of "cat:CATEGORY", "process:NAME", "backend:NAME", "memory:DEVICE_TYPE" and the names of ops.
  std::string_view signs;
};

// The first that fits is taken. The numbers are those of c10::DeviceType.
constexpr auto kAccelerators = std::to_array<Accelerator>({
    {"an Ascend NPU", "read its work with Ascend's own tools", "",
     "process:(Ascend Hardware|CANN)|cat:async_npu|(npu::|aclnn|Dequeue@).*"},
    {"an Intel Gaudi (HPU)", "read its work with Gaudi's own tools", "",
     "cat:hpu_.*|memory:15|hpu::.*"},
    {"an MTIA", "read its work with MTIA's own tools", "", "cat:mtia_.*|memory:19|mtia::.*"},
    {"a Cambricon MLU", "read its work with Cambricon's own tools", "", "cat:mlu_.*|backend:cncl"},
    {"an Enflame GCU", "read its work with Enflame's own tools", "", "cat:(gcu|GCU)_.*"},
    {"Apple's GPU (MPS)", "record it with torch.mps.profiler, for Xcode's Instruments", "",
     "memory:13|aten::(_?mps_.*|.*_mps(_backward)?)|<built-in function _mps_deviceSynchronize>"},
    {"an XLA device", "capture with torch_xla.debug.profiler, whose profiles xplainer reads", "",
     "memory:9|backend:xla|xla::.*"},
    {"a PrivateUse1 device", "read its work with its maker's tools", "",
     "cat:privateuse1_.*|memory:20"},
    {"an Intel GPU (XPU)", "", "XPU", "memory:12|backend:xccl|xccl:.*"},
    {"a GPU", "", "CUDA",
     "memory:(1|6)|backend:nccl|nccl:.*|aten::_?(cudnn|miopen)_(conv|batch_norm|rnn|ctc).*|"
     "aten::_scaled_dot_product_(flash|efficient|cudnn)_attention(_backward)?|"
     "aten::_(flash|efficient)_attention_(forward|backward)|triton_(poi|red|per|tem)_.*"},
    {"an accelerator of unknown kind", "read its work with its maker's tools", "",
     "cat:(glow_runtime|.*_(memcpy|memset))|backend:hccl|memory:(7|8|10|11|16|18)|"
     "aten::(_copy_from(_and_resize)?|.*_overrideable(_backward)?)"},
});

// Ops that only the CPU has.
constexpr std::string_view kCpuSigns =
    "aten::(_?mkldnn_.*|.*_for_cpu(_backward)?|_slow_conv2d_.*|_nnpack_.*)|(mkldnn|mkl|onednn)::.*";

class Signs {
 public:
  explicit Signs(const Trace& trace) {
    for (const SpanType& type : trace.types) {
      if (const std::string_view category = type.Arg("cat"); !category.empty())
        categories_.insert("cat:" + TextOf(category));
      if (const auto device = IntegerOf(type.Arg("Device Type")))
        texts_.insert(fmt::format("memory:{}", *device));
      // Users name their annotations freely.
      if (type.category != Category::kAnnotation || Contains(type.name, "ccl:"))
        names_.insert(type.name);
    }
    for (const auto& [pid, name] : trace.process_names) texts_.insert("process:" + name);
    texts_.insert("backend:" + TextOf(MemberOf(trace.Header("distributedInfo"), "backend")));
  }

  bool Show(std::string_view signs) const {
    const RE2 pattern{std::string(signs)};
    const auto fits = [&](std::string_view text) {
      return RE2::FullMatch({text.data(), text.size()}, pattern);
    };
    return std::ranges::any_of(categories_, fits) || std::ranges::any_of(texts_, fits) ||
           std::ranges::any_of(names_, fits);
  }

  // Null if there is no sign of any.
  const Accelerator* Find() const {
    const auto* found = std::ranges::find_if(
        kAccelerators, [&](const Accelerator& each) { return Show(each.signs); });
    return found == kAccelerators.end() ? nullptr : found;
  }

 private:
  std::set<std::string> categories_;
  std::set<std::string> texts_;
  std::set<std::string_view> names_;
};

// What the times of the host's ops say of where they ran.
struct Behaviour {
  bool waits_for_device = false;
  bool computes = false;
};

enum Use : std::uint8_t { kOther, kRead, kProduct, kResolveConj, kResolveNeg, kUses };

Use UseOf(std::string_view op) {
  if (op == "aten::mm" || op == "aten::addmm" || op == "aten::bmm" || op == "aten::convolution")
    return kProduct;
  if (op == "aten::_local_scalar_dense") return kRead;
  if (op == "aten::resolve_conj") return kResolveConj;
  return op == "aten::resolve_neg" ? kResolveNeg : kOther;
}

Behaviour BehaviourOf(const Trace& trace) {
  // The CPU reads one of its own numbers in a microsecond, and a launch takes some tens.
  constexpr std::int64_t kLongestOwnReadNs = 1'000'000;
  constexpr std::int64_t kLongestLaunchNs = 500'000;
  // Fewer, or a smaller part of the capture, may be a busy machine's doing.
  constexpr std::int64_t kFewestWaits = 3;
  constexpr int kCaptureInWaits = 10;
  std::vector<Use> uses;
  uses.reserve(trace.types.size());
  for (const SpanType& type : trace.types) uses.push_back(UseOf(type.name));
  std::array<std::int64_t, kUses> calls{};
  std::array<std::int64_t, kUses> long_calls{};
  Sum waited_ns = 0;
  Sum length_ns = 0;
  for (const TraceLine& line : trace.lines) {
    if (line.spans.empty()) continue;
    length_ns = std::max(length_ns, Sum{line.spans.back().end_ns()} - line.spans.front().start_ns);
    for (const Span& span : line.spans) {
      const Use use = uses[span.type];
      ++calls[use];
      if (span.duration_ns <= (use == kRead ? kLongestOwnReadNs : kLongestLaunchNs)) continue;
      ++long_calls[use];
      waited_ns += use == kRead ? span.duration_ns : 0;
    }
  }
  // The CPU's matrix products call resolve_conj alone, and numpy() calls both.
  return {long_calls[kRead] >= kFewestWaits && kCaptureInWaits * waited_ns >= length_ns,
          calls[kResolveConj] > calls[kResolveNeg] || 2 * long_calls[kProduct] > calls[kProduct]};
}

void ReportNoWork(std::string_view cause, std::string_view remedy, Trace& trace) {
  trace.findings.Fail("no_device_data",
                      fmt::format("{}; {}; --device CPU shows the host's own ops", cause, remedy));
}

std::string RemedyOf(const Accelerator& accelerator) {
  if (accelerator.activity.empty()) return std::string(accelerator.remedy);
  return fmt::format("capture again with ProfilerActivity.{} among torch.profiler's activities",
                     accelerator.activity);
}

void ReportNoWork(const Accelerator& accelerator, Trace& trace) {
  ReportNoWork(fmt::format("the job ran on {}, whose work {}", accelerator.name,
                           accelerator.activity.empty() ? "xplainer cannot read from this trace"
                                                        : "was not traced"),
               RemedyOf(accelerator), trace);
}

bool HasProcess(const Trace& trace, std::string_view pid) {
  return std::ranges::count(trace.lines, pid, &TraceLine::pid) > 0;
}

bool IsCall(const SpanType& type) {
  return type.category == Category::kRuntime || type.category == Category::kDriver;
}

bool HasIntelGpu(const Trace& trace) { return Contains(trace.Header("deviceProperties"), "Intel"); }

// Nothing shows an accelerator at work, but the profiler would not have seen one either.
void ReportUnwatchedGpu(bool computes, Trace& trace) {
  if (HasProcess(trace, kLegacyHostProcess) && !computes) {
    ReportNoWork(
        "PyTorch's legacy autograd profiler wrote this trace, which does not say on which device "
        "its ops ran",
        "capture again with torch.profiler.profile", trace);
  }
  // `run` states that the script had started none.
  if (std::ranges::any_of(trace.types, IsCall) || trace.Header("accelerators_in_use") == "0" ||
      ElementsOf(trace.Header("deviceProperties")).empty())
    return;
  const std::string remedy = RemedyOf({.activity = HasIntelGpu(trace) ? "XPU" : "CUDA"});
  trace.findings.Warn("gpu_not_traced",
                      "the machine has a GPU, but only the CPU was traced; if ops ran on the GPU, "
                      "their times here are those of their launches, so " +
                          remedy);
  if (!computes) {
    ReportNoWork("the GPU was not traced, and nothing shows that the ops ran on the CPU", remedy,
                 trace);
  }
}

// Some back ends write their kernels as CUDA's are, and other work in ways of their own.
void ReportUnreadWork(bool has_launches, Trace& trace) {
  std::set<std::string> categories;
  for (const SpanType& type : trace.types) {
    if (!type.Arg("cat").empty() && !(IsCall(type) && has_launches))
      categories.insert(TextOf(type.Arg("cat")));
  }
  for (const std::string& category : categories) {
    for (const Accelerator& each : kAccelerators) {
      if (!RE2::FullMatch("cat:" + category, std::string(each.signs))) continue;
      trace.findings.Fail(
          "unsupported_device",
          fmt::format("the job ran on {}, whose events of category {} xplainer does not "
                      "understand, so work may be missing; {}",
                      each.name, category, each.remedy));
      return;
    }
  }
}

}  // namespace

void ReportUnreadAccelerator(Trace& trace) {
  const bool has_launches = std::ranges::any_of(trace.types, [](const SpanType& type) {
    return IsCall(type) && pytorch::MeaningOf(type).role == Role::kLaunch;
  });
  if (std::ranges::any_of(trace.lines, [](const TraceLine& line) {
        return line.kind == LineKind::kStream && !line.spans.empty();
      }))
    return ReportUnreadWork(has_launches, trace);

  const Signs signs(trace);
  const Accelerator* accelerator = signs.Find();
  if (accelerator != nullptr && accelerator->activity.empty())
    return ReportNoWork(*accelerator, trace);
  if (has_launches && (HasIntelGpu(trace) || signs.Show("cat:xpu_.*"))) {
    return ReportNoWork("the job launched work on an Intel GPU (XPU), but none was recorded",
                        "check that Intel's tracer (PTI) loads, and capture again", trace);
  }
  // The launches speak for themselves.
  if (has_launches) return;
  if (accelerator != nullptr) return ReportNoWork(*accelerator, trace);
  const Behaviour behaviour = BehaviourOf(trace);
  ReportUnwatchedGpu(!behaviour.waits_for_device && (behaviour.computes || signs.Show(kCpuSigns)),
                     trace);
  if (behaviour.waits_for_device && !trace.findings.Has("no_device_data")) {
    ReportNoWork(
        "the host waits in .item() for an accelerator that was not traced, such as Apple's GPU "
        "(MPS)",
        "add its activity to torch.profiler's if it has one, or use its maker's tools", trace);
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
    message = fmt::format("the job ran on {}, whose work xplainer cannot read from this trace; {}",
                          accelerator->name, RemedyOf(*accelerator));
  }
  trace.findings.Fail("no_device_data", message);
}

}  // namespace xplainer::imports
