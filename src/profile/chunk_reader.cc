#include "profile/chunk_reader.h"

#include <algorithm>
#include <atomic>

namespace xplainer::profile {
namespace {

std::atomic<std::uint64_t> pickers_made = 0;

void SetPlace(std::size_t slot, std::ptrdiff_t offset, StatPlaces& places) {
  places.present |= std::uint64_t{1} << slot;
  places.offsets[slot] = static_cast<std::size_t>(offset);
}

bool ReadUsualStat(const char*& at, const char* first, const StatPicker& picker,
                   StatPlaces& places) {
  // A stat's tag, a length of one byte, and the tag of its id.
  constexpr std::uint64_t kHeadMask = 0xff80ff;
  constexpr std::uint64_t kHead = wire::VarintTag(1) << 16 | wire::BytesTag(4);
  const std::uint64_t head = wire::LoadWord(at);
  bool valid = true;
  const char* value = at + 3;
  const char* next = at + 2 + (head >> 8 & 0x7f);
  if ((head & kHeadMask) != kHead) [[unlikely]] {
    if (*at != wire::BytesTag(4) || (at[2] & 0x80) != 0 || at[3] != wire::VarintTag(1) ||
        (at[1] & 0x80) == 0)
      return false;
    value = at + 1;
    const std::uint64_t size = wire::TakeSmallVarint(value, valid);
    next = value++ + size;
  }
  std::uint64_t id = static_cast<std::uint8_t>(*value);
  if (id < 0x80) [[likely]] {
    ++value;
  } else {
    id = wire::TakeSmallVarint(value, valid);
  }
  at = next;

  constexpr std::uint64_t kVarintTags = std::uint64_t{1} << wire::VarintTag(3) |
                                        std::uint64_t{1} << wire::VarintTag(4) |
                                        std::uint64_t{1} << wire::VarintTag(7);
  const auto tag = static_cast<std::uint8_t>(*value);
  const char* rest = value + 1;
  if (tag < 64 && (kVarintTags >> tag & 1) != 0) [[likely]] {
    const std::size_t size = wire::VarintSize(rest);
    if (size > 10 || rest + size != next) return false;
  } else if (tag == wire::Fixed64Tag(2)) {
    if (rest + 8 != next) return false;
  } else {
    const std::uint64_t size = wire::TakeSmallVarint(rest, valid);
    if ((tag != wire::BytesTag(5) && tag != wire::BytesTag(6)) || rest > next ||
        size != static_cast<std::uint64_t>(next - rest))
      return false;
  }
  // Last, since some processors hold up each load until the stores before it have an address.
  SetPlace(picker.SlotOf(id), value - first, places);
  return valid;
}

}  // namespace

StatPicker::StatPicker(const Plane& plane, std::span<const std::string_view> names)
    : plane_(&plane), serial_(++pickers_made), by_index_(plane.stat_types.size(), kSlots) {
  for (std::size_t i = 1; i < plane.stat_types.size() && !names.empty(); ++i) {
    const auto found = std::ranges::find(names, plane.stat_types[i].name);
    if (found != names.end()) by_index_[i] = static_cast<std::uint8_t>(found - names.begin());
  }
  for (std::size_t id = 0; id < by_small_id_.size(); ++id) {
    by_small_id_[id] = by_index_[plane.stat_index[static_cast<std::int64_t>(id)]];
  }
}

void Tally::Append(const Tally& next) {
  events += next.events;
  aggregated += next.aggregated;
  unnamed += next.unnamed;
  negative += next.negative;
  out_of_range += next.out_of_range;
  unknown_fields += next.unknown_fields;
  if (next.events == next.aggregated) return;
  sorted = sorted && next.sorted && !next.first.Precedes(last);
  range.Include(next.range);
  last = next.last;
}

void ChunkReader::Load(const Space& space, ChunkRef chunk) {
  space_ = &space;
  ref_ = chunk;
  const std::size_t size = chunk.chunk->bytes.size();
  if (buffer_.size() < size + wire::kPaddingBytes)
    buffer_.resize(size + size / 16 + wire::kPaddingBytes);
  // Copying is quicker than mapping the pages and releasing them, and it provides the padding.
  chunk.chunk->source->Copy(chunk.chunk->bytes, buffer_);
  std::fill_n(buffer_.data() + size, wire::kPaddingBytes, '\0');
}

void ChunkReader::Skim() {
  ForEach(StatPicker(), [](const Event&, const PickedStats&) {});
}

const StatPlaces* ChunkReader::ReadUsualStats(std::string_view stats, const StatPicker& picker) {
  places_.present = 0;
  const char* at = stats.data();
  const char* end = at + stats.size();
  while (at < end) {
    if (!ReadUsualStat(at, stats.data(), picker, places_)) return nullptr;
  }
  if (at != end) return nullptr;
  layouts_.Learn(stats, picker.serial(), places_);
  return &places_;
}

void ChunkReader::ReadAnyStat(std::string_view stat, const char* event, const StatPicker& picker) {
  std::uint64_t id = 0;
  const char* value = nullptr;
  for (const wire::Field& field : wire::Fields(stat)) {
    switch (field.tag) {
      case wire::VarintTag(1):
        id = field.word;
        break;
      case wire::Fixed64Tag(2):
      case wire::VarintTag(3):
      case wire::VarintTag(4):
      case wire::BytesTag(5):
      case wire::BytesTag(6):
      case wire::VarintTag(7):
        value = field.begin;
        break;
      default:
        ++tally_.unknown_fields;
    }
  }
  if (value != nullptr) SetPlace(picker.SlotOf(id), value - event, places_);
}

Event ChunkReader::ReadAnyEvent(std::string_view bytes, const StatPicker& picker) {
  Encoded event{.bytes = bytes};
  std::optional<std::int64_t> occurrences;
  places_.present = 0;
  for (const wire::Field& field : wire::Fields(event.bytes)) {
    switch (field.tag) {
      case wire::VarintTag(1):
        event.metadata_id = field.integer();
        break;
      case wire::VarintTag(2):
        event.offset_ps = field.integer();
        occurrences.reset();
        break;
      case wire::VarintTag(3):
        event.duration_ps = field.integer();
        break;
      case wire::BytesTag(4):
        ReadAnyStat(field.bytes, bytes.data(), picker);
        break;
      case wire::VarintTag(5):
        occurrences = field.integer();
        break;
      default:
        ++tally_.unknown_fields;
    }
  }
  return Checked(event, occurrences);
}

std::optional<Event> ChunkReader::ReadAny(const char*& at, const char* end,
                                          const StatPicker& picker) {
  try {
    wire::Fields fields(std::string_view(at, end));
    wire::Field field;
    fields.Next(field);
    at = fields.position();
    if (field.tag == wire::BytesTag(4)) return ReadAnyEvent(field.bytes, picker);
    // It may be the line's name or timestamp, which the guess has missed.
    if (ref_.line->guessed) throw NeedsExactIndex();
    return std::nullopt;
  } catch (const wire::Malformed& error) {
    if (ref_.line->guessed) throw NeedsExactIndex();
    const char* in_file = InFile({error.at(), end}).data();
    ThrowDamaged(*space_->source,
                 static_cast<std::size_t>(in_file - ref_.chunk->source->bytes().data()),
                 error.what());
  }
}

Event ChunkReader::Checked(const Encoded& encoded, std::optional<std::int64_t> occurrences) {
  Event event{.type = ref_.plane->event_index[encoded.metadata_id],
              .aggregated = occurrences.has_value(),
              // Like protobuf's accessor, a count of 0 does not tell an aggregate from an event.
              .occurrences = std::max<std::int64_t>(occurrences.value_or(1), 1),
              .duration_ps = std::max<std::int64_t>(encoded.duration_ps, 0),
              .bytes = encoded.bytes};
  tally_.unnamed += event.type == 0 ? 1 : 0;
  tally_.negative += encoded.duration_ps < 0 ? 1 : 0;
  if (event.aggregated) {
    ++tally_.aggregated;
    return event;
  }
  const Sum start_ps = Sum{ref_.line->origin_ps} + encoded.offset_ps;
  event.start_ps = ClampInstant(start_ps);
  event.end_ps = ClampInstant(start_ps + event.duration_ps);
  if (event.start_ps != start_ps || event.end_ps != start_ps + event.duration_ps)
    ++tally_.out_of_range;
  return event;
}

}  // namespace xplainer::profile
