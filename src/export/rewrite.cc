#include "export/rewrite.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <utility>

#include "base/parallel.h"
#include "base/strings.h"
#include "base/unicode.h"
#include "base/units.h"
#include "export/encoding.h"
#include "export/plane_frame.h"
#include "producers/planes.h"
#include "profile/outline.h"
#include "profile/own_stats.h"
#include "profile/stated_findings.h"
#include "wire/fields.h"
#include "xplainer/error.h"

namespace xplainer::exports {
namespace {

constexpr std::string_view kEnvironmentPlane = "Task Environment";
constexpr std::string_view kProgramsPlane = "/host:metadata";

// A plane that is kept. Lengths precede their content, so its events are measured first.
struct PlanePlan {
  std::size_t index;
  PlaneCutter cutter;
  std::vector<LineContent> lines;
  std::optional<UsedMetadata> used;
};

SmallMessage EventHeader(std::string_view event) { return SmallMessage().Header(4, event.size()); }

std::int64_t FloorNs(std::int64_t ps) { return ps / kPsPerNs - (ps % kPsPerNs < 0 ? 1 : 0); }

std::string IntegerValue(profile::StatKind kind, Sum value) {
  std::string field;
  wire::AppendInteger(static_cast<std::uint32_t>(kind), Narrow(value).value_or(0), field);
  return field;
}

class Rewriter {
 public:
  Rewriter(analysis::Capture& capture, const std::optional<Cut>& cut, Output& output)
      : capture_(capture),
        job_(capture.job()),
        trims_(cut.has_value()),
        cut_(cut.value_or(Cut())),
        windows_(WindowsOfHosts(capture, cut_)),
        output_(output) {}

  Rewritten Run() {
    std::vector<profile::Indexing> indexings;
    bool plane_matches = !cut_.planes.given();
    capture_.ScanEachHost([&](const profile::Space& space, profile::Scan& scan) {
      scan.Count(profile::ChunksInFileOrder(space));
      indexings.push_back(space.indexing);
      for (const profile::Plane& plane : space.planes) {
        plane_matches = plane_matches || cut_.planes.Matches(plane.name);
        result_.events_left_out += scan.counts().Of(plane).events;
      }
    });
    if (!plane_matches) throw UsageError("--plane matches no plane; `xplainer info` lists them");
    for (std::size_t host = 0; host < indexings.size(); ++host) {
      WriteHost(*job_.Index(job_.hosts()[host], indexings[host]), host);
    }
    result_.hosts = std::ssize(indexings);
    result_.events_left_out -= result_.events;
    NoteThinning();
    output_.Write(messages_);
    return result_;
  }

 private:
  bool several_hosts() const { return job_.hosts().size() > 1; }

  PlanePlan Measure(const profile::Space& space, std::size_t index, const Windows& windows) const {
    const profile::Plane& plane = space.planes[index];
    PlanePlan plan{index, PlaneCutter(space, plane, capture_, cut_, windows),
                   std::vector<LineContent>(plane.lines.size())};
    std::vector<UsedMetadata> used(trims_ ? ThreadCount() : 0, UsedMetadata(plane));
    std::vector<LineContent> slots(FoldSlots());
    profile::Scan(space, job_.stop())
        .Run(
            profile::ChunksOf(plane),
            [&](profile::ChunkReader& reader, std::size_t slot) {
              LineContent content;
              UsedMetadata* own = trims_ ? &used[ThreadIndex()] : nullptr;
              plan.cutter.ForEach(reader, [&](const profile::Event& event, TimeRange range,
                                              std::string_view bytes) {
                ++content.events;
                content.event_bytes += EventHeader(bytes).size() + bytes.size();
                if (!event.aggregated) content.end_ps = std::max(content.end_ps, range.end_ps);
                if (own != nullptr) own->AddEvent(event);
              });
              slots[slot] = content;
            },
            [&](const profile::ChunkRef& chunk, std::size_t slot) {
              LineContent& line =
                  plan.lines[static_cast<std::size_t>(chunk.line - plane.lines.data())];
              line.events += slots[slot].events;
              line.event_bytes += slots[slot].event_bytes;
              line.end_ps = std::max(line.end_ps, slots[slot].end_ps);
            });
    if (!trims_) return plan;
    plan.used.emplace(plane);
    for (const UsedMetadata& part : used) plan.used->Add(part);
    plan.used->Complete();
    return plan;
  }

  static void KeepUsedPrograms(const profile::Space& space, std::vector<PlanePlan>& plans) {
    UsedPrograms programs;
    for (const PlanePlan& plan : plans) programs.Add(plan.used->programs());
    for (PlanePlan& plan : plans) {
      const profile::Plane& plane = space.planes[plan.index];
      if (plane.name != kProgramsPlane) continue;
      for (std::uint32_t type = 1; type < plane.event_types.size(); ++type) {
        if (programs.Has(plane.event_types[type].name)) plan.used->AddType(type);
      }
      plan.used->Complete();
    }
  }

