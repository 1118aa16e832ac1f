#include "producers/xla/xla.h"

#include <algorithm>
#include <array>
#include <map>

#include "base/strings.h"
#include "base/wildcards.h"
#include "producers/reading/collect.h"
#include "producers/reading/name_patterns.h"
#include "producers/reading/reading.h"
#include "producers/xla/allocations.h"
#include "producers/xla/launches.h"
#include "wire/fields.h"

namespace xplainer::producers::xla {
namespace {

using profile::Event;
using profile::PickedStats;

// A call from JAX is named by this, its function and a closing parenthesis.
constexpr std::string_view kJaxCall = "PjitFunction(";

constexpr std::array kNameRules = {
    NameRule{Role::kLoader, "*TransferToInfeed*|InfeedEnqueue*"},
    NameRule{Role::kCompile,
             "backend_compile*|*Compiler::Compile*|*Compiler::RunBackend*|*Compiler::RunHloPasses*|"
             "*Client::Compile*|XlaCompile|XlaCompile_*|XlaCompiler*|_XlaCompileOp*|"
             "PJRT_Client_Compile*|CompileToLocalExecutable"},
    NameRule{Role::kTracing, "trace_to_jaxpr*"},
    NameRule{Role::kLowering, "lower_sharding_computation|lower_parallel_callable|lower_jaxpr_to*"},
    NameRule{Role::kCall,
             "PjitFunction(*|JaxCompiledFunction*|PmapFunction*|*SyncTensorsGraph*|"
             "ExecuteReplicated.__call__"},
    NameRule{Role::kBlockingCopy, "np.asarray(jax.Array)|*TransferFromServer*"},
    NameRule{Role::kSync, "*BlockHostUntil*|*::BlockUntilReady*|*Buffer::Await*"},
    NameRule{Role::kTransfer,
             "DevicePut|DevicePutWith*|BatchedDevicePut*|batched_device_put|BatchedCopyToDevice*|"
             "shard_args|*BufferFromHost*|*::TransferToDevice*|*::TransferFromDevice*|"
             "TransferToDevice|TransferFromDevice|*TransferToServer*|*::ToLiteral*|"
             "*::CopyToMemory*|*::CopyToDevice*|Memcpy*|*/Memcpy*|cuMemcpy*|cudaMemcpy*|hipMemcpy*|"
             "XlaLinearize|XlaDelinearize|H2D Dispatch|D2H Dispatch"},
    NameRule{
        Role::kDispatch,
        "*Executable::Execute*|*Executable::EnqueueExecution*|*Executor::Execute*|"
        "*Client::Execute*|DoEnqueueProgram|tpu::System::*|XlaModule|XlaModule:*|Thunk|Thunk:*|"
        "Thunks::*|PJRT_*|BufferSequencingEvent::*"},
    NameRule{Role::kInternal,
             "Wait for donation holds|Wait for usage holds|Wait for LaunchOnDevice*|ParseArguments|"
             "PythonRefManager::*|ThreadpoolListener::*|MemoryAllocation|MemoryDeallocation|*PjRt*|"
             "Tfrt*|*TpuAllocator*|*Allocator::*|*::Await*|AllocateDestinationBuffer|PyArray*|"
             "PyClient::*|ArrayImpl.*|StepMarker|xla::*|ifrt::*|tpu::*|tsl::*|ThenExecuteCallback|"
             "cpp_pjit_*"},
};

// An event that hands work on, or takes it over.
struct Handover {
  TimeRange range;
  Launches::Flow takes;
  Launches::Flow gives;
  std::int64_t run_id;
};

// Follows each launch from the program's call to the thread that enqueues it.
class LaunchTap : public ThreadTap {
 public:
  LaunchTap(Reading& reading, const profile::Plane& plane, std::span<const SpanType> types)
      : launches_(reading.shared.Get<Launches>()),
        plane_(plane),
        types_(types),
        follows_flows_(std::ranges::any_of(reading.device_planes, [](const DevicePlane& device) {
          return device.plane->HasStatNamed("run_id");
        })) {
    for (const profile::EventType& type : plane.event_types)
      launches_one_run_.push_back(type.name.ends_with("ExecuteHelperOnSingleDevice") ? 1 : 0);
  }

  bool WantsType(std::uint32_t type) const override { return launches_one_run_[type] != 0; }
  std::uint64_t WantedStats() const override {
    return follows_flows_ ? stat::Mask(stat::kProducer, stat::kConsumer, stat::kRunId)
                          : stat::Mask(stat::kRunId);
  }

  bool Decode(std::size_t slot, const profile::ChunkReader& /*reader*/, const Event& event,
              const PickedStats& stats) override {
    if (event.aggregated) return false;
    const Role role = types_[event.type].role;
    // The CPU executor's own events have a run id too, but come when the run starts.
    const bool launches =
        role == Role::kDispatch && (follows_flows_ || !stats.Has(stat::kDeviceOrdinal));
    const std::int64_t run_id =
        launches ? stats.Integer(stat::kRunId, plane_).value_or(kAbsent) : kAbsent;
    if (launches_one_run_[event.type] != 0 && run_id == kAbsent)
      batches_[slot].anonymous_ps.push_back(event.start_ps);
    const auto flow = [&](stat::Slot type, stat::Slot id) {
      if (!follows_flows_ || role == Role::kTransfer || role == Role::kBlockingCopy ||
          !stats.Has(id))
        return Launches::kNoFlow;
      return Launches::FlowOf(stats.Integer(type, plane_).value_or(0),
                              stats.Integer(id, plane_).value_or(0));
    };
    const Launches::Flow takes = flow(stat::kConsumerType, stat::kConsumer);
    const Launches::Flow gives = flow(stat::kProducerType, stat::kProducer);
    if (takes != Launches::kNoFlow || gives != Launches::kNoFlow || run_id != kAbsent)
      batches_[slot].handovers.emplace_back() = {event.range(), takes, gives, run_id};
    return false;
  }

