#include "export/plane_frame.h"

#include <algorithm>
#include <set>

#include "base/units.h"
#include "wire/fields.h"

namespace xplainer::exports {
namespace {

bool IsReplaced(const profile::Plane& plane, const PlaneChanges& changes, std::int64_t stat_id) {
  const std::string_view name = plane.stat_types[plane.stat_index[stat_id]].name;
  return std::ranges::find(changes.stats, name, &NewStat::name) != changes.stats.end();
}

bool KeepsField(const profile::Plane& plane, const PlaneChanges& changes,
                const wire::Field& field) {
  switch (field.tag) {
    case wire::BytesTag(4):
      return changes.used == nullptr || changes.used->HasType(wire::FindInteger(field.bytes, 1));
    case wire::BytesTag(5):
      return changes.used == nullptr || changes.used->HasStat(wire::FindInteger(field.bytes, 1));
    case wire::BytesTag(6):
      return !IsReplaced(plane, changes, profile::ReadStat(field.bytes).id);
    default:
      return field.number() > 6;
  }
}

}  // namespace

std::string EncodeNewStats(const profile::Plane& plane, const PlaneChanges& changes) {
  // Some planes keep data in the ids of stats that their dictionary lacks.
  std::set<std::int64_t> taken;
  for (const profile::Stat& stat : plane.stats) taken.insert(stat.id);
  std::int64_t free_id = std::ssize(plane.stat_types);
  std::string fields;
  for (const auto& [name, value] : changes.stats) {
    if (!value) continue;
    const auto known = std::ranges::find(plane.stat_types, name, &profile::StatType::name);
    while (plane.stat_index[free_id] != 0 || taken.contains(free_id)) ++free_id;
    const std::int64_t id = known == plane.stat_types.end() ? free_id++ : known->id;
    std::string id_field;
    wire::AppendInteger(1, id, id_field);
    if (known == plane.stat_types.end() ||
        (changes.used != nullptr && !changes.used->HasStat(id))) {
      std::string type = id_field;
      wire::AppendBytes(2, name, type);
      std::string entry = id_field;
      wire::AppendBytes(2, type, entry);
      wire::AppendBytes(5, entry, fields);
    }
    wire::AppendBytes(6, id_field + *value, fields);
  }
  return fields;
}

void WritePlaneTail(const profile::Plane& plane, const PlaneChanges& changes,
                    const std::function<void(std::string_view)>& write) {
  wire::Fields fields(plane.bytes);
  for (const wire::Field& field : fields) {
    if (KeepsField(plane, changes, field)) write({field.begin, fields.position()});
  }
}

LineFrame::LineFrame(const profile::Line& line, const LineContent& content) {
  std::string before;
  wire::AppendInteger(1, line.id, before);
  wire::AppendBytes(2, line.name, before);
  wire::AppendInteger(3, line.origin_ps / kPsPerNs, before);
  if (content.end_ps > line.origin_ps)
    wire::AppendInteger(9, content.end_ps - line.origin_ps, tail);
  if (line.display_id != 0) wire::AppendInteger(10, line.display_id, tail);
  if (!line.display_name.empty()) wire::AppendBytes(11, line.display_name, tail);
  wire::AppendHeader(3, before.size() + content.event_bytes + tail.size(), head);
  head += before;
}

}  // namespace xplainer::exports