  // The capture's bounds tell readers which steps are whole. So they lie just inside a cut through
  // events, and just outside one between steps.
  std::vector<NewStat> ClockStats(const profile::Space& space, const Windows& windows) const {
    using profile::StatKind;
    const Sum zero_ns = Sum{*space.capture_start_ns} - space.start_ps / kPsPerNs;
    const std::int64_t start_ns = std::max(
        space.start_ps / kPsPerNs, FloorNs(windows.threads.start_ps) + (cut_.by_step ? 0 : 1));
    std::vector<NewStat> stats = {
        {"profile_start_time", IntegerValue(StatKind::kUnsigned, zero_ns)},
        {profile::kLateStartStat}};
    if (start_ns != 0) stats.back().value = IntegerValue(StatKind::kSigned, start_ns);
    if (space.stop_ps) {
      const std::int64_t stop_ns = std::min(
          FloorNs(*space.stop_ps), FloorNs(windows.work.end_ps - 1) + (cut_.by_step ? 1 : 0));
      stats.push_back({"profile_stop_time",
                       IntegerValue(StatKind::kUnsigned, zero_ns + std::max(start_ns, stop_ns))});
    }
    return stats;
  }

  bool Filters() const {
    const analysis::Selection& selection = capture_.selection();
    return !selection.time.unbounded() || selection.match.given() ||
           !selection.devices.choices.empty() || cut_.planes.given() || cut_.min_duration_ps > 0;
  }

  std::vector<NewStat> NewStats(const profile::Space& space, const profile::Plane& plane,
                                const Windows& windows) const {
    std::vector<NewStat> stats;
    if (plane.name == kEnvironmentPlane && space.capture_start_ns)
      stats = ClockStats(space, windows);
    if (Filters() && producers::IsThreadPlane(plane) && plane.HasStatNamed("correlation_id"))
      stats.push_back({profile::kTrimmedStat, IntegerValue(profile::StatKind::kSigned, 1)});
    for (const profile::Stat& stat : plane.stats) {
      const std::string_view name = plane.NameOf(stat);
      const bool idle_end =
          name.starts_with(profile::kIdleBeforeStat) || name.starts_with(profile::kIdleAfterStat);
      if (idle_end && !windows.work.unbounded() &&
          !windows.idle_ends_ps.contains(std::string(name)))
        stats.push_back({name});
    }
    for (const auto& [name, ps] : windows.idle_ends_ps) {
      if (name.ends_with(plane.name) ||
          (producers::IsThreadPlane(plane) && Contains(name, ":CPU:")))
        stats.push_back({name, IntegerValue(profile::StatKind::kSigned, ps)});
    }
    NewStat& mark = stats.emplace_back(NewStat{profile::kRewrittenStat});
    if (result_.planes == 0) {
      wire::AppendBytes(static_cast<std::uint32_t>(profile::StatKind::kText),
                        profile::kRewrittenMark, mark.value.emplace());
    }
    NewStat& host = stats.emplace_back(NewStat{profile::kHostStat});
    if (several_hosts()) {
      wire::AppendBytes(static_cast<std::uint32_t>(profile::StatKind::kText), ValidUtf8(space.host),
                        host.value.emplace());
    }
    return stats;
  }

  // Other tools tell devices apart by their planes' ids.
  std::int64_t IdOf(const profile::Plane& plane) {
    if (!several_hosts() || !plane.name.starts_with("/device:")) return plane.id;
    if (device_ids_.insert(plane.id).second) return plane.id;
    while (!device_ids_.insert(free_device_id_).second) ++free_device_id_;
    return free_device_id_;
  }

  void WriteEvents(const profile::Plane& plane, const profile::Line& line,
                   const PlaneCutter& cutter) {
    std::vector<profile::ChunkRef> chunks;
    chunks.reserve(line.chunks.size());
    for (const profile::Chunk& chunk : line.chunks) chunks.push_back({&plane, &line, &chunk});
    scan_->Run(
        chunks,
        [&](profile::ChunkReader& reader, std::size_t slot) {
          std::string piece = std::move(pieces_[slot]);
          piece.clear();
          cutter.ForEach(reader, [&](const profile::Event&, TimeRange, std::string_view bytes) {
            piece.append(EventHeader(bytes).view()).append(bytes);
          });
          pieces_[slot] = std::move(piece);
        },
        [&](const profile::ChunkRef&, std::size_t slot) { output_.Write(pieces_[slot]); });
  }

