#include "analysis/events/info.h"

#include <algorithm>
#include <string>

#include "base/parallel.h"
#include "base/strings.h"
#include "table/columns.h"

namespace xplainer::analysis {
namespace {

using namespace column;

// The events of each line that lie in `time`.
std::map<const profile::Line*, std::int64_t> CountEvents(const profile::Space& space,
                                                         profile::Scan& scan, TimeRange time) {
  std::map<const profile::Line*, std::int64_t> counts;
  const std::vector<profile::ChunkRef> chunks = profile::ChunksInFileOrder(space);
  scan.AllowAnyOrder();
  if (time.unbounded()) {
    scan.Count(chunks);
    for (const profile::ChunkRef& chunk : chunks)
      counts[chunk.line] = scan.counts().Of(*chunk.plane, *chunk.line).events;
    return counts;
  }
  std::vector<std::int64_t> in_chunk(FoldSlots());
  scan.Run(
      chunks,
      [&](profile::ChunkReader& reader, std::size_t slot) {
        std::int64_t count = 0;
        reader.ForEach(profile::StatPicker(), [&](const profile::Event& event, const auto&) {
          count += event.In(time) ? 1 : 0;
        });
        in_chunk[slot] = count;
      },
      [&](const profile::ChunkRef& chunk, std::size_t slot) {
        counts[chunk.line] += in_chunk[slot];
      });
  return counts;
}

std::optional<std::int64_t> Known(const TimeRange& range, std::int64_t ps) {
  return range == kNoTime ? std::nullopt : std::optional(ps);
}

}  // namespace

Report Info(Capture& capture) {
  Table planes("planes", {Text("host"), Text("plane"), Integer("lines"), Integer("events")});
  Table lines("lines", {Text("host"), Text("plane"), Text("line"), Detail(Text("line_id")),
                        Integer("events"), Ps("start_ps"), Ps("end_ps")});
  Table hosts("hosts", {Text("host"), Text("file"), Bytes("size_bytes"), Detail(Text("hostnames")),
                        Detail(Text("capture_start_epoch_ns")), Ps("capture_start_ps"),
                        Ps("capture_end_ps"), Ps("first_event_ps"), Ps("last_event_ps")});
  const Selection& selection = capture.selection();
  capture.ScanEachHost([&](const profile::Space& space, profile::Scan& scan) {
    auto counts = CountEvents(space, scan, selection.time);
    for (const profile::Plane& plane : space.planes) {
      if (!selection.devices.Keeps(plane.name) || !selection.match.Matches(plane.name)) continue;
      std::int64_t events = 0;
      for (const profile::Line& line : plane.lines) {
        const TimeRange range = scan.counts().Of(plane, line).range;
        lines.AddRow({space.host, plane.name, line.label(), std::to_string(line.id), counts[&line],
                      Known(range, range.start_ps), Known(range, range.end_ps)});
        events += counts[&line];
      }
      planes.AddRow({space.host, plane.name, plane.lines.size(), events});
    }
    const TimeRange range = scan.counts().range();
    const auto& start_ns = space.capture_start_ns;
    hosts.AddRow({space.host, space.source->name(), space.source->bytes().size(),
                  Listed(space.hostnames, SIZE_MAX),
                  start_ns ? std::optional(std::to_string(*start_ns)) : std::nullopt,
                  start_ns ? std::optional(space.start_ps) : std::nullopt, space.stop_ps,
                  Known(range, range.start_ps), Known(range, range.end_ps)});
  });
  return capture.Finish(std::move(planes), std::move(lines), std::move(hosts));
}

Report Check(Capture& capture) {
  Table hosts("hosts", {Text("host"), Integer("devices"), Integer("devices_with_ops"),
                        Integer("events"), Boolean("complete")});
  capture.ForEachHost(activity::Detail::kTotals, [&](const activity::Activity& activity) {
    hosts.AddRow({activity.host_name, activity.devices.size(),
                  std::ranges::count_if(activity.devices, &activity::Device::has_ops),
                  activity.events, std::ranges::none_of(activity.findings.list(), VoidsResult)});
  });
  Report report = capture.Finish(std::move(hosts));
  if (capture.LacksDeviceData()) report.outcome = Outcome::kFailed;
  return report;
}

}  // namespace xplainer::analysis
