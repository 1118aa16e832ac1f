#include <algorithm>
#include <map>

#include "base/parallel.h"
#include "base/strings.h"
#include "hlo/text.h"
#include "producers/health.h"
#include "producers/planes.h"
#include "producers/reading/collect.h"
#include "producers/reading/reading.h"
#include "producers/tpu/costs.h"
#include "producers/xla/device_lines.h"
#include "producers/xla/launches.h"
#include "producers/xla/op_catalog.h"
#include "producers/xla/runs.h"
#include "wire/fields.h"

// The tracer of TPUs.
namespace xplainer::producers::tpu {
namespace {

using profile::Event;
using profile::PickedStats;

bool HoldsOps(Role role) { return role == Role::kOp || role == Role::kAsyncOp; }

// An event type stands for an op: its name is the instruction's text, and its stats describe it.
Site SiteOf(const EncodedEvent& event, Role role, xla::OpCatalog& catalog) {
  const profile::EventType& type = event.plane->event_types[event.type];
  const xla::OpStats stats(event);
  // An async span's display name and hlo_op are not its own instruction's.
  std::string_view name = hlo::InstructionName(type.name);
  if (role == Role::kOp && !type.display_name.empty() && name == type.name)
    name = type.display_name;
  const std::uint32_t number = catalog.InProgram(name, stats);
  Op& op = catalog.op(number);
  if (op.hlo_text.empty()) {
    op.hlo_text = type.name;
    op.shape_text = stats.shape;
    op.hlo_category = stats.category;
    op.source = stats.source;
    if (op.hlo_category.starts_with("host ") || Contains(type.name, "is_host_transfer=true"))
      op.kind = Kind::kCopy;
  }
  return {.op = number, .kernel = name};
}

std::optional<std::int64_t> GlobalIdOf(const profile::Plane& plane) {
  enum CoreDetails : std::uint8_t { kGlobalChipId = 5, kGlobalCoreId = 6 };
  const profile::Stat details = plane.Find("core_details");
  if (details.bytes.data() == nullptr) return std::nullopt;
  const bool whole_chip = plane.Integer(plane.Find("has_megacore")).value_or(0) != 0;
  try {
    return wire::FindInteger(details.bytes, whole_chip ? kGlobalChipId : kGlobalCoreId);
  } catch (const wire::Malformed&) {
    return std::nullopt;
  }
}

class TpuReader : public Reader {
 public:
  explicit TpuReader(Reading& reading) : reading_(reading), activity_(reading.activity) {}

  void ReadDevices() override {
    // Ops claim the regions inside them, so those are read first.
    std::vector<profile::ChunkRef> context;
    std::vector<profile::ChunkRef> work;
    for (const DevicePlane& device : reading_.device_planes) {
      if (device.producer == &Get()) AddPlane(device, context, work);
    }
    Read(std::move(context));
    const bool alone = std::ranges::all_of(
        reading_.device_planes, [](const DevicePlane& each) { return each.producer == &Get(); });
    if (alone && !reading_.host_ops) launches_.ForgetFlows();
    Read(std::move(work));
    lines_.clear();
    PairAnonymousLaunches();
  }

  void FinishTimelines() override {
    if (!reading_.timeline()) return;
    ParallelFor(devices_.size(), [&](std::size_t i) {
      Device& device = activity_.devices[devices_[i]];
      if (!device.runs.empty()) return;
      xla::FindRuns(activity_, device);
      device.runs_inferred = true;
    });
  }

 private:
  struct Line {
    std::uint32_t device;
    Role role;
    std::shared_ptr<const profile::StatPicker> picker;
    const StatedCosts* costs;
    // The fold's, apart from what the decoding threads read.
    alignas(128) OpRecorder::Line nesting;
    SiteIndex sites;
    std::size_t next_region = 0;
    HashMap<std::uint32_t, const ProgramName*> programs;  // By event type.
  };

  struct TimedOp {
    OpEvent event;
    std::int64_t device_start_ps;
  };

  struct Batch {
    std::vector<TimedOp> ops;
    std::vector<std::pair<Run, std::uint32_t>> runs;  // Each with its event's type.
    std::vector<Region> regions;
    std::vector<Marker> markers;
    ClockShift clock;
  };

  void Read(std::vector<profile::ChunkRef> chunks) {
    reading_.scan.KeepWithin(reading_.options.time, chunks);
    reading_.scan.Run(
        chunks,
        [&](profile::ChunkReader& reader, std::size_t slot) {
          const Line& line = lines_.at(reader.ref().line);
          if (line.role == Role::kOther) {
            reader.Skim();
          } else if (HoldsOps(line.role)) {
            DecodeOps(reader, line, batches_[slot]);
          } else {
            DecodeContext(reader, line, batches_[slot]);
          }
        },
        [&](const profile::ChunkRef& chunk, std::size_t slot) {
          Fold(*chunk.plane, lines_.at(chunk.line), batches_[slot]);
        });
  }

