#include "import/repairs.h"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <map>
#include <tuple>

#include "base/parallel.h"
#include "base/strings.h"
#include "base/time.h"
#include "import/stream_faults.h"

namespace xplainer::imports {
namespace {

constexpr std::int64_t kHourNs = 3'600'000'000'000;
// Marks a span until DropMarked takes it out.
constexpr std::uint32_t kDroppedType = UINT32_MAX;

template <class Drops>
std::size_t DropIf(TraceLine& line, Drops drops) {
  const std::size_t before = line.spans.size();
  line.spans.Truncate(std::remove_if(line.spans.begin(), line.spans.end(), drops));
  return before - line.spans.size();
}

std::size_t DropMarked(TraceLine& line) {
  return DropIf(line, [](const Span& span) { return span.type == kDroppedType; });
}

// Whether totals, steps or causes rest on such events.
bool Counts(Category category) {
  return (category >= Category::kAnnotation && category <= Category::kDriver) ||
         (category >= Category::kKernel && category <= Category::kMemset);
}

// Two ops of one name can nest with the same times, so it takes their ids to tell a repeat. Without
// ids, instants are alike too often to be judged by themselves.
std::size_t DropRepeats(const Trace& trace, TraceLine& line, bool of_instants) {
  const auto identity = [&](const Span* span) {
    return std::tuple(span->type, span->link, std::uint64_t{span->serial}, trace.StatsOf(*span));
  };
  std::vector<Span*> alike;
  bool any = false;
  for (Span *first = line.spans.begin(), *last = first; first != line.spans.end(); first = last) {
    while (last != line.spans.end() && last->start_ns == first->start_ns &&
           last->duration_ns == first->duration_ns)
      ++last;
    if (last - first == 1) continue;
    alike.clear();
    for (Span* span = first; span != last; ++span) {
      if (of_instants || span->duration_ns > 0 || span->serial != 0) alike.push_back(span);
    }
    std::ranges::sort(alike, {}, [&](const Span* span) { return std::pair(identity(span), span); });
    for (std::size_t i = alike.size(); i-- > 1;) {
      if (identity(alike[i]) != identity(alike[i - 1])) continue;
      alike[i]->type = kDroppedType;
      any = true;
    }
  }
  return any ? DropMarked(line) : 0;
}

// Kineto writes a time that it could not take as 0, which would stretch the capture over years.
void DropUntimedEvents(Trace& trace) {
  std::int64_t first_timed_ns = INT64_MAX;
  const auto timed = [](const BigArray<Span>& spans) {
    return std::ranges::upper_bound(spans, 0, {}, &Span::start_ns);
  };
  for (const TraceLine& line : trace.lines) {
    if (timed(line.spans) != line.spans.end())
      first_timed_ns = std::min(first_timed_ns, timed(line.spans)->start_ns);
  }
  if (first_timed_ns < kHourNs || first_timed_ns == INT64_MAX) return;
  std::size_t dropped = 0;
  for (TraceLine& line : trace.lines) {
    Span* first = timed(line.spans);
    if (first == line.spans.begin()) continue;
    dropped += static_cast<std::size_t>(first - line.spans.begin());
    line.spans.Truncate(std::copy(first, line.spans.end(), line.spans.begin()));
  }
  if (dropped == 0) return;
  trace.findings.Warn("untimed_events", fmt::format("{} with no time of their own were left out",
                                                    Counted(dropped, "event")));
}

bool IsOnHost(const TraceLine& line) { return line.kind < LineKind::kStream; }

// From the first start to the last, on the host.
std::pair<std::int64_t, std::int64_t> HostStarts(const Trace& trace) {
  std::pair<std::int64_t, std::int64_t> starts_ns(INT64_MAX, INT64_MIN);
  for (const TraceLine& line : trace.lines) {
    if (!IsOnHost(line) || line.spans.empty()) continue;
    starts_ns = {std::min(starts_ns.first, line.spans.front().start_ns),
                 std::max(starts_ns.second, line.spans.back().start_ns)};
  }
  return starts_ns;
}

// The starts of the host's largest run of events that no empty hour interrupts.
std::pair<std::int64_t, std::int64_t> MainStretch(const Trace& trace) {
  // A longer event is itself in doubt, and bridges nothing.
  constexpr std::int64_t kLongestEventNs = 24 * kHourNs;
  std::vector<std::pair<std::int64_t, std::int64_t>> times_ns;
  for (const TraceLine& line : trace.lines) {
    for (const Span& span : IsOnHost(line) ? std::span(line.spans) : std::span<Span>()) {
      times_ns.emplace_back(span.start_ns,
                            span.duration_ns > kLongestEventNs ? span.start_ns : span.end_ns());
    }
  }
  std::ranges::sort(times_ns);
  std::pair<std::size_t, std::size_t> main;
  for (std::size_t first = 0, last = 0; first < times_ns.size(); first = last) {
    for (Sum until_ns = times_ns[first].first;
         last < times_ns.size() && times_ns[last].first <= until_ns + kHourNs; ++last)
      until_ns = std::max<Sum>(until_ns, times_ns[last].second);
    if (last - first > main.second - main.first) main = {first, last};
  }
  // Several large runs are several captures in one file, and no tracer's slip.
  constexpr std::size_t kEventsForEachStray = 4;
  const std::size_t strays = times_ns.size() - (main.second - main.first);
  if (strays * kEventsForEachStray > times_ns.size()) main = {0, times_ns.size()};
  return {times_ns[main.first].first, times_ns[main.second - 1].first};
}

class TimeRepairer {
 public:
  explicit TimeRepairer(Trace& trace) : trace_(trace) {}

