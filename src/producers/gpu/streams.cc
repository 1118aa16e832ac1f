#include "producers/gpu/streams.h"

#include <algorithm>

#include "kernels/names.h"
#include "producers/planes.h"
#include "producers/xla/device_lines.h"
#include "wire/fields.h"

namespace xplainer::producers::gpu {
namespace {

using profile::Event;
using profile::PickedStats;

bool NamesItsOp(const xla::OpStats& stats) {
  return !stats.hlo_op.empty() && !stats.hlo_op.starts_with("command_buffer");
}

bool IsOfXla(const xla::OpStats& stats, const xla::OpCatalog& catalog) {
  return !stats.hlo_op.empty() ||
         (stats.framework.name.empty() && catalog.Guess(stats.program) != nullptr);
}

std::string_view InstructionNamedLike(std::string_view kernel, Program* program) {
  if (program == nullptr) return {};
  Programs::Load(*program);
  if (!program->module) return {};
  if (kernel.ends_with(".kd")) kernel.remove_suffix(3);
  if (const hlo::Instruction* same = program->module->Find(kernel)) return same->name;
  // Most names differ from their symbols only in the dot before their number.
  std::string dotted(kernel);
  if (const std::size_t last = dotted.rfind('_'); last != std::string::npos) dotted[last] = '.';
  const hlo::Instruction* same = program->module->Find(dotted);
  return same == nullptr ? std::string_view() : same->name;
}

}  // namespace

Kind KindOfEvent(const xla::OpStats& stats) {
  if (stats.copies || kernels::IsCopy(stats.event_name)) return Kind::kCopy;
  return kernels::CollectiveOf(stats.event_name).empty() ? Kind::kCompute : Kind::kCommunication;
}

Site SiteOfKernel(const xla::OpStats& own, Kind kind, xla::OpCatalog& catalog) {
  xla::OpStats stats = own;
  Site site{.kernel = stats.event_name, .kind = kind, .is_kernel = true, .blocks = stats.blocks};
  if (IsOfXla(stats, catalog)) {
    std::string_view name = NamesItsOp(stats)
                                ? stats.hlo_op
                                : InstructionNamedLike(site.kernel, catalog.Guess(stats.program));
    const bool says_what_it_is =
        stats.hlo_op.empty() || site.kind != Kind::kCompute || kernels::IsMemset(site.kernel);
    if (name.empty()) name = says_what_it_is ? site.kernel : kUnattributed;
    site.op = catalog.InProgram(name, stats);
  } else {
    if (stats.framework.name.empty() && !stats.is_kernel)
      stats.framework = tensorflow::ParseOpName(site.kernel).value_or(tensorflow::OpName());
    site.op = catalog.OfFramework(stats);
  }
  Op& op = catalog.op(site.op);
  if (op.name == site.kernel && site.kind != Kind::kCompute) op.kind = site.kind;
  return site;
}

bool HasStreams(const DevicePlane& device) {
  return device.producer == &Get() || device.plane->HasStatNamed(imports::fact::kProducer);
}

void StreamReader::Read() {
  for (const profile::Plane& plane : reading_.space.planes) {
    if (plane.name != "/host:__ScopeRangeCallStack__" || !reading_.timeline() ||
        calls_.marks_calls())
      continue;
    for (const profile::Stat& stat : plane.stats)
      outer_scopes_[stat.id] = plane.Integer(stat).value_or(0);
  }
  std::vector<profile::ChunkRef> chunks;
  for (const DevicePlane& device : reading_.device_planes) {
    if (HasStreams(device)) AddPlane(device, chunks);
  }
  reading_.scan.KeepWithin(reading_.options.time, chunks);
  reading_.scan.Run(
      chunks,
      [&](profile::ChunkReader& reader, std::size_t slot) {
        const Stream& stream = streams_.at(reader.ref().line);
        stream.role == Role::kOther ? reader.Skim() : Decode(reader, stream, batches_[slot]);
      },
      [&](const profile::ChunkRef& chunk, std::size_t slot) {
        Fold(*chunk.plane, streams_.at(chunk.line), batches_[slot]);
      });
  // A stream that went quiet before the last quarter has no work queued.
  constexpr int kPartsOfWindow = 4;
  for (const auto& [line, stream] : streams_) {
    Recorded& gpu = recorded_[stream.gpu];
    const bool recent =
        stream.last_end_ps >= gpu.window.end_ps - gpu.window.duration_ps() / kPartsOfWindow;
    if (recent && stream.last_id != kAbsent)
      gpu.last_id = std::min(stream.last_id, gpu.last_id.value_or(kMaxPs));
  }
  streams_.clear();
  counts_.resize(reading_.activity.sites.size());
}

void StreamReader::AddPlane(const DevicePlane& own, std::vector<profile::ChunkRef>& chunks) {
  const profile::Plane& plane = *own.plane;
  const bool kept = own.device != OpRecorder::kLeftOut;
  if (kept) xla::DescribeDevice(plane, reading_.activity.devices[own.device]);
  const auto picker = std::make_shared<const profile::StatPicker>(plane, stat::kNames);
  const std::vector<Role> roles = LineRoles(plane);
  for (std::uint32_t i = 0; i < roles.size(); ++i) {
    // What another device recorded tells which launches were not lost.
    const bool raw = own.producer == &Get();
    const bool needed = roles[i] == Role::kKernel ? kept || raw : kept && reading_.timeline();
    streams_.emplace(&plane.lines[i],
                     Stream{&own, raw, recorded_.size(), i + 1, needed ? roles[i] : Role::kOther,
                            plane.lines[i].label() == kOverheadLine, picker});
  }
  recorded_.push_back({plane.name, kept ? &reading_.activity.devices[own.device] : nullptr});
  std::vector<profile::ChunkRef> own_chunks = profile::ChunksOf(plane);
  SortByTime(own_chunks);
  chunks.insert(chunks.end(), own_chunks.begin(), own_chunks.end());
}

// A program's call has the outermost scope range.
std::int64_t StreamReader::RunOf(const PickedStats& stats, const profile::Plane& plane,
                                 std::int64_t scope_range) const {
  if (const auto id = stats.Integer(stat::kRunId, plane)) return *id;
  if (const auto id = stats.Integer(stat::kCallId, plane)) return *id;
  if (outer_scopes_.empty() || !stats.Has(stat::kHloOp)) return kAbsent;
  constexpr int kDeepestScope = 256;
  for (int depth = 0; depth < kDeepestScope; ++depth) {
    const auto outer = outer_scopes_.find(scope_range);
    if (outer == outer_scopes_.end() || outer->second == 0) break;
    scope_range = outer->second;
  }
  return scope_range;
}

void StreamReader::Decode(profile::ChunkReader& reader, const Stream& stream, Batch& batch) const {
  const profile::Plane& plane = *reader.ref().plane;
  const std::int64_t origin_ps = reader.ref().line->origin_ps;
  const bool timeline = reading_.timeline();
  std::size_t hint = 0;
  const auto add = [&](const Event& event, const PickedStats& stats) {
    if (stream.role == Role::kDeviceStep) [[unlikely]] {
      // A copy, so that the usual path's event stays in registers.
      if (!event.aggregated && reading_.options.time.Overlaps(event.range()))
        batch.markers.push_back(xla::StepMarkerOf(plane, Event(event), stats));
      return;
    }
    if (stream.mixed &&
        !stats.HasAny(stat::Mask(stat::kKernelDetails, stat::kCopyDetails, stat::kHloOp)))
      return;
    const std::int64_t correlation = stats.Integer(stat::kCorrelationId, plane).value_or(kAbsent);
    // The tracer gives 0 for both times of a kernel that it has not seen finish.
    if (event.duration_ps == 0 && stream.raw && !event.aggregated && event.start_ps <= origin_ps)
        [[unlikely]] {
      batch.unstamped.push_back(correlation);
      return;
    }
    KernelEvent& kernel = batch.kernels.emplace_back(reader, event, stats);
    kernel.correlation = correlation;
    kernel.scope_range = stats.Integer(stat::kScopeRangeId, plane).value_or(kAbsent);
    if (!timeline || event.aggregated) return;
    kernel.run_id = RunOf(stats, plane, kernel.scope_range);
    if (const auto lead_ns = stats.Integer(stat::kLaunchLeadNs, plane)) {
      kernel.launch_ps = ClampInstant(event.start_ps - Sum{*lead_ns} * kPsPerNs);
    } else if (correlation != kAbsent) {
      kernel.launch_ps = calls_.Find(correlation, hint).value_or(kAbsent);
    }
    if (kernel.launch_ps != kAbsent) batch.clock.Note(kernel.launch_ps, event.start_ps);
  };
  const StreamRepairs::OfLine* repairs = reading_.repairs.Of(*reader.ref().line);
  if (repairs == nullptr) return reader.ForEach(*stream.picker, add);
  reader.ForEach(*stream.picker, [&](Event event, const PickedStats& stats) {
    if (StreamRepairs::Apply(*repairs, event)) add(event, stats);
  });
}

std::uint32_t StreamReader::AddSite(Site site, const Stream& stream, KernelCounts counts) {
  site.stream = stream.number;
  const std::uint32_t number = reading_.recorder.AddSite(site, stream.plane->device);
  counts_.resize(number + 1);
  counts_[number] = counts;
  return number;
}

const GraphSchedule* StreamReader::ScheduleOf(const ProgramName& name,
                                              const profile::Plane& plane) {
  const auto [names, first] = kernel_names_.try_emplace(&plane);
  for (const profile::EventType& type :
       first ? std::span(plane.event_types) : std::span<const profile::EventType>())
    names->second.insert(type.name);
  Program* program = catalog_.Guess(name);
  if (program == nullptr) return nullptr;
  const auto [entry, added] = schedules_.try_emplace({program, &plane});
  Programs::Load(*program);
  try {
    if (added && program->module) entry->second.emplace(*program->module, names->second);
  } catch (const wire::Malformed&) {
    entry->second.reset();
  }
  return entry->second ? &*entry->second : nullptr;
}

std::uint32_t StreamReader::AddKernel(const EncodedEvent& event, Stream& stream) {
  Kernel& kernel = stream.kernels.emplace_back(Kernel{.example = event});
  const auto number = static_cast<std::uint32_t>(stream.kernels.size() - 1);
  if (!stream.raw) {
    const auto site = stream.plane->producer->Identify(event, stream.role, reading_.shared);
    kernel.site = AddSite(*site, stream, {});
    return number;
  }
  const xla::OpStats stats(event);
  const Kind kind = KindOfEvent(stats);
  kernel.copies = kind == Kind::kCopy;
  if (stream.plane->device != OpRecorder::kLeftOut) {
    const bool of_xla = IsOfXla(stats, catalog_);
    const bool in_graph = of_xla && !NamesItsOp(stats) && kind == Kind::kCompute;
    if (in_graph) kernel.schedule = ScheduleOf(stats.program, *event.plane);
    // A kernel in a graph may never be at its own fusion's place, which then has no site.
    if (kernel.schedule == nullptr) {
      const tensorflow::OpName& framework = stats.framework;
      kernel.site = AddSite(SiteOfKernel(stats, kind, catalog_), stream,
                            {.names_op = of_xla ? NamesItsOp(stats) : !framework.name.empty(),
                             .graph_op = !of_xla && framework.name != framework.type});
    }
  }
  return number;
}

std::pair<std::uint32_t, bool> StreamReader::FollowGraph(Stream& stream, std::uint32_t number) {
  const Kernel& kernel = stream.kernels[number];
  const GraphSchedule& schedule = *kernel.schedule;
  // Where a kernel stands in its graph follows from all those before it.
  reading_.scan.MarkEssential();
  // Ops outside graphs move the stream on too.
  if (stream.schedule != &schedule) {
    const Op* before = stream.op == UINT32_MAX ? nullptr : &reading_.activity.ops[stream.op];
    const xla::OpStats stats(kernel.example);
    const bool same_program = before != nullptr && before->program_id == stats.program.id;
    stream.place = same_program ? schedule.PlaceOf(before->name) : GraphSchedule::kNowhere;
    stream.schedule = &schedule;
  }
  const auto [move, added] = stream.moves.try_emplace({number, stream.place});
  if (added) {
    const xla::OpStats stats(kernel.example);
    const std::uint32_t place = schedule.Next(stream.place, stats.event_name);
    const auto [entry, is_new] = stream.graph_sites.try_emplace({number, place});
    if (is_new) {
      const Site site = place == GraphSchedule::kNowhere
                            ? SiteOfKernel(stats, Kind::kCompute, catalog_)
                            : Site{.op = catalog_.InProgram(schedule.NameAt(place), stats),
                                   .kernel = stats.event_name,
                                   .is_kernel = true,
                                   .blocks = stats.blocks};
      entry.value() = AddSite(site, stream, {});
      followed_graphs_ = followed_graphs_ || catalog_.op(site.op).name != kUnattributed;
    }
    move.value() = {place, entry->second};
  }
  const auto [place, site] = move->second;
  if (place == GraphSchedule::kNowhere) return {site, true};
  const bool begins =
      place != stream.place || !schedule.IsLibraryCall(place) || site == stream.site;
  stream.place = place;
  return {site, begins};
}

bool StreamReader::BeginsExecution(Stream& stream, Kernel& kernel, const KernelEvent& event) {
  KernelCounts& counts = counts_[kernel.site];
  if (!counts.names_op) return !event.continues_op;
  const std::uint32_t op = reading_.activity.sites[kernel.site].op;
  const bool turns = op != stream.op;
  const bool launched = event.correlation == kAbsent || event.correlation != kernel.correlation;
  kernel.correlation = event.correlation;
  counts.launches += launched ? 1 : 0;
  counts.turns += turns ? 1 : 0;
  counts.scoped = event.scope_range != kAbsent;
  if (!counts.scoped) return turns || (launched && kernel.site == stream.site && !counts.graph_op);
  return turns || event.scope_range != stream.scope_range;
}

void StreamReader::Add(Stream& stream, std::uint32_t site, const KernelEvent& kernel, bool begins) {
  OpRecorder& recorder = reading_.recorder;
  const TimeRange range = kernel.event.range;
  Interval* interval = recorder.AddKernel(site, range, begins, stream.busy_until_ps);
  if (interval == nullptr) return;
  interval->shares_launch =
      kernel.correlation != kAbsent && kernel.correlation == stream.correlation;
  if (kernel.launch_ps != kAbsent) interval->SetLaunch(kernel.launch_ps);
  if (kernel.run_id != kAbsent) recorder.AddToRun(site, kernel.run_id, range);
}

[[gnu::flatten]] void StreamReader::Fold(const profile::Plane& plane, Stream& stream,
                                         Batch& batch) {
  Recorded& gpu = recorded_[stream.gpu];
  for (const Marker& marker : batch.markers) gpu.device->step_markers.push_back(marker);
  gpu.unstamped += batch.unstamped.size();
  for (const std::int64_t id : batch.unstamped) calls_.NoteRecorded(id);
  reading_.clock_shift.Take(batch.clock);
  stream.index.Expect(batch.kernels);
  for (const KernelEvent& each : batch.kernels) {
    const OpEvent& event = each.event;
    const std::uint32_t number =
        stream.index.Find(event.fingerprint, [&] { return AddKernel(event.In(plane), stream); });
    Kernel& kernel = stream.kernels[number];
    if (each.correlation != kAbsent && stream.raw) calls_.NoteRecorded(each.correlation);
    if (!kernel.copies) stream.last_id = std::max(stream.last_id, each.correlation);
    if (!event.aggregated()) gpu.window.Include(event.range);
    const bool same_launch = each.correlation > 0 && each.correlation == stream.correlation;
    if (!same_launch && !event.aggregated())
      reading_.repairs.NoteKernel(event.range, stream.busy_until_ps);
    stream.last_end_ps = std::max(stream.last_end_ps, event.range.end_ps);
    gpu.longest_ps = std::max(gpu.longest_ps, event.duration_ps);
    if (gpu.device == nullptr) continue;

    const bool chosen = !event.aggregated() && reading_.recorder.Chooses(event.range);
    std::pair<std::uint32_t, bool> found{kernel.site, true};
    if (kernel.schedule != nullptr) {
      found = FollowGraph(stream, number);
    } else if (chosen) {
      found.second = BeginsExecution(stream, kernel, each);
    }
    const auto [site, begins] = found;
    if (event.aggregated()) [[unlikely]] {
      reading_.recorder.AddAggregate(site, event);
      counts_[site].launches = reading_.activity.sites[site].events;
      continue;
    }
    if (chosen) Add(stream, site, each, begins);
    stream.busy_until_ps = std::max(stream.busy_until_ps, event.range.end_ps);
    stream.correlation = each.correlation;
    if (kernel.schedule == nullptr && (!chosen || !counts_[site].names_op)) continue;
    if (kernel.schedule == nullptr) stream.schedule = nullptr;
    stream.site = site;
    stream.op = reading_.activity.sites[site].op;
    stream.scope_range = each.scope_range;
  }
  batch.kernels.clear();
  batch.markers.clear();
  batch.unstamped.clear();
}

}  // namespace xplainer::producers::gpu
