#include "analysis/events/event_tables.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <string>
#include <utility>
#include <vector>

#include "analysis/events/event_stream.h"
#include "base/hash_map.h"
#include "base/parallel.h"
#include "table/columns.h"
#include "table/json.h"
#include "table/storage.h"

namespace xplainer::analysis {
namespace {

using namespace column;

// Gives an empty table a batch's rows.
using BatchFiller = void (*)(const EventBatch&, Table&);

Table StreamedTable(const EventStream& stream, const Table& empty, BatchFiller fill) {
  const auto open = [=]() -> Table::BatchReader {
    return
        [=, next = stream.Open(), ready = std::vector<Table>()]() mutable -> std::optional<Table> {
          if (ready.empty()) {
            ready.assign(EventStream::ChunksAtOnce(), empty);
            const std::size_t filled =
                next([&](std::size_t i, const EventBatch& batch) { fill(batch, ready[i]); }).size();
            ready.erase(ready.begin() + static_cast<std::ptrdiff_t>(filled), ready.end());
            std::ranges::reverse(ready);
          }
          if (ready.empty()) return std::nullopt;
          Table table = std::move(ready.back());
          ready.pop_back();
          return table;
        };
  };
  return {empty.name(), empty.columns(), open};
}

void FillListing(const EventBatch& batch, Table& table) {
  const profile::Plane& plane = *batch.chunk.plane;
  const std::string line_id = std::to_string(batch.chunk.line->id);
  const auto append = [&](std::span<const profile::Stat> stats, std::string& json) {
    for (const profile::Stat& stat : stats) {
      if (json.size() > 1) json += ", ";
      AppendJsonString(plane.NameOf(stat), json);
      AppendStatJson(plane, stat, json += ": ");
    }
  };
  // Most stats are those of a type, so they are spelt once.
  HashMap<std::uint32_t, std::pair<std::vector<profile::Stat>, std::string>> by_type;
  std::vector<profile::Stat> stats;
  std::string json;
  table.Reserve(batch.events.size());
  for (const auto& [event, self_ps] : batch.events) {
    const auto [type, added] = by_type.try_emplace(event.type);
    auto& [type_stats, type_json] = type.value();
    if (added)
      append(type_stats = profile::StatsOf(plane.event_types[event.type]), type_json = "{");
    stats = type_stats;
    const bool extends = AddOwnStats(event, stats) == type_stats.size();
    json = extends ? std::string_view(type_json) : "{";
    append(std::span(stats).subspan(extends ? type_stats.size() : 0), json);
    table.AddRow({batch.space->host, plane.name, batch.chunk.line->label(), line_id,
                  plane.event_types[event.type].name,
                  event.aggregated ? Cell() : Cell(event.start_ps), event.duration_ps, self_ps,
                  event.occurrences, json += '}'});
  }
  batch.space->source->Release(batch.space->source->bytes());
}

ColumnValues SameText(std::string_view text, std::size_t rows) {
  ColumnValues values{.words = {0}, .codes = std::vector<std::int32_t>(rows)};
  AppendText(text, values);
  return values;
}

void FillEvents(const EventBatch& batch, Table& table) {
  const profile::Plane& plane = *batch.chunk.plane;
  const std::size_t rows = batch.events.size();
  TextCoder names;
  std::vector<std::int32_t> code_of_type(rows == 0 ? 0 : plane.event_types.size(), -1);
  std::vector<std::int32_t> codes(rows);
  ColumnValues starts{.words = std::vector<std::int64_t>(rows)};
  ColumnValues durations = starts;
  ColumnValues selves = starts;
  ColumnValues occurrences = starts;
  for (std::size_t i = 0; i < rows; ++i) {
    const auto& [event, self_ps] = batch.events[i];
    std::int32_t& code = code_of_type[event.type];
    if (code < 0) code = names.CodeOf(plane.event_types[event.type].name);
    codes[i] = code;
    starts.words[i] = event.start_ps;
    durations.words[i] = event.duration_ps;
    selves.words[i] = self_ps;
    occurrences.words[i] = event.occurrences;
    if (event.aggregated) [[unlikely]] {
      starts.known.resize(rows, 1);
      starts.known[i] = 0;
    }
  }
  names.values().codes = std::move(codes);
  table = TableStorage::Adopt(
      table, rows, SameText(batch.space->host, rows), SameText(plane.name, rows),
      SameText(batch.chunk.line->label(), rows), std::move(names.values()), std::move(starts),
      std::move(durations), std::move(selves), std::move(occurrences),
      SameText(std::to_string(batch.chunk.line->id), rows), ColumnValues{.words = batch.ids});
}

void FillStats(const EventBatch& batch, Table& table) {
  using profile::StatKind;
  const profile::Plane& plane = *batch.chunk.plane;
  TextCoder names;
  TextCoder texts;
  ColumnValues ids;
  ColumnValues integers;
  ColumnValues reals;
  for (std::size_t i = 0; i < batch.events.size(); ++i) {
    for (const profile::Stat& stat : MergedStats(plane, batch.events[i].event)) {
      const auto integer = static_cast<std::int64_t>(stat.word);
      const bool is_integer = stat.kind == StatKind::kSigned || stat.kind == StatKind::kUnsigned;
      const bool is_number = is_integer || stat.kind == StatKind::kDouble;
      const double real = is_number ? *plane.Real(stat) : NAN;
      ids.words.push_back(batch.ids[i]);
      names.values().codes.push_back(names.CodeOf(plane.NameOf(stat)));
      texts.values().codes.push_back(is_number || stat.kind == StatKind::kBytes
                                         ? texts.CodeOf(StatText(plane, stat))
                                         : texts.CodeOf(plane.View(stat)));
      texts.values().known.push_back(stat.kind != StatKind::kNone ? 1 : 0);
      integers.words.push_back(integer);
      integers.known.push_back(is_integer && (stat.kind == StatKind::kSigned || integer >= 0) ? 1
                                                                                              : 0);
      reals.words.push_back(std::bit_cast<std::int64_t>(real));
      reals.known.push_back(std::isfinite(real) ? 1 : 0);
    }
  }
  const std::size_t rows = ids.words.size();
  table = TableStorage::Adopt(table, rows, std::move(ids), std::move(names.values()),
                              std::move(texts.values()), std::move(integers), std::move(reals));
  batch.space->source->Release(batch.space->source->bytes());
}

}  // namespace

Report ListEvents(Capture& capture) {
  const Table events("events",
                     {Detail(Text("host")), Text("plane"), Text("line"), Detail(Text("line_id")),
                      Text("name"), Ps("start_ps"), Ps("duration_ps"), Ps("self_ps"),
                      Detail(Integer("occurrences")), Json("stats")});
  return capture.Finish(StreamedTable(EventStream(capture), events, FillListing));
}

Report EventsAndStats(Capture& capture) {
  const Table events(
      "events", {Repetitive("host"), Repetitive("plane"), Repetitive("line"), Repetitive("name"),
                 Ps("start_ps"), Ps("duration_ps"), Ps("self_ps"), Detail(Integer("occurrences")),
                 Detail(Repetitive("line_id")), Integer("event_id")});
  const Table stats("stats", {Integer("event_id"), Repetitive("name"), Repetitive("value"),
                              Detail(Integer("int_value")), Detail(Real("real_value"))});
  const EventStream stream(capture);
  return capture.Finish(StreamedTable(stream, events, FillEvents),
                        StreamedTable(stream, stats, FillStats));
}

}  // namespace xplainer::analysis