  // Some runtimes give a launch no id. If there is one for each run, their order pairs them.
  void PairAnonymousLaunches() {
    const std::vector<std::int64_t>& launches_ps = launches_.anonymous_ps();
    if (launches_ps.empty()) return;
    std::vector<Run*> runs;
    for (const std::uint32_t device : devices_) {
      for (Run& run : activity_.devices[device].runs) {
        if (!activity_.devices[device].auxiliary) runs.push_back(&run);
      }
    }
    const auto launched = [](const Run* run) { return run->launch_ps.has_value(); };
    if (runs.size() != launches_ps.size() || std::ranges::any_of(runs, launched)) return;
    std::ranges::stable_sort(runs, {}, [](const Run* run) { return run->range.start_ps; });
    for (std::size_t i = 0; i < runs.size(); ++i) {
      runs[i]->launch_ps = launches_ps[i];
      reading_.clock_shift.Note(launches_ps[i], runs[i]->range.start_ps);
    }
  }

  void AddPlane(const DevicePlane& own, std::vector<profile::ChunkRef>& context,
                std::vector<profile::ChunkRef>& work) {
    const profile::Plane& plane = *own.plane;
    const bool kept = own.device != OpRecorder::kLeftOut;
    if (kept) {
      devices_.push_back(own.device);
      Device& device = activity_.devices[own.device];
      xla::DescribeDevice(plane, device);
      device.global_id = GlobalIdOf(plane);
      device.auxiliary = Contains(plane.name, "SparseCore");
    }
    const auto picker = std::make_shared<const profile::StatPicker>(plane, stat::kNames);
    const StatedCosts* costs = activity_.stated_costs.emplace_back(CostsIn(plane)).get();
    const std::vector<Role> roles = LineRoles(plane);
    for (const profile::ChunkRef& chunk : profile::ChunksOf(plane)) {
      Role role = roles[static_cast<std::size_t>(chunk.line - plane.lines.data())];
      const bool in_totals = role == Role::kOp || role == Role::kOpPart;
      if (!kept || (!reading_.timeline() && !in_totals)) role = Role::kOther;
      if (!lines_.contains(chunk.line))
        lines_.emplace(chunk.line, Line{own.device, role, picker, costs});
      (HoldsOps(role) ? work : context).push_back(chunk);
    }
  }

  static void DecodeOps(profile::ChunkReader& reader, const Line& line, Batch& batch) {
    const profile::Plane& plane = *reader.ref().plane;
    reader.ForEach(*line.picker, [&](const Event& event, const PickedStats& stats) {
      TimedOp& op = batch.ops.emplace_back(TimedOp{{reader, event, stats}, kAbsent});
      if (event.aggregated) return;
      if (const auto ps = stats.Integer(stat::kDeviceDurationPs, plane); ps >= 0) {
        op.device_start_ps =
            ClampInstant(stats.Integer(stat::kDeviceOffsetPs, plane).value_or(event.start_ps));
        op.event.duration_ps = *ps;
      }
    });
  }

  Run ReadRun(const profile::Plane& plane, const Event& event, const PickedStats& stats,
              ClockShift& clock) const {
    Run run{event.range(), nullptr, stats.Integer(stat::kRunId, plane)};
    run.measured = true;
    std::optional<xla::Launches::Launch> launch;
    if (const auto id = stats.Integer(stat::kConsumer, plane)) {
      launch = launches_.OfFlow(
          xla::Launches::FlowOf(stats.Integer(stat::kConsumerType, plane).value_or(0), *id));
    }
    if (!launch && run.id) launch = launches_.OfRun(*run.id);
    if (launch) {
      run.launch_ps = launch->called_ps;
      clock.Note(launch->enqueued_ps, event.start_ps);
    }
    return run;
  }

