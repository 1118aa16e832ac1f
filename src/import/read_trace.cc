#include "import/read_trace.h"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <memory>
#include <vector>

#include "base/parallel.h"
#include "base/strings.h"
#include "base/units.h"
#include "import/event_parser.h"
#include "import/trace_builder.h"
#include "xplainer/error.h"

namespace xplainer::imports {
namespace {

constexpr std::size_t kTextPieceBytes = std::size_t{256} << 10;
// Read past a piece, for the event that it ends in; and before it, to guess where one starts.
constexpr std::size_t kOverhangBytes = std::size_t{16} << 10;
constexpr std::size_t kLookBackBytes = 256;
constexpr std::size_t kLargestValueBytes = std::size_t{64} << 20;

class TraceReader {
 public:
  TraceReader(Content& content, const std::stop_token& stop) : content_(content), stop_(stop) {}

  // Returns whether the file is whole.
  bool Read() {
    constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
    at_ = Load(0, kByteOrderMark.size(), ThisWorker().text) == kByteOrderMark
              ? kByteOrderMark.size()
              : 0;
    const bool bare_list = NextMark() == '[';
    ++at_;
    // A bare list may be left open.
    const bool whole = bare_list ? ReadEvents() || NextMark() == 0 : ReadMembers();
    if (whole && (NextMark() != 0 || content_.Has(at_))) Damaged("text follows the trace's end");
    return whole && !content_.cut_off();
  }

  Trace Finish() {
    builder_.Finish();
    return std::move(trace_);
  }

 private:
  struct Slot {
    Piece piece;
    // Where it guessed that the piece's first event starts, and where its text does.
    std::size_t first = 0;
    std::size_t offset = 0;
  };

  [[noreturn]] void Damaged(std::string_view cause) const {
    // Damage to the compressed data would be the cause of this, and only shows at its end.
    content_.Finish();
    throw InputError(
        fmt::format("{}: the trace is damaged at byte {} ({}); copy or capture it again",
                    content_.name(), at_, cause));
  }

  std::string_view Load(std::size_t from, std::size_t size, std::string& buffer) const {
    size = content_.Copy(from, size, buffer).size();
    if (buffer.size() < size + kJsonPadding) buffer.resize(size + kJsonPadding);
    std::fill_n(&buffer[size], kJsonPadding, '\0');
    return {buffer.data(), size};
  }

  // How much to read next, when `size` bytes did not hold one whole value.
  std::size_t Larger(std::size_t size) const {
    if (size <= kLargestValueBytes) return std::min(4 * size, kLargestValueBytes + 1);
    throw InputError(fmt::format(
        "{}: the event or value at byte {} passes the limit of {}, which no profiler's does",
        content_.name(), at_, FormatBytes(kLargestValueBytes)));
  }

  // Steps to the first character at which find(text) stops, and gives it; 0 at the end.
  template <class Find>
  char Seek(Find find) {
    constexpr std::size_t kFirstBytes = 64;
    for (std::size_t size = kFirstBytes;; size = kTextPieceBytes) {
      const std::string_view text = Load(at_, size, ThisWorker().text);
      const std::size_t found = std::min(find(text), text.size());
      content_.Forget(at_ += found);
      if (found < text.size() || text.size() < size) return text.data()[found];
    }
  }

  // To the next character that is no space or comma.
  char NextMark() {
    return Seek([](std::string_view text) { return text.find_first_not_of(" \t\r\n,"); });
  }

  enum class Member : std::uint8_t { kRead, kEvents, kCutOff };

  Member ReadMember() {
    // Enough for a machine's boards, since a second try costs an exception.
    for (std::size_t size = 4096;; size = Larger(size)) {
      const std::string_view text = Load(at_, size, ThisWorker().text);
      JsonCursor json(text);
      try {
        const std::string_view key = json.Key();
        const bool events = key == "traceEvents" && json.Take('[');
        if (!events) trace_.header[std::string(key)] = json.Value();
        repairs_.repaired += json.repairs();
        at_ += static_cast<std::size_t>(json.at() - text.data());
        return events ? Member::kEvents : Member::kRead;
      } catch (const JsonEndsEarly&) {
        if (!content_.Has(at_ + text.size())) return Member::kCutOff;
      } catch (const JsonMalformed&) {
        // Kineto gives each of the user's own keys a line.
        if (has_events_) Damaged("this is not JSON");
        Seek([](std::string_view rest) { return rest.find('\n'); });
        ++repairs_.repaired;
        return Member::kRead;
      }
    }
  }

  bool ReadMembers() {
    bool whole = true;
    while (whole && NextMark() != '}') {
      CheckStop(stop_);
      const Member member = content_.Has(at_) ? ReadMember() : Member::kCutOff;
      whole = member == Member::kEvents ? ReadEvents() : member == Member::kRead;
    }
    if (whole && !has_events_) Damaged("it has no list of traceEvents");
    builder_.Add(repairs_);
    at_ += whole ? 1 : 0;
    return whole;
  }

