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

// No sum of an origin, an offset and a duration of so many bits can leave the range of instants.
constexpr int kUsualTimeBits = 60;

// What precedes an event's stats.
struct Head {
  std::string_view bytes;  // All of the event's.
  std::int64_t id = 0;
  std::int64_t offset_ps = 0;
  std::int64_t duration_ps = 0;
  const char* stats = nullptr;
};

[[gnu::always_inline]] inline bool ReadUsualHead(const char* at, const char* end, Head& head) {
  // An event's tag, a length of one byte, and the tag of its id.
  constexpr std::uint64_t kStartMask = 0xff80ff;
  constexpr std::uint64_t kStart = wire::VarintTag(1) << 16 | wire::BytesTag(4);
  const std::uint64_t start = wire::LoadWord(at);
  bool valid = true;
  const char* cursor = at + 2;
  std::uint64_t size = static_cast<std::uint8_t>(at[1]);
  if ((start & kStartMask) != kStart) [[unlikely]] {
    if (*at != wire::BytesTag(4)) return false;
    size = wire::TakeSmallVarint(--cursor, valid);
    if (!valid || size > static_cast<std::uint64_t>(end - at) || *cursor != wire::VarintTag(1))
      return false;
  }
  if (static_cast<std::ptrdiff_t>(size) > end - cursor) [[unlikely]]
    return false;
  head.bytes = {cursor, size};

  head.id = static_cast<std::uint8_t>(cursor[1]);
  cursor += 2;
  if (head.id >= 0x80) {
    head.id = static_cast<std::int64_t>(wire::TakeSmallVarint(--cursor, valid));
    if (!valid) [[unlikely]]
      return false;
  }
  wire::WordPair times;
  if (wire::TakeVarintPair(cursor, wire::VarintTag(2), wire::VarintTag(3), times)) [[likely]] {
    head.offset_ps = static_cast<std::int64_t>(times[0]);
    head.duration_ps = static_cast<std::int64_t>(times[1]);
  } else {
    if (*cursor == wire::VarintTag(2))
      head.offset_ps = static_cast<std::int64_t>(wire::TakeVarint(++cursor, valid));
    if (*cursor == wire::VarintTag(3))
      head.duration_ps = static_cast<std::int64_t>(wire::TakeVarint(++cursor, valid));
    if (!valid || (head.offset_ps | head.duration_ps) >> kUsualTimeBits != 0) return false;
  }
  head.stats = cursor;
  return true;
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

bool ChunkReader::ReadUsualStats(std::string_view stats, const StatPicker& picker) {
  places_.present = 0;
  const char* at = stats.data();
  const char* end = at + stats.size();
  while (at < end) {
    if (!ReadUsualStat(at, stats.data(), picker, places_)) return false;
  }
  if (at != end) return false;
  layouts_.Learn(stats, picker.serial(), places_);
  return true;
}

ChunkReader::Decoded* ChunkReader::ReadUsual(const char*& from, const StatPicker& picker) {
  const IdIndex::Finder types(ref_.plane->event_index);
  const std::int64_t origin_ps = ref_.line->origin_ps;
  const std::uint64_t serial = picker.serial();
  const char* end = buffer_.data() + ref_.chunk->bytes.size();
  Decoded* out = block_.data();
  if (std::abs(origin_ps) >> kUsualTimeBits != 0) return out;
  const char* at = from;
  // The padding starts no event.
  for (Head head; out != block_.end() && ReadUsualHead(at, end, head); ++out, head = {}) {
    const char* next = head.bytes.data() + head.bytes.size();
    const std::uint32_t type = types[head.id];
    if (type == 0) [[unlikely]]
      break;
    out->stats.present_ = 0;
    if (head.stats != next) {
      if (head.stats > next) [[unlikely]]
        break;
      const std::string_view stats(head.stats, next);
      const StatPlaces* places = layouts_.Find(stats, serial);
      if (places == nullptr) [[unlikely]] {
        if (out != block_.data() || !ReadUsualStats(stats, picker)) break;
        places = &places_;
      }
      out->stats = {head.stats, *places};
    }
    const std::int64_t start_ps = origin_ps + head.offset_ps;
    out->event = {type,      false, 1, start_ps, start_ps + head.duration_ps, head.duration_ps,
                  head.bytes};
    at = next;
  }
  from = at;
  return out;
}

std::span<const ChunkReader::Decoded> ChunkReader::ReadBlock(const char*& at,
                                                             const StatPicker& picker) {
  std::span<const Decoded> block(block_.data(), ReadUsual(at, picker));
  if (block.empty()) [[unlikely]] {
    const std::optional<Event> event =
        ReadAny(at, buffer_.data() + ref_.chunk->bytes.size(), picker);
    if (!event) return block;
    block_[0] = {*event, {event->bytes.data(), places_}};
    block = {block_.data(), 1};
  }
  if (!block[0].event.aggregated) [[likely]]
    Note(block);
  tally_.events += std::ssize(block);
  return block;
}

void ChunkReader::Note(std::span<const Decoded> block) {
  if (tally_.events == tally_.aggregated)
    tally_.first = {block[0].event.start_ps, block[0].event.duration_ps};
  const Event* before = nullptr;
  std::int64_t last_start_ps = tally_.last.start_ps;
  TimeRange range = {block[0].event.start_ps, -kFarthestPs};
  for (const auto& [event, stats] : block) {
    if (event.start_ps <= last_start_ps) [[unlikely]] {
      const Tally::Position last =
          before == nullptr ? tally_.last : Tally::Position{last_start_ps, before->duration_ps};
      if (Tally::Position{event.start_ps, event.duration_ps}.Precedes(last)) tally_.sorted = false;
      range.start_ps = std::min(range.start_ps, event.start_ps);
    }
    before = &event;
    last_start_ps = event.start_ps;
    range.end_ps = std::max(range.end_ps, event.end_ps);
  }
  tally_.last = {last_start_ps, before->duration_ps};
  tally_.range.Include(range);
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