  void Repair() {
    DropHostStrays();
    const std::optional<HostWindow> host = FindHostWindow();
    RepairStreams(host);
    if (host) DropOverlayStrays(*host);
    if (overlong_ + misplaced_ == 0) return;
    trace_.findings.Add({"impossible_times", counts_ ? Severity::kError : Severity::kWarning,
                         DescribeImpossibleTimes(overlong_, misplaced_)});
  }

 private:
  void Note(const Span& span, std::size_t& count) {
    ++count;
    counts_ = counts_ || Counts(trace_.types[span.type].category);
  }

  void DropHostStrays() {
    if (const auto [first_ns, last_ns] = HostStarts(trace_); Sum{last_ns} - first_ns <= kHourNs)
      return;
    const std::pair<std::int64_t, std::int64_t> main_ns = MainStretch(trace_);
    for (TraceLine& line : trace_.lines) {
      if (!IsOnHost(line)) continue;
      DropIf(line, [&](const Span& span) {
        const bool stray = span.start_ns < main_ns.first || span.start_ns > main_ns.second;
        if (stray) Note(span, misplaced_);
        return stray;
      });
    }
  }

  // Also cuts the events that end over an hour after the last one begins.
  std::optional<HostWindow> FindHostWindow() {
    const auto [first_ns, last_ns] = HostStarts(trace_);
    if (first_ns > last_ns) return std::nullopt;
    const bool closed = std::ranges::count(trace_.types, "Record Window End", &SpanType::name) > 0;
    HostWindow window{first_ns, last_ns, closed};
    for (TraceLine& line : trace_.lines) {
      if (!IsOnHost(line)) continue;
      std::vector<Span*> overlong;
      for (Span& span : line.spans) {
        if (Sum{span.end_ns()} - last_ns > kHourNs) {
          overlong.push_back(&span);
        } else {
          window.end_ns = std::max(window.end_ns, span.end_ns());
        }
      }
      if (!overlong.empty()) CutToUsualLengths(line, overlong, last_ns);
    }
    return window;
  }

  void CutToUsualLengths(const TraceLine& line, const std::vector<Span*>& overlong,
                         std::int64_t last_ns) {
    std::map<std::uint32_t, std::vector<std::int64_t>> durations_ns;
    for (const Span& span : line.spans) {
      if (Sum{span.end_ns()} - last_ns <= kHourNs)
        durations_ns[span.type].push_back(span.duration_ns);
    }
    for (auto& [type, durations] : durations_ns) std::ranges::sort(durations);
    for (Span* span : overlong) {
      const std::vector<std::int64_t>& usual_ns = durations_ns[span->type];
      Note(*span, overlong_);
      span->SetDuration(usual_ns.empty() ? ClampInstant(Sum{last_ns} - span->start_ns)
                                         : usual_ns[usual_ns.size() / 2]);
    }
  }

  void RepairStreams(std::optional<HostWindow> host) {
    std::vector<TraceLine*> lines;
    std::vector<std::span<const Span>> streams;
    for (TraceLine& line : trace_.lines) {
      if (line.kind != LineKind::kStream) continue;
      lines.push_back(&line);
      streams.emplace_back(line.spans);
    }
    const std::vector<StreamFault> faults = FindStreamFaults(streams, host);
    for (const StreamFault& fault : faults) {
      Span& work = lines[fault.stream]->spans[fault.place];
      Note(work, fault.duration_ns ? overlong_ : misplaced_);
      if (fault.duration_ns) {
        work.SetDuration(*fault.duration_ns);
      } else {
        work.type = kDroppedType;
      }
    }
    if (faults.empty()) return;
    for (TraceLine* line : lines) DropMarked(*line);
  }