  void DecodeContext(profile::ChunkReader& reader, const Line& line, Batch& batch) const {
    const profile::Plane& plane = *reader.ref().plane;
    const TimeRange time = reading_.options.time;

    reader.ForEach(*line.picker, [&](const Event& event, const PickedStats& stats) {
      if (event.aggregated) return;
      const std::string_view name = plane.event_types[event.type].name;
      const bool chosen = time.Overlaps(event.range());
      if (line.role == Role::kProgramRun) {
        const Run run = ReadRun(plane, event, stats, batch.clock);
        if (chosen) batch.runs.emplace_back(run, event.type);
      } else if (chosen && line.role == Role::kDeviceStep) {
        batch.markers.push_back(xla::StepMarkerOf(plane, event, stats));
      } else if (chosen && name != kDroppedEventName && name != "dependency-wait" &&
                 name != "barrier-cores") {
        // Those are the runtime's, between ops.
        batch.regions.push_back({event.range(), name});
      }
    });
  }

  [[gnu::noinline]] std::uint32_t AddSite(const EncodedEvent& event, const Line& line) {
    Site site = SiteOf(event, line.role, catalog_);
    site.stream = 1;
    if (Op& op = activity_.ops[site.op]; op.stated_costs == nullptr) {
      op.stated_costs = line.costs;
      op.cost_key = event.type;
    }
    return reading_.recorder.AddSite(site, line.device);
  }

  [[gnu::flatten]] void Fold(const profile::Plane& plane, Line& line, Batch& batch) {
    if (line.role == Role::kOther) return;
    Device& device = activity_.devices[line.device];
    OpRecorder& recorder = reading_.recorder;
    for (auto& [run, type] : batch.runs) {
      const auto [program, added] = line.programs.try_emplace(type);
      if (added) program.value() = device.Keep(ParseProgramName(plane.event_types[type].name));
      run.program = program->second;
      device.runs.push_back(run);
    }
    device.step_markers.Append(batch.markers);
    device.regions.Append(batch.regions);
    reading_.clock_shift.Take(batch.clock);
    for (const TimedOp& op : batch.ops) {
      const OpEvent& event = op.event;
      const std::uint32_t site =
          line.sites.Find(event.fingerprint, [&] { return AddSite(event.In(plane), line); });
      if (line.role == Role::kOp) [[likely]] {
        recorder.AddOp(line.nesting, site, event, op.device_start_ps);
        if (line.next_region < device.regions.size() && !event.aggregated() &&
            recorder.Chooses(event.range))
          ClaimRegions(device.regions, line.next_region, site, event.range);
      } else if (!event.aggregated() && recorder.Chooses(event.range)) {
        const TimeRange range = recorder.time().Clip(event.range);
        device.async_spans.push_back({range.start_ps, range.end_ps, site});
      }
    }
    batch.ops.clear();
    batch.runs.clear();
    batch.regions.clear();
    batch.markers.clear();
  }

  // The innermost op that holds a region comes last, and keeps it.
  static void ClaimRegions(BigArray<Region>& regions, std::size_t& next, std::uint32_t site,
                           TimeRange range) {
    while (next < regions.size() && regions[next].range.start_ps < range.start_ps) ++next;
    for (std::size_t i = next; i < regions.size() && regions[i].range.start_ps < range.end_ps;
         ++i) {
      if (range.Contains(regions[i].range)) regions[i].site = site;
    }
  }

  Reading& reading_;
  Activity& activity_;
  xla::OpCatalog& catalog_ = reading_.shared.Get<xla::OpCatalog>();
  xla::Launches& launches_ = reading_.shared.Get<xla::Launches>();
  std::vector<std::uint32_t> devices_;
  std::map<const profile::Line*, Line> lines_;
  Batches<Batch> batches_;
};

class TpuProducer : public Producer {
 public:
  // A TPU's other lines are counters, sync flags and the like. Elsewhere they are streams, whose
  // kernels a line of ops only repeats.
  std::optional<std::vector<Role>> LinesOf(const profile::Plane& device) const override {
    std::vector<Role> roles;
    bool has_others = false;
    for (const profile::Line& line : device.lines) {
      const std::optional<Role> role = xla::RoleByName(line);
      roles.push_back(role.value_or(Role::kOther));
      has_others = has_others || (!role && !line.chunks.empty());
    }
    const bool own = device.name.starts_with("/device:TPU") ||
                     (!has_others && std::ranges::count(roles, Role::kOp) > 0);
    return own ? std::optional(roles) : std::nullopt;
  }

  std::optional<Site> Identify(const EncodedEvent& event, Role line,
                               SharedParts& shared) const override {
    return HoldsOps(line) ? std::optional(SiteOf(event, line, shared.Get<xla::OpCatalog>()))
                          : std::nullopt;
  }

  std::unique_ptr<Reader> NewReader(Reading& reading) const override {
    return std::make_unique<TpuReader>(reading);
  }
};

}  // namespace

const Producer& Get() {
  static const TpuProducer producer;
  return producer;
}

}  // namespace xplainer::producers::tpu
