#pragma once

#include <string_view>

#include "producers/producer.h"

namespace xplainer::serve {

// What events have in common if they are of one type and one op.
struct Label {
  std::string_view name;
  std::size_t host = 0;
  std::string_view place;  // The name of its plane or device.

  // Only for recorded events.
  const profile::Plane* plane = nullptr;
  trackers::Role role = trackers::Role::kOther;  // That of its first line.
  std::uint32_t type = 0;
  std::string_view example;  // The first such event, in the file.

  // Only for the spans of a scope: its whole path.
  std::string_view scope;
};

}  // namespace xplainer::serve
