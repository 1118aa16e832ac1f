#include "import/pytorch/planes.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "base/parallel.h"
#include "base/strings.h"
#include "base/time.h"
#include "import/accelerators.h"
#include "import/facts.h"
#include "import/json.h"
#include "import/pytorch/attribution.h"
#include "import/pytorch/collectives.h"
#include "import/pytorch/device_work.h"
#include "import/repairs.h"
#include "kernels/names.h"
#include "kernels/signature.h"

namespace xplainer::imports::pytorch {
namespace {

using Stats = PlaneDraft::Stats;

// The 7 of "stream 7".
std::int64_t TrailingNumber(std::string_view text) {
  return ParseNumber<std::int64_t>(text.substr(text.find_last_not_of("0123456789") + 1))
      .value_or(0);
}

// The lines of the capture's own span and marks, which only say when it ran.
bool OnlyBoundsCapture(const TraceLine& line) {
  return line.pid.empty() || line.pid == "Spans" || line.pid == "Traces";
}

std::string AllocatorOf(const SpanType& type) {
  const std::int64_t kind = IntegerOf(type.Arg("Device Type")).value_or(0);
  if (kind == 0) return "CPU";
  return fmt::format("GPU:{}", IntegerOf(type.Arg("Device Id")).value_or(0));
}

std::string VendorOf(std::string_view board) {
  if (Contains(board, "Intel")) return "Intel";
  return MemberOf(board, "warpSize") == "64" ? "AMD" : "Nvidia";
}

class PlaneMaker {
 public:
  PlaneMaker(Trace& trace, const std::stop_token& stop)
      : trace_(trace), attribution_(Attribute(trace, stop)), work_(trace, attribution_) {}

  // The host's comes first. Each is made once, since that changes its spans' types.
  std::vector<PlaneDraft> Make() {
    std::map<std::int64_t, std::vector<TraceLine*>> devices;
    for (TraceLine& line : trace_.lines) {
      if (line.kind >= LineKind::kStream) devices[TrailingNumber(line.pid)].push_back(&line);
    }
    std::vector<PlaneDraft> planes;
    planes.emplace_back(trace_, "/host:CPU");
    for (const auto& [ordinal, lines] : devices)
      planes.emplace_back(trace_, fmt::format("/device:GPU:{}", ordinal));
    ParallelFor(planes.size(), [&](std::size_t i) {
      if (i == 0) return FillHost(planes[i]);
      const auto device = std::next(devices.begin(), static_cast<std::ptrdiff_t>(i) - 1);
      FillDevice(device->first, device->second, planes[i]);
    });
    return planes;
  }

 private:
  std::string_view Text(std::uint32_t number) const { return attribution_.strings[number]; }

  static void AddArgs(const SpanType& type, Stats& stats) {
    for (const auto& [key, value] : type.args) {
      if (key != fact::kScope && key != fact::kSource && key != fact::kFlops &&
          key != fact::kBytesAccessed)
        stats.Json(key, value);
    }
  }

  void AddContext(const Context& context, Stats& stats) const {
    stats.Text(fact::kOuterOp, Text(context.outer_op))
        .Text(fact::kScope, Text(context.scope))
        .Text(fact::kSource, Text(context.source));
    if (context.pass != Pass::kNone)
      stats.Text(fact::kPass, context.pass == Pass::kForward ? "forward" : "backward");
    if (context.pass == Pass::kRemat) stats.Integer(fact::kRemat, 1);
  }

  void AddShapes(const Variant& op, Stats& stats) const {
    stats.Text(fact::kShapes, attribution_.facts[op.type].shapes);
    if (op.cost_type == kNoType) return;
    const OpCost& cost = *attribution_.facts[op.cost_type].cost;
    stats.Real(fact::kFlops, cost.flops)
        .Real(fact::kBytesAccessed, cost.bytes)
        .Text(fact::kElementType, cost.element_type);
  }