  // What is drawn over a stream takes its times from the work, wrong ones too.
  void DropOverlayStrays(const HostWindow& host) {
    if (overlong_ + misplaced_ == 0) return;
    std::int64_t first_ns = host.start_ns;
    std::int64_t last_ns = host.end_ns;
    for (const TraceLine& line : trace_.lines) {
      if (line.kind != LineKind::kStream || line.spans.empty()) continue;
      first_ns = std::min(first_ns, line.spans.front().start_ns);
      last_ns = std::max(last_ns, line.spans.back().end_ns());
    }
    for (TraceLine& line : trace_.lines) {
      if (line.kind <= LineKind::kStream) continue;
      DropIf(line, [&](const Span& span) {
        return Sum{first_ns} - span.start_ns > kMostOverlapNs ||
               Sum{span.end_ns()} - last_ns > kMostOverlapNs;
      });
    }
  }

  Trace& trace_;
  std::size_t overlong_ = 0;
  std::size_t misplaced_ = 0;
  bool counts_ = false;
};

// The runs of one kernel, or of all.
struct KernelRuns {
  std::size_t count = 0;
  std::size_t zeros = 0;
  std::int64_t shortest_ns = INT64_MAX;  // Of the others.

  void Add(std::int64_t duration_ns) {
    ++count;
    zeros += duration_ns == 0;
    if (duration_ns > 0) shortest_ns = std::min(shortest_ns, duration_ns);
  }
};

// Drops the kernels whose duration of 0 is a loss and no rounding, and gives their number.
std::size_t DropUntimedKernels(Trace& trace) {
  // A tracer gives the odd kernel no time, which moves no total.
  constexpr std::size_t kFewestLost = 8;
  // In a trace of whole microseconds, a kernel that has been so quick may also round to 0.
  constexpr std::int64_t kNearZeroNs = 2000;
  constexpr std::int64_t kMicrosecondNs = 1000;
  std::vector<KernelRuns> by_type(trace.types.size());
  KernelRuns all;
  bool rounded = true;
  for (const TraceLine& line : trace.lines) {
    if (line.kind != LineKind::kStream) continue;
    for (const Span& work : line.spans) {
      if (work.duration_ns < 0 || trace.types[work.type].category != Category::kKernel) continue;
      by_type[work.type].Add(work.duration_ns);
      all.Add(work.duration_ns);
      rounded &= work.duration_ns % kMicrosecondNs == 0;
    }
  }
  const auto is_lost = [&](const KernelRuns& runs) {
    const KernelRuns& peers = runs.zeros < runs.count ? runs : all;
    return runs.zeros > 0 &&
           (!rounded || peers.shortest_ns > kNearZeroNs || 2 * all.zeros > all.count);
  };
  std::size_t lost = 0;
  for (const KernelRuns& runs : by_type) lost += is_lost(runs) ? runs.zeros : 0;
  if (lost < kFewestLost) return 0;
  for (TraceLine& line : trace.lines) {
    if (line.kind != LineKind::kStream) continue;
    DropIf(line,
           [&](const Span& work) { return work.duration_ns == 0 && is_lost(by_type[work.type]); });
  }
  return lost;
}

}  // namespace

void SettleDurations(Trace& trace, bool has_ops) {
  std::size_t missing = DropUntimedKernels(trace);
  bool counts = missing > 0;
  for (TraceLine& line : trace.lines) {
    if (!line.lacks_durations) continue;
    // Its launch then shows where the work is missing.
    if (line.kind == LineKind::kStream) {
      missing += DropIf(line, [](const Span& work) { return work.duration_ns < 0; });
      counts = true;
    }
    for (Span& span : line.spans) {
      if (span.duration_ns != Span::kNoDuration) continue;
      span.SetDuration(0);
      ++missing;
      counts = counts || has_ops || Counts(trace.types[span.type].category);
    }
  }
  if (missing == 0) return;
  trace.findings.Add(
      {"missing_durations", counts ? Severity::kError : Severity::kWarning,
       fmt::format("the duration of {} is missing, zero or negative, so totals are too "
                   "low; use the trace as the profiler wrote it, or capture again",
                   Counted(missing, "event"))});
}

void DropRepeatedEvents(Trace& trace) {
  std::atomic<std::size_t> dropped = 0;
  for (const bool of_instants : {false, true}) {
    ParallelFor(trace.lines.size(),
                [&](std::size_t i) { dropped += DropRepeats(trace, trace.lines[i], of_instants); });
    if (dropped == 0) return;
  }
  trace.findings.Warn("repeated_events",
                      fmt::format("the trace lists events more than once, so {} {} left out",
                                  Counted(dropped, "repeat"), dropped == 1 ? "is" : "are"));
}

void RepairTimes(Trace& trace) {
  DropUntimedEvents(trace);
  TimeRepairer(trace).Repair();
}

}  // namespace xplainer::imports
