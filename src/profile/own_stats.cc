#include "profile/own_stats.h"

#include "wire/fields.h"

namespace xplainer::profile {

Plane OwnStatsOf(std::string_view plane, bool cut_off) {
  Plane own;
  for (const wire::Field& field : wire::Fields(plane, cut_off)) {
    if (field.bytes.size() != field.word) continue;
    if (field.tag == wire::BytesTag(6)) own.stats.push_back(ReadStat(field.bytes));
    if (field.tag != wire::BytesTag(5)) continue;
    own.stat_index.Set(wire::FindInteger(field.bytes, 1),
                       static_cast<std::uint32_t>(own.stat_types.size()));
    own.stat_types.push_back({.name = wire::FindBytes(wire::FindBytes(field.bytes, 2), 2)});
  }
  return own;
}

}  // namespace xplainer::profile