  CollectiveFacts CollectiveOf(const Variant& op, const SpanType* kernel) const {
    const bool is_span = attribution_.facts[op.type].is_collective;
    return collectives_.Describe(kernel, attribution_.collective_calls[op.collective_calls],
                                 is_span ? &trace_.types[op.type] : nullptr);
  }

  static void AddCollective(const CollectiveFacts& facts, Stats& stats) {
    stats.Text(fact::kCollective, facts.kind.empty() ? kernels::kUnknownCollective : facts.kind)
        .Real(fact::kPayloadBytes, facts.payload_bytes)
        .Text(fact::kGroup, facts.group)
        .Integer(fact::kGroupSize, facts.group_size)
        .Text(fact::kGroupRanks,
              facts.ranks.empty() ? "" : fmt::format("[{}]", fmt::join(facts.ranks, ",")))
        .Integer(fact::kSendsTo, facts.sends_to)
        .Integer(fact::kReceivesFrom, facts.receives_from);
  }

  void AddHostType(const Variant& variant, PlaneDraft& plane) const {
    const SpanType& type = trace_.types[variant.type];
    const TypeFacts& facts = attribution_.facts[variant.type];
    Stats stats(plane);
    stats.Text(fact::kRole, RoleName(variant.role))
        .Integer(fact::kStepNumber, facts.meaning.step_number);
    if (variant.lost_work) stats.Integer(fact::kLostWork, 1);
    if (OpName(type.name) != type.name) stats.Text(fact::kOp, OpName(type.name));
    AddContext(variant.context, stats);
    stats.Text(fact::kModule, Text(variant.context.region));
    AddShapes(variant, stats);
    // NCCL's span only enqueues a kernel, while Gloo's lasts as long as the transfer.
    if (facts.is_collective && !Contains(type.name, "ccl:"))
      AddCollective(CollectiveOf(variant, nullptr), stats);
    if (variant.role == Role::kAllocation) stats.Text(fact::kAllocator, AllocatorOf(type));
    AddArgs(type, stats);
    plane.AddType(type.name, "", stats);
  }

  void AddJobStats(PlaneDraft& plane) const {
    const std::string_view job = trace_.Header("distributedInfo");
    Stats stats(plane);
    stats.Text(fact::kProducer, fact::kPyTorch)
        .Integer(fact::kRank, IntegerOf(MemberOf(job, "rank")))
        .Integer(fact::kWorldSize, IntegerOf(MemberOf(job, "world_size")))
        .Integer(fact::kUntracedStepNs, IntegerOf(trace_.Header(fact::kUntracedStepNs)))
        .Text(fact::kMachine, TextOf(trace_.Header("host_name")));
    const auto add_setting = [&](std::string_view name, std::string_view value) {
      stats.Text(std::string(fact::kSetting).append(name), TextOf(value));
    };
    for (const auto& [key, value] : trace_.header) {
      if (key.ends_with("_version") || key.starts_with("with_") || key == "record_shapes" ||
          key == "profile_memory")
        add_setting(key, value);
    }
    add_setting("nccl_version", MemberOf(job, "nccl_version"));
    plane.AddStats(stats);
  }

  void FillHost(PlaneDraft& plane) const {
    AddJobStats(plane);
    for (const Variant& variant : attribution_.variants) AddHostType(variant, plane);
    std::function<void(const Span&, AddedStats&)> add_stats;
    if (work_.used_device()) {
      add_stats = [this, id = plane.StatId(fact::kCorrelationId)](const Span& span,
                                                                  AddedStats& stats) {
        if (span.link != kNoLink &&
            trace_.types[attribution_.variants[span.type - 1].type].is_call())
          stats.Add(id, span.link);
      };
    }
    std::vector<PlaneDraft::Line> lines;
    for (const TraceLine& line : trace_.lines) {
      if (line.kind >= LineKind::kStream || OnlyBoundsCapture(line)) continue;
      const auto name = trace_.thread_names.find({line.pid, line.tid});
      lines.push_back({TrailingNumber(line.tid),
                       line.pid == "-1"                    ? "Profiler overhead"
                       : name != trace_.thread_names.end() ? name->second
                                                           : "thread " + line.tid,
                       &line, add_stats});
    }
    std::ranges::stable_sort(lines, {},
                             [](const auto& line) { return std::pair(line.id == 0, line.id); });
    for (PlaneDraft::Line& line : lines) plane.AddLine(std::move(line));
  }

