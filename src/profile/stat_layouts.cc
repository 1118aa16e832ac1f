#include "profile/stat_layouts.h"

#include "wire/fields.h"

namespace xplainer::profile {

void StatLayouts::Learn(std::string_view stats, std::uint64_t picker, const StatPlaces& places) {
  // Where no two events are alike, learning each would double the time.
  constexpr std::size_t kMissesPerReplacement = 8;
  if (stats.size() > kMostBytes) return;
  Layout*& layout = by_key_[KeyOf(stats)];
  if (layout == nullptr) {
    layout = &layouts_.emplace_back();
  } else if (layout->picker == picker && ++misses_ % kMissesPerReplacement != 0) {
    return;
  }
  *layout = {{}, {}, stats.size(), picker, places};
  const auto fix = [&](const char* from, const char* to, char bits) {
    for (; from != to; ++from) {
      const auto at = static_cast<std::size_t>(from - stats.data());
      layout->mask[at] = bits;
      layout->pattern[at] = static_cast<char>(*from & bits);
    }
  };
  for (const wire::Field& stat : wire::Fields(stats)) {
    wire::Fields fields(stat.bytes);
    wire::Field id;
    wire::Field value;
    fields.Next(id);
    fields.Next(value);
    fix(stat.begin, value.begin + 1, '\xff');
    if (value.tag == wire::VarintTag(value.number()))
      fix(value.begin + 1, fields.position(), '\x80');
    if (value.tag == wire::BytesTag(value.number()))
      fix(value.begin + 1, value.bytes.data(), '\xff');
  }
}

}  // namespace xplainer::profile
