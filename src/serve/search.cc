#include "serve/search.h"

#include <algorithm>
#include <bitset>
#include <functional>
#include <map>
#include <tuple>

#include "analysis/grouping.h"
#include "base/parallel.h"
#include "base/strings.h"
#include "table/columns.h"

namespace xplainer::serve {
namespace {

using LabelTest = std::function<bool(const Label&, const Meaning&)>;

LabelTest TestOfGroup(std::string_view key, std::string_view name) {
  constexpr std::string_view kProgram = " program=";
  std::optional<std::uint64_t> program_id;
  if (const std::size_t at = name.rfind(kProgram); at != std::string_view::npos) {
    program_id = ParseNumber<std::uint64_t>(name.substr(at + kProgram.size()));
    if (program_id) name = name.substr(0, at);
  }
  const bool within = key == "within";
  const analysis::Grouping by = analysis::GroupingNamed(within ? "scope" : key);
  return [=](const Label&, const Meaning& meaning) {
    if (meaning.op == nullptr || (program_id && meaning.op->program_id != program_id)) return false;
    const std::string_view own = analysis::GroupOf(by, *meaning.op, meaning.site).name;
    return own == name || (within && own.starts_with(name) && own[name.size()] == '/');
  };
}

LabelTest TestOfQuery(std::string_view query) {
  if (const std::size_t equals = query.find('='); equals != std::string_view::npos) {
    const std::string_view key = query.substr(0, equals);
    const std::string_view name = query.substr(equals + 1);
    if (key == "within" || std::ranges::count(analysis::GroupingNames(), key) > 0) {
      return TestOfGroup(key, name);
    }
    if (key == "name") {
      return [name](const Label& label, const Meaning&) {
        // Tables name a Python frame without the profiler's mark.
        // A wait goes by its function alone.
        const bool frame = label.name.starts_with('$') &&
                           (label.name.substr(1) == name || LastWord(label.name) == name);
        return frame || label.name == name || label.plane->event_types[label.type].name == name;
      };
    }
  }
  return [part = Lower(query)](const Label& label, const Meaning& meaning) {
    const auto has = [&](std::string_view text) { return Contains(Lower(text), part); };
    const activity::Op* op = meaning.op;
    return has(label.name) ||
           (op != nullptr && (has(op->name) || has(op->scope) || has(op->label) ||
                              has(op->source) || has(op->module)));
  };
}

// A start, a row and an index, all negated when searching backwards.
using SearchKey = std::tuple<std::int64_t, std::int64_t, std::int64_t>;

constexpr std::size_t kSpreadParts = 512;

struct Hits {
  std::bitset<kSpreadParts> spread;
  std::size_t count = 0;
  std::size_t passed = 0;
  std::optional<SearchKey> first;
  std::optional<SearchKey> next;
};

void KeepLeast(std::optional<SearchKey>& least, const std::optional<SearchKey>& key) {
  if (key && (!least || *key < *least)) least = key;
}

}  // namespace

Matches MatchLabels(const Timeline& timeline, std::string_view query) {
  const LabelTest test = TestOfQuery(query);
  const std::vector<Meaning>& meanings = timeline.meanings();
  Matches matches(meanings.size());
  ParallelForEach(matches.size(), [&](std::size_t i) {
    matches[i] = test(timeline.labels()[i], meanings[i]) ? 1 : 0;
  });
  return matches;
}

Json PlaceJson(const Timeline& timeline, EventId id) {
  const TimeRange range = timeline.RowAt(id.row)[id.index].range;
  return Json::Object({{"row", id.row},
                       {"index", id.index},
                       {"start", Json::Digits(range.start_ps)},
                       {"end", Json::Digits(range.end_ps)}});
}

Json SearchJson(const Timeline& timeline, const Matches& matches, const RowList& rows,
                const SearchFrom& from) {
  const bool backwards = from.backwards;
  const TimeRange all_time = timeline.range();
  const std::int64_t sign = backwards ? -1 : 1;
  const auto key_of = [&](const Slice& slice, EventId id) {
    return SearchKey(sign * slice.range.start_ps, sign * static_cast<std::int64_t>(id.row),
                     sign * static_cast<std::int64_t>(id.index));
  };
  std::optional<SearchKey> after;
  if (from.event) {
    after = key_of(timeline.RowAt(from.event->row)[from.event->index], *from.event);
  } else if (from.at_ps) {
    after = SearchKey(sign * *from.at_ps, -kMaxPs, 0);
  }
  std::vector<Hits> by_row(rows.size());
  ParallelFor(rows.size(), [&](std::size_t i) {
    const std::size_t row = rows[i];
    Hits hits;
    timeline.RowAt(row).ForEach({}, [&](const Slice& slice, std::size_t index) {
      if (slice.label >= matches.size() || matches[slice.label] == 0) return;
      hits.spread.set(static_cast<std::size_t>(Sum{slice.range.start_ps - all_time.start_ps} *
                                               kSpreadParts / (all_time.duration_ps() + 1)));
      const SearchKey key = key_of(slice, {row, index});
      ++hits.count;
      KeepLeast(hits.first, key);
      if (after && key <= *after) {
        ++hits.passed;
      } else {
        KeepLeast(hits.next, key);
      }
    });
    by_row[i] = hits;
  });
  Hits all;
  for (const Hits& hits : by_row) {
    all.count += hits.count;
    all.passed += hits.passed;
    all.spread |= hits.spread;
    KeepLeast(all.first, hits.first);
    KeepLeast(all.next, hits.next);
  }
  if (all.count == 0) return Json::Object({{"count", 0}, {"number", 0}, {"place", Json()}});
  const auto [start_ps, row, index] = all.next ? *all.next : *all.first;
  const std::size_t passed = all.next ? all.passed : 0;
  const EventId id{static_cast<std::size_t>(sign * row), static_cast<std::size_t>(sign * index)};
  std::vector<std::int64_t> spread(kSpreadParts);
  for (std::size_t i = 0; i < kSpreadParts; ++i) spread[i] = all.spread[i] ? 1 : 0;
  return Json::Object({{"count", all.count},
                       {"spread", Json::Numbers(spread)},
                       {"number", backwards ? all.count - passed : passed + 1},
                       {"place", PlaceJson(timeline, id)}});
}

Report Totals(const Timeline& timeline, TimeRange window, const RowList& rows) {
  struct Total {
    std::size_t count = 0;
    Sum total_ps = 0;
  };
  std::vector<Total> by_label(timeline.labels().size());
  for (const std::size_t row : rows) {
    timeline.RowAt(row).ForEach(window, [&](const Slice& slice, std::size_t) {
      if (slice.label >= by_label.size()) by_label.resize(slice.label + 1);
      ++by_label[slice.label].count;
      by_label[slice.label].total_ps += window.Clip(slice.range).duration_ps();
    });
  }
  using Key = std::tuple<std::string_view, std::size_t, std::string_view>;
  std::map<Key, Total> by_name;
  for (std::size_t i = 0; i < by_label.size(); ++i) {
    if (by_label[i].count == 0) continue;
    const Label& label = timeline.LabelAt(i);
    Total& total = by_name[{label.name, label.host, label.place}];
    total.count += by_label[i].count;
    total.total_ps += by_label[i].total_ps;
  }
  std::vector<std::pair<Key, Total>> sorted(by_name.begin(), by_name.end());
  std::ranges::sort(sorted, [](const auto& a, const auto& b) {
    return std::tie(b.second.total_ps, a.first) < std::tie(a.second.total_ps, b.first);
  });
  Table table("totals",
              {column::Text("name"), column::Detail(column::Text("host")), column::Text("plane"),
               column::Integer("count"), column::Ps("total_ps"), column::Ps("mean_ps")});
  Findings findings;
  for (const auto& [key, total] : sorted) {
    const auto& [name, host, plane] = key;
    if (!Narrow(total.total_ps))
      findings.Warn(FindingCode::kOverflow, "a sum passes 64 bits, so is unknown");
    table.AddRow({name, timeline.space(host).host, plane, total.count, Narrow(total.total_ps),
                  Narrow(total.total_ps / static_cast<Sum>(total.count))});
  }
  return {.tables = {std::move(table)}, .findings = findings.list()};
}

}  // namespace xplainer::serve