  void AddBoardStats(std::int64_t ordinal, PlaneDraft& plane) const {
    Stats stats(plane);
    stats.Text(fact::kProducer, fact::kPyTorch);
    const std::vector<std::string> boards = ElementsOf(trace_.Header("deviceProperties"));
    auto board = std::ranges::find(
        boards, ordinal, [](const std::string& each) { return IntegerOf(MemberOf(each, "id")); });
    // AMD's events count CPUs among the devices, so there an ordinal can be past the list.
    if (board == boards.end()) board = boards.begin();
    if (board != boards.end()) {
      stats.Text(fact::kBoard, TextOf(MemberOf(*board, "name")))
          .Text(fact::kVendor, VendorOf(*board))
          .Integer(fact::kMemorySize, IntegerOf(MemberOf(*board, "totalGlobalMem")))
          .Integer("compute_cap_major", IntegerOf(MemberOf(*board, "computeMajor")))
          .Integer("compute_cap_minor", IntegerOf(MemberOf(*board, "computeMinor")))
          .Integer("core_count", IntegerOf(MemberOf(*board, "numSms")));
    }
    plane.AddStats(stats);
  }

  // `cause` is the variant of its op, or else of its launch; null if it has neither.
  std::uint32_t AddDeviceType(std::uint32_t work_type, const Variant* cause, bool has_op,
                              std::uint32_t graph, PlaneDraft& plane) const {
    const SpanType& type = trace_.types[work_type];
    const Role role = attribution_.facts[work_type].meaning.role;
    Stats stats(plane);
    stats.Text(fact::kRole, RoleName(role));
    if (has_op) stats.Text(fact::kOp, trace_.types[cause->type].name);
    if (cause != nullptr) AddContext(cause->context, stats);
    if (graph != 0) {
      stats.Text(fact::kModule, trace_.types[cause->type].name).Integer(fact::kModuleId, graph);
    } else if (cause != nullptr) {
      stats.Text(fact::kModule, Text(cause->context.region));
    }
    if (has_op) AddShapes(*cause, stats);
    if (role == Role::kCommunication) {
      AddCollective(
          has_op ? CollectiveOf(*cause, &type) : collectives_.Describe(&type, {}, nullptr), stats);
    }
    AddArgs(type, stats);
    return plane.AddType(type.name, role == Role::kOverlay ? "" : kernels::ReadableName(type.name),
                         stats);
  }

  using DeviceTypes =
      HashMap<std::tuple<std::uint32_t, std::uint32_t, std::uint32_t>, std::uint32_t>;

  void RetypeWork(TraceLine& line, DeviceTypes& types, PlaneDraft& plane) const {
    for (Span& span : line.spans) {
      const Launch* launch = line.kind == LineKind::kStream ? work_.LaunchOf(span) : nullptr;
      const bool has_op = launch != nullptr && launch->op != nullptr;
      const std::uint32_t cause = has_op              ? launch->op->type
                                  : launch == nullptr ? 0
                                                      : launch->call->type;
      const std::uint32_t graph = launch == nullptr ? 0 : work_.GraphOf(*launch);
      const auto [entry, added] = types.try_emplace({span.type, cause, graph}, 0);
      if (added) {
        entry.value() =
            AddDeviceType(span.type, cause == 0 ? nullptr : &attribution_.variants[cause - 1],
                          has_op, graph, plane);
      }
      span.type = entry->second;
    }
  }