  void Fold(std::size_t slot, const profile::ChunkRef& chunk) override {
    Batch& batch = batches_[slot];
    for (const std::int64_t at_ps : batch.anonymous_ps) launches_.AddAnonymous(at_ps);
    std::vector<Handover>& taken = taken_over_[chunk.line];
    for (const Handover& handover : batch.handovers) {
      while (!taken.empty() && taken.back().range.end_ps < handover.range.end_ps) taken.pop_back();
      if (handover.takes != Launches::kNoFlow) taken.push_back(handover);
      const Launches::Origin origin{handover.range.start_ps,
                                    taken.empty() ? Launches::kNoFlow : taken.back().takes};
      if (handover.gives != Launches::kNoFlow) launches_.AddFlow(handover.gives, origin);
      if (handover.run_id != kAbsent) launches_.AddRun(handover.run_id, origin);
    }
    batch.anonymous_ps.clear();
    batch.handovers.clear();
  }

 private:
  struct Batch {
    std::vector<Handover> handovers;
    std::vector<std::int64_t> anonymous_ps;
  };

  Launches& launches_;
  const profile::Plane& plane_;
  const std::span<const SpanType> types_;
  // A TPU's launches pass through several threads before they reach it.
  const bool follows_flows_;
  std::vector<std::uint8_t> launches_one_run_;
  Batches<Batch> batches_;
  // For each thread, the open events that took work over from another.
  std::map<const profile::Line*, std::vector<Handover>> taken_over_;
};

class XlaReader : public Reader {
 public:
  explicit XlaReader(Reading& reading) : reading_(reading) {}

  std::unique_ptr<ThreadTap> Tap(const profile::Plane& threads,
                                 std::span<const SpanType> types) override {
    return std::make_unique<LaunchTap>(reading_, threads, types);
  }

  void ReadDevices() override { reading_.shared.Get<Launches>().Index(); }

 private:
  Reading& reading_;
};

void ReadTracerLevels(std::string_view options, Settings& settings, Findings& findings) {
  static constexpr std::array<std::pair<const char*, std::uint32_t>, 3> kLevels = {
      {{"host_tracer_level", 2}, {"device_tracer_level", 3}, {"python_tracer_level", 4}}};
  try {
    for (const auto& [name, field] : kLevels)
      settings[name].insert(std::to_string(wire::FindInteger(options, field)));
  } catch (const wire::Malformed&) {
    findings.Warn(FindingCode::kUnknownTracers, "the profile's tracer settings are damaged");
  }
}

class XlaProducer : public Producer {
 public:
  void Classify(const profile::Plane& threads, std::span<SpanType> types) const override {
    ClassifyByName(threads, kNameRules, types);
    for (std::size_t i = 0; i < types.size(); ++i) {
      const std::string_view name = threads.event_types[i].name;
      if (name.ends_with("Buffer::Await")) types[i].function = "wait";
      types[i].uploads = types[i].role == Role::kTransfer &&
                         MatchesAny(name, "H2D Dispatch|XlaLinearize|*TransferToDevice*");
      if (!name.starts_with(kJaxCall) || !name.ends_with(')')) continue;
      types[i].function = name.substr(kJaxCall.size(), name.size() - kJaxCall.size() - 1);
      types[i].compiles_first = true;
    }
  }

  Framework FrameworkOn(const profile::Plane& threads) const override {
    return RanJax(threads) ? Framework::kJax : Framework::kUnknown;
  }

  std::unique_ptr<Reader> NewReader(Reading& reading) const override {
    return reading.timeline() ? std::make_unique<XlaReader>(reading) : nullptr;
  }

  void ReadPrograms(const profile::Space& space, Programs& programs) const override {
    for (const profile::Plane& plane : space.planes) {
      if (plane.name != "/host:metadata") continue;
      for (const profile::EventType& type : plane.event_types) {
        std::string_view hlo_proto = plane.Find(type, "Hlo Proto").bytes;
        if (hlo_proto.empty()) hlo_proto = plane.Find(type, "HLO Proto").bytes;
        programs.Add(ParseProgramName(type.name), hlo_proto);
      }
    }
    // A TPU's module events name the programs whose HLO was not kept.
    for (const profile::Plane& plane : space.planes) {
      if (!plane.name.starts_with("/device:")) continue;
      for (const profile::EventType& type : plane.event_types) {
        if (!type.name.starts_with('%')) programs.Add(ParseProgramName(type.name), {});
      }
    }
  }

  void ReadAllocations(const profile::Space& space, const std::stop_token& stop,
                       Allocations& allocations) const override {
    xla::ReadAllocations(space, stop, allocations);
  }

  void ReadSettings(const profile::Space& space, Settings& settings,
                    Findings& findings) const override {
    for (const profile::Plane& plane : space.planes) {
      for (const profile::Stat& stat : plane.stats) {
        const std::string_view name = plane.NameOf(stat);
        if (name.ends_with("_version") && !Contains(name, ":"))
          settings[std::string(name)].insert(plane.Text(stat));
        if (name == "profile_options") ReadTracerLevels(stat.bytes, settings, findings);
      }
    }
  }
};

}  // namespace

const Producer& Get() {
  static const XlaProducer producer;
  return producer;
}

bool RanJax(const profile::Plane& threads) { return HasTypeMatching(threads, "PjitFunction(*"); }

}  // namespace xplainer::producers::xla
