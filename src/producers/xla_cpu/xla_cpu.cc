#include "producers/xla_cpu/xla_cpu.h"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>

#include "base/strings.h"
#include "hlo/collective.h"
#include "hlo/text.h"
#include "producers/planes.h"
#include "producers/reading/name_patterns.h"
#include "producers/reading/reading.h"
#include "producers/xla/launches.h"
#include "producers/xla/op_catalog.h"
#include "producers/xla/runs.h"
#include "producers/xla_cpu/op_ends.h"
#include "producers/xla_cpu/timelines.h"
#include "producers/xla_cpu/trimmer.h"

namespace xplainer::producers::xla_cpu {
namespace {

bool NamesDevices(const profile::Plane& plane) { return plane.HasStatNamed("device_ordinal"); }

Site SiteOf(const xla::OpStats& stats, xla::OpCatalog& catalog) {
  const std::string_view name = stats.hlo_op.empty() ? stats.event_name : stats.hlo_op;
  return {.op = catalog.InProgram(name, stats), .kernel = name};
}

class CpuReader : public Reader {
 public:
  explicit CpuReader(Reading& reading)
      : reading_(reading), activity_(reading.activity), recorder_(reading.recorder) {
    for (const profile::Plane& plane : reading.space.planes) {
      if (!IsThreadPlane(plane) || !HasOps(plane)) continue;
      if (!reading.timeline() && MayHaveControlFlow(plane)) recorder_.KeepIntervals();
      if (HasTypeMatching(plane, "ThunkExecutor::Execute*") && !HasTypeMatching(plane, "end: *"))
        ReportMissingEnds();
    }
  }

  std::unique_ptr<ThreadTap> Tap(const profile::Plane& threads,
                                 std::span<const SpanType> /*types*/) override {
    sites_ = {};
    return HasOps(threads) ? std::make_unique<OpEnds<CpuReader>>(threads, *this) : nullptr;
  }

  // These do not nest by line: work handed to other threads outlasts the event that started it.
  void Start(const profile::Plane& plane, const CpuOpEvent& started, StartedOp& op) {
    const OpEvent& event = started.event;
    op.site = sites_.Find(event.fingerprint, [&] { return AddSite(event.In(plane)); });
    if (op.site == OpRecorder::kLeftOut) return;
    if (event.aggregated()) [[unlikely]] {
      recorder_.AddAggregate(std::exchange(op.site, StartedOp::kIgnored), event);
      return;
    }
    op.collective = collective_[op.site] != 0;
    const bool may_reach = event.range.start_ps < recorder_.time().end_ps &&
                           (started.link != kAbsent || recorder_.Chooses(event.range));
    op.interval = recorder_.keeps_intervals() && may_reach &&
                          (started.marker_ps == kAbsent || recorder_.Chooses(event.range))
                      ? recorder_.AddInterval(op.site, event.range)
                      : OpRecorder::kNoInterval;
  }

  void End(const StartedOp& op, std::int64_t end_ps, TimeRange marker) {
    if (marker != kNoTime) reading_.scan.NoteReach(marker.end_ps - op.range.start_ps);
    const TimeRange whole{op.range.start_ps, end_ps};
    Site& site = activity_.sites[op.site];
    const bool chosen = recorder_.Chooses(whole);
    if (op.interval != OpRecorder::kNoInterval) {
      activity_.devices[site.device].ops[op.interval].end_ps =
          chosen ? recorder_.time().Clip(whole).end_ps : -kMaxPs;
    }
    if (!chosen) return;
    recorder_.AddTime(op.site, whole, whole.duration_ps());
    ++site.executions;
    if (op.run_id != kAbsent && reading_.timeline()) recorder_.AddToRun(op.site, op.run_id, whole);
  }

  void FinishTimelines() override {
    ReportLateMarkers();
    if (!recorder_.keeps_intervals() || collective_.empty()) return;
    const bool control_flow = std::ranges::any_of(activity_.ops, &Op::control_flow);
    std::atomic<bool> mixed = false;
    ParallelFor(activity_.devices.size(), [&](std::size_t i) {
      Device& device = activity_.devices[i];
      if (!device.on_host) return;
      if (control_flow) FinishControlFlow(activity_, device);
      if (reading_.timeline() && !FinishRuns(device)) mixed = true;
    });
    if (mixed) ReportMixedDevices();
    PairAnonymousLaunches(activity_.devices, launches_.anonymous_ps());
  }

  std::size_t late_markers = 0;

 private:
  bool MayHaveControlFlow(const profile::Plane& plane) {
    activity_.programs.LoadAll();
    const auto loops = [](const Program& program) {
      return program.module && std::ranges::any_of(program.module->instructions(),
                                                   hlo::IsControlFlow, &hlo::Instruction::opcode);
    };
    return std::ranges::any_of(activity_.programs.all(), loops) ||
           std::ranges::any_of(plane.event_types, [](const profile::EventType& type) {
             return hlo::IsControlFlow(hlo::OpcodeInName(type.name));
           });
  }