  void FillDevice(std::int64_t ordinal, std::vector<TraceLine*> lines, PlaneDraft& plane) const {
    AddBoardStats(ordinal, plane);
    const auto add_stats =
        [this, correlation = plane.StatId(fact::kCorrelationId),
         lead = plane.StatId(fact::kLaunchLeadNs), continues = plane.StatId(fact::kContinuesOp),
         call = plane.StatId(fact::kCallId)](const Span& span, AddedStats& stats) {
          const Launch* launch = work_.LaunchOf(span);
          if (launch == nullptr) return;
          stats.Add(correlation, launch->correlation);
          stats.Add(lead, ClampInstant(Sum{span.start_ns} - launch->call->start_ns));
          if (work_.Continues(span)) stats.Add(continues, 1);
          if (launch->call_id != kNoLink) stats.Add(call, launch->call_id);
        };
    std::ranges::stable_sort(lines, {}, [](const TraceLine* line) {
      return std::pair(line->kind, TrailingNumber(line->tid));
    });
    DeviceTypes types;
    for (TraceLine* line : lines) {
      RetypeWork(*line, types, plane);
      const std::int64_t stream = TrailingNumber(line->tid);
      if (line->kind == LineKind::kStream) {
        plane.AddLine({stream, fmt::format("{}{}", kStreamLine, stream), line, add_stats});
      } else {
        const bool waits = line->kind == LineKind::kStreamWaits;
        plane.AddLine({stream,
                       fmt::format("{} stream #{}", waits ? "Waits of" : "Spans on", stream),
                       line,
                       {}});
      }
    }
  }

  Trace& trace_;
  Attribution attribution_;
  DeviceWork work_;
  const CollectiveDescriber collectives_{trace_};
};

std::string HostOf(const Trace& trace, const std::string& stem) {
  if (const auto rank = IntegerOf(MemberOf(trace.Header("distributedInfo"), "rank")))
    return fmt::format("rank{}", *rank);
  const std::string name = TextOf(trace.Header("host_name"));
  return name.empty() ? stem : name;
}

// It has no categories. One that timed a GPU has each op twice, and is left a plain trace.
bool IsLegacy(const Trace& trace) {
  return !trace.lines.empty() && std::ranges::all_of(trace.lines, [](const TraceLine& line) {
    return line.pid == kLegacyHostProcess && line.kind == LineKind::kThread;
  });
}

}  // namespace

bool IsKineto(const Trace& trace) {
  return IsLegacy(trace) || !trace.Header("schemaVersion").empty() ||
         std::ranges::any_of(trace.types, [](const SpanType& type) {
           // The other names are words that any tracer might use.
           return type.category == Category::kOp || type.category == Category::kFrame ||
                  type.category == Category::kAnnotation || type.category == Category::kCopy ||
                  type.category == Category::kOpOrAnnotation ||
                  type.category == Category::kKernel || !type.Arg("cbid").empty();
         });
}

void WriteProfile(Trace& trace, const std::string& stem, const File& file,
                  const std::stop_token& stop) {
  if (IsLegacy(trace)) {
    for (SpanType& type : trace.types) type.category = Category::kOpOrAnnotation;
  }
  SettleDurations(trace, /*has_ops=*/false);
  DropRepeatedEvents(trace);
  RepairTimes(trace);
  ReportUnreadAccelerator(trace);
  if (std::ranges::count(trace.types, "[memory]", &SpanType::name) > 0 &&
      std::ranges::count(trace.stat_names, "Total Allocated") == 0) {
    trace.findings.Info(FindingCode::kRelativeMemory,
                        "this PyTorch recorded no memory totals, so they leave out all that was "
                        "allocated before the capture");
  }
  PlaneMaker maker(trace, stop);
  WriteSpace(trace, HostOf(trace, stem), maker.Make(), file, stop);
}

}  // namespace xplainer::imports::pytorch