  // `plan` is null for a plane that the input lacks.
  void WritePlane(const profile::Space& space, const profile::Plane& plane, const PlanePlan* plan,
                  const Windows& windows) {
    const PlaneChanges changes{plan != nullptr && plan->used ? &*plan->used : nullptr,
                               NewStats(space, plane, windows)};
    std::string head;
    wire::AppendInteger(1, IdOf(plane), head);
    wire::AppendBytes(2, plane.name, head);
    head += EncodeNewStats(plane, changes);
    std::uint64_t size = head.size();
    WritePlaneTail(plane, changes, [&](std::string_view piece) { size += piece.size(); });
    std::vector<std::pair<std::size_t, LineFrame>> frames;
    for (std::size_t i = 0; plan != nullptr && i < plane.lines.size(); ++i) {
      // Even empty, a device's lines say what the others are for.
      if (trims_ && plan->lines[i].events == 0 && !plane.name.starts_with("/device:")) continue;
      const LineFrame& frame =
          frames.emplace_back(i, LineFrame(plane.lines[i], plan->lines[i])).second;
      size += frame.head.size() + plan->lines[i].event_bytes + frame.tail.size();
    }
    output_.Write(SmallMessage().Header(1, size).view());
    output_.Write(head);
    for (const auto& [i, frame] : frames) {
      output_.Write(frame.head);
      if (plan->lines[i].events > 0) WriteEvents(plane, plane.lines[i], plan->cutter);
      output_.Write(frame.tail);
      result_.events += plan->lines[i].events;
    }
    WritePlaneTail(plane, changes, [&](std::string_view piece) { output_.Write(piece); });
    if (plan != nullptr) space.source->Release(plane.bytes);
    ++result_.planes;
  }

  void WriteHost(const profile::Space& space, std::size_t host) {
    std::vector<PlanePlan> plans;
    bool has_environment = false;
    for (std::size_t i = 0; i < space.planes.size(); ++i) {
      if (!KeepsPlane(space.planes[i], capture_.selection(), cut_)) continue;
      plans.push_back(Measure(space, i, windows_[host]));
      has_environment = has_environment || space.planes[i].name == kEnvironmentPlane;
    }
    if (trims_) KeepUsedPrograms(space, plans);
    scan_.emplace(space, job_.stop());
    for (const PlanePlan& plan : plans) {
      const profile::Plane& plane = space.planes[plan.index];
      WritePlane(space, plane, &plan, windows_[host]);
    }
    scan_.reset();
    // A start that only the lines told of would move this host against others that lack one.
    const bool has_start = space.capture_start_ns && (!several_hosts() || space.start_ps != 0);
    if (!has_environment && (has_start || plans.empty())) {
      WritePlane(space, {.name = kEnvironmentPlane}, nullptr, windows_[host]);
    }
    AddMessages(space, host);
    if (windows_[host].threads != windows_[host].work) {
      capture_.findings().Info(FindingCode::kKeptLaunches,
                               "the devices lag behind the host, so host threads are kept from "
                               "where the first chosen step was launched");
    }
  }

  void AddMessages(const profile::Space& space, std::size_t host) {
    const auto add = [&](bool error, std::string_view text) {
      const std::string from = host == 0 ? "" : fmt::format("on {}: ", space.host);
      wire::AppendBytes(error ? 2 : 3, ValidUtf8(from + std::string(text)), messages_);
    };
    for (const std::string& error : space.errors) add(true, error);
    for (const std::string& warning : space.warnings) add(false, warning);
    // What was wrong with the input would not show in the new file, unless the input states it.
    const std::vector<Finding> stated = profile::StatedFindings(space);
    for (const Finding& finding : space.findings.list()) {
      if (std::ranges::count(stated, finding) > 0) continue;
      add(finding.severity == Severity::kError, finding.message);
    }
    wire::AppendBytes(4, ValidUtf8(space.host), messages_);
    for (std::size_t i = 1; i < space.hostnames.size() && !several_hosts(); ++i) {
      wire::AppendBytes(4, space.hostnames[i], messages_);
    }
  }

  // Whoever reads the file must learn that its time has holes.
  void NoteThinning() {
    const bool thins = cut_.min_duration_ps > 0 || capture_.selection().match.given();
    if (!thins || result_.events_left_out == 0) return;
    wire::AppendBytes(3,
                      fmt::format("{} by name or duration, so totals may be too low, and self and "
                                  "idle times too high",
                                  profile::kThinnedWarning),
                      messages_);
  }

  analysis::Capture& capture_;
  const profile::Job& job_;
  const bool trims_;
  const Cut cut_;
  const std::vector<Windows> windows_;
  Output& output_;
  std::optional<profile::Scan> scan_;
  std::vector<std::string> pieces_ = std::vector<std::string>(FoldSlots());
  std::set<std::int64_t> device_ids_;
  std::int64_t free_device_id_ = 0;
  // The profile's errors, warnings and hostnames, encoded.
  std::string messages_;
  Rewritten result_;
};

}  // namespace

Rewritten RewriteProfile(analysis::Capture& capture, const std::optional<Cut>& cut,
                         Output& output) {
  try {
    return Rewriter(capture, cut, output).Run();
  } catch (const wire::Malformed& error) {
    throw InputError(fmt::format("a profile's metadata is damaged ({}); copy or capture it again",
                                 error.what()));
  }
}

}  // namespace xplainer::exports