  // A piece holds no view of its text, so each thread needs only one buffer.
  struct Worker {
    explicit Worker(Interner& interner) : parser(interner) {}

    EventParser parser;
    std::string text;
  };

  Worker& ThisWorker() {
    std::unique_ptr<Worker>& worker = workers_[ThreadIndex()];
    if (!worker) worker = std::make_unique<Worker>(*trace_.texts);
    return *worker;
  }

  // Finding where events start would be a serial pass, so each piece guesses.
  void ReadAhead(std::size_t from, Slot& slot) {
    slot.offset = from - std::min(from, kLookBackBytes);
    const std::string_view text =
        Load(slot.offset, kLookBackBytes + kTextPieceBytes + kOverhangBytes, ThisWorker().text);
    const std::size_t first = GuessEventStart(text, from - slot.offset);
    slot.first = std::string_view::npos;
    if (first == std::string_view::npos) return;
    try {
      // Within a long text, every further guess would fail too, each at the cost of an exception.
      ThisWorker().parser.Parse(text, first, first + 1, false, slot.piece);
      if (slot.piece.skipped + slot.piece.skipped_frames > 0) return;
      ThisWorker().parser.Parse(text, first, from - slot.offset + kTextPieceBytes,
                                !content_.Has(slot.offset + text.size()), slot.piece);
      slot.first = slot.offset + first;
    } catch (const JsonTooDeep&) {
      return;  // If the guess was right, ReadUpTo meets it again.
    }
  }

  void Take(const Piece& piece, std::size_t offset) {
    builder_.Add(piece);
    at_ = offset + piece.next;
    list_ended_ = piece.stop == Piece::Stop::kListEnd;
  }

  // What a guess missed.
  void ReadUpTo(std::size_t until, Piece& piece) {
    std::size_t size = kTextPieceBytes + kOverhangBytes;
    while (!list_ended_ && !text_ended_ && at_ < until && content_.Has(at_)) {
      const std::string_view text = Load(at_, size, ThisWorker().text);
      const bool ends_file = !content_.Has(at_ + text.size());
      ThisWorker().parser.Parse(text, 0, until - at_, ends_file, piece);
      Take(piece, at_);
      text_ended_ = piece.stop == Piece::Stop::kTextEnd && ends_file;
      if (piece.next == 0 && !list_ended_ && !text_ended_) size = Larger(size);
    }
  }

  // Returns whether the list is closed.
  bool ReadEvents() {
    if (std::exchange(has_events_, true)) Damaged("it has two lists of traceEvents");
    const std::size_t begin = at_;
    std::vector<Slot> slots(FoldSlots());
    const auto there_is = [&](std::size_t i) {
      const std::size_t from = begin + i * kTextPieceBytes;
      // Decompressing it here, in turn, holds no other thread up.
      return !list_ended_ &&
             (content_.Has(from + kTextPieceBytes + kOverhangBytes) || content_.Has(from));
    };
    ParallelFoldWhile(
        there_is,
        [&](std::size_t i, std::size_t slot) {
          CheckStop(stop_);
          slots[slot].first = std::string_view::npos;
          if (i > 0) ReadAhead(begin + i * kTextPieceBytes, slots[slot]);
        },
        [&](std::size_t i, std::size_t slot) {
          if (!list_ended_ && !text_ended_ && slots[slot].first == at_)
            Take(slots[slot].piece, slots[slot].offset);
          const std::size_t until = begin + (i + 1) * kTextPieceBytes;
          ReadUpTo(until, slots[slot].piece);
          content_.Forget(std::min(at_, until - kLookBackBytes));
        });
    at_ += list_ended_ ? 1 : 0;
    return list_ended_;
  }

  Content& content_;
  const std::stop_token& stop_;

  Trace trace_;
  TraceBuilder builder_{trace_};
  std::vector<std::unique_ptr<Worker>> workers_{ThreadCount()};
  Piece repairs_;
  std::size_t at_ = 0;
  bool has_events_ = false;
  std::atomic<bool> list_ended_ = false;
  bool text_ended_ = false;
};

}  // namespace

Trace ReadTrace(Content& content, bool salvage, const std::stop_token& stop) {
  TraceReader reader(content, stop);
  bool whole = false;
  try {
    whole = reader.Read();
  } catch (const JsonTooDeep&) {
    throw InputError(fmt::format("{}: its JSON is nested past the limit of {} levels",
                                 content.name(), kDeepestNesting));
  } catch (const TooManyLines&) {
    throw InputError(fmt::format("{}: it has more threads and streams than the limit of {}",
                                 content.name(), kMostLines));
  }
  const std::string loss =
      fmt::format("the trace is cut off after {}, and any events after that are lost",
                  FormatBytes(static_cast<double>(content.Finish())));
  if (!whole && !salvage) {
    throw InputError(
        fmt::format("{}: truncated: {}; copy it again, or read what is whole with --salvage",
                    content.name(), loss));
  }
  Trace trace = reader.Finish();
  if (!whole) trace.findings.Fail(FindingCode::kTruncated, loss);
  return trace;
}

}  // namespace xplainer::imports