  [[gnu::noinline]] std::uint32_t AddSite(const EncodedEvent& event) {
    const xla::OpStats stats(event);
    const Site site = SiteOf(stats, catalog_);
    const std::uint32_t number = recorder_.AddSite(site, recorder_.CpuDevice(stats.ordinal));
    if (number == OpRecorder::kLeftOut) return number;
    collective_.resize(number + 1);
    collective_[number] = IsCollective(site.kernel) ? 1 : 0;
    return number;
  }

  // Fails where the device is really several, which older versions do not tell apart.
  bool FinishRuns(Device& device) const {
    if (RunIdsRepeat(activity_, device)) device.runs.clear();
    for (Run& run : device.runs) {
      if (const auto launch = launches_.OfRun(*run.id)) run.launch_ps = launch->called_ps;
    }
    if (!device.runs.empty()) return true;
    if (std::ranges::none_of(reading_.space.planes, NamesDevices) &&
        StartsOpsTwice(activity_, device))
      return false;
    xla::FindRuns(activity_, device);
    device.runs_inferred = true;
    return true;
  }

  void ReportMissingEnds() {
    activity_.findings.Warn(
        FindingCode::kNoEndMarkers,
        fmt::format("{}: its XLA times an op only until it hands work to other threads, so large "
                    "ops are far too short and the rest shows as idle; step times hold, and newer "
                    "versions of JAX and TensorFlow record all of it",
                    activity_.host_name));
  }

  void ReportLateMarkers() {
    if (late_markers == 0) return;
    activity_.findings.Info(
        FindingCode::kLateEndMarkers,
        fmt::format("{}: the end of {} was marked after its run had finished, and is cut there; "
                    "the CPUs were too busy for exact op times",
                    activity_.host_name, Counted(late_markers, "op")));
  }

  void ReportMixedDevices() {
    activity_.findings.Warn(
        FindingCode::kMixedDevices,
        fmt::format("{}: its XLA does not say which CPU device ran an op, so they "
                    "show as one: op totals hold, busy and hidden time are of all "
                    "together, and calls are unknown; JAX 0.7.2 tells them apart",
                    activity_.host_name));
  }

  Reading& reading_;
  Activity& activity_;
  OpRecorder& recorder_;
  xla::OpCatalog& catalog_ = reading_.shared.Get<xla::OpCatalog>();
  xla::Launches& launches_ = reading_.shared.Get<xla::Launches>();
  SiteIndex sites_;
  std::vector<std::uint8_t> collective_;  // By site.
};

class CpuProducer : public Producer {
 public:
  void Classify(const profile::Plane& threads, std::span<SpanType> types) const override {
    if (!HasOps(threads)) return;
    static constexpr NameRule kMarkers{Role::kInternal, "end: *"};
    ClassifyByName(threads, {&kMarkers, 1}, types);
  }

  bool RanOpsOn(const profile::Plane& threads) const override { return HasOps(threads); }

  std::string_view RemedyForNoOps(const profile::Space& space) const override {
    const bool ran = std::ranges::any_of(space.planes, [](const profile::Plane& plane) {
      return HasTypeMatching(plane, "*CpuExecutable::Execute*");
    });
    if (!ran) return {};
    return "programs were started on CPU, so wait for their results inside the trace, and check "
           "the version: JAX 0.6.2 to 0.7.1 record no CPU ops, and 0.4.30 only with "
           "XLA_FLAGS=--xla_cpu_enable_xprof_traceme=true";
  }

  std::optional<Site> Identify(const EncodedEvent& event, Role /*line*/,
                               SharedParts& shared) const override {
    if (!IsThreadPlane(*event.plane)) return std::nullopt;
    const xla::OpStats stats(event);
    return stats.hlo_op.empty() ? std::nullopt
                                : std::optional(SiteOf(stats, shared.Get<xla::OpCatalog>()));
  }

  std::unique_ptr<Reader> NewReader(Reading& reading) const override {
    return reading.host_ops ? std::make_unique<CpuReader>(reading) : nullptr;
  }

  std::unique_ptr<OpTrimmer> NewTrimmer(const profile::Space& space, const profile::Plane& plane,
                                        TimeRange window, const KeepsOp& keeps,
                                        const std::stop_token& stop) const override {
    if (!IsThreadPlane(plane) || !HasOps(plane)) return nullptr;
    return xla_cpu::NewTrimmer(space, plane, window, keeps, stop);
  }
};

}  // namespace

const Producer& Get() {
  static const CpuProducer producer;
  return producer;
}

bool HasOps(const profile::Plane& threads) {
  if (!threads.HasEvents() || !threads.HasStatNamed("hlo_op")) return false;
  // A GPU job's launch calls and thunks repeat their kernels' hlo_op.
  return NamesDevices(threads) ||
         (!threads.HasStatNamed("correlation_id") && !HasTypeMatching(threads, "Thunk|Thunk:*"));
}

bool IsCollective(std::string_view op_name) {
  return !hlo::CollectiveKind(hlo::OpcodeInName(op_name)).empty();
}

}  // namespace xplainer::producers::xla_cpu
