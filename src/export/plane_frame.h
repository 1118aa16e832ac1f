#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "export/used_metadata.h"
#include "profile/plane.h"

// All of an encoded plane but its events.
namespace xplainer::exports {

// A plane stat to add or replace. With no value it is removed.
struct NewStat {
  std::string_view name;
  // An XStat's value field, encoded.
  std::optional<std::string> value;
};

struct PlaneChanges {
  // The dictionary entries to keep; null for all.
  const UsedMetadata* used = nullptr;
  std::vector<NewStat> stats;
};

// The new stats and their names, which go before a plane's lines.
std::string EncodeNewStats(const profile::Plane& plane, const PlaneChanges& changes);

// Gives, in pieces, the fields that follow a plane's lines.
void WritePlaneTail(const profile::Plane& plane, const PlaneChanges& changes,
                    const std::function<void(std::string_view)>& write);

// What the events of a line come to.
struct LineContent {
  std::int64_t events = 0;
  std::uint64_t event_bytes = 0;
  std::int64_t end_ps = -kFarthestPs;
};

// What stands before and after a line's events, with its timestamp on the job's clock.
struct LineFrame {
  LineFrame(const profile::Line& line, const LineContent& content);

  std::string head;
  std::string tail;
};

}  // namespace xplainer::exports
