#include "base/unicode.h"

#include <fmt/format.h>
#include <rapidjson/encodedstream.h>
#include <rapidjson/stringbuffer.h>
#include <utf8proc.h>

#include <algorithm>
#include <vector>

#include "base/ci_marks.h"
#include "xplainer/error.h"

namespace xplainer {
namespace {

constexpr utf8proc_int32_t kNotUtf8 = -1;

// Calls visit(bytes, code point) for each character, and for each stray byte with kNotUtf8.
template <class Visit>
void ForEachCharacter(std::string_view text, Visit visit) {
  while (!text.empty()) {
    utf8proc_int32_t point = kNotUtf8;
    const utf8proc_ssize_t length =
        utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()),
                         static_cast<utf8proc_ssize_t>(text.size()), &point);
    const std::size_t taken = length > 0 ? static_cast<std::size_t>(length) : 1;
    visit(text.substr(0, taken), length > 0 ? point : kNotUtf8);
    text.remove_prefix(taken);
  }
}

bool IsInert(utf8proc_int32_t point) {
  const utf8proc_category_t category = utf8proc_category(point);
  return category != UTF8PROC_CATEGORY_CC && category != UTF8PROC_CATEGORY_CF &&
         category != UTF8PROC_CATEGORY_ZL && category != UTF8PROC_CATEGORY_ZP;
}

std::string SpellOut(std::string_view bytes, bool controls_too) {
  if (std::ranges::all_of(bytes, [](char c) { return c >= ' ' && c <= '~'; })) {
    return std::string(bytes);
  }
  std::string text;
  ForEachCharacter(bytes, [&](std::string_view character, utf8proc_int32_t point) {
    if (point != kNotUtf8 && (!controls_too || IsInert(point))) {
      text += character;
    } else if (character.size() == 1) {
      text += fmt::format("\\x{:02x}", static_cast<unsigned char>(character[0]));
    } else {
      text += fmt::format("\\u{:04x}", point);
    }
  });
  return text;
}

// Returns false, with what came before in `text`, at bytes that are not in the stated encoding.
bool Decode(std::string_view bytes, std::string& text) {
  rapidjson::MemoryStream stored(bytes.data(), bytes.size());
  rapidjson::AutoUTFInputStream<unsigned, rapidjson::MemoryStream> characters(stored);
  // UTF-8 stays as it is, since stray bytes in names are spelled out where they are shown.
  if (!characters.HasBOM() || characters.GetType() == rapidjson::kUTF8) {
    text = bytes.substr(characters.HasBOM() ? 3 : 0);
    return true;
  }
  rapidjson::StringBuffer out;
  bool valid = true;
  while (valid && (characters.Peek() != 0 || stored.Tell() < bytes.size())) {
    valid = rapidjson::Transcoder<rapidjson::AutoUTF<unsigned>, rapidjson::UTF8<>>::Transcode(
        characters, out);
  }
  text.assign(out.GetString(), out.GetSize());
  return valid && bytes.size() % 2 == 0;
}

}  // namespace

std::string DecodeText(std::string_view bytes, std::string_view file) {
  std::string text;
  if (Decode(bytes, text)) return text;
  throw InputError(
      fmt::format("{}: marked as UTF-16 or UTF-32, but line {} is not; save it as UTF-8", file,
                  std::ranges::count(text, '\n') + 1));
}

std::string DecodeStart(std::string_view bytes) {
  std::string text;
  Decode(bytes, text);
  return text;
}

std::string ValidUtf8(std::string_view bytes) { return SpellOut(bytes, false); }

std::string Printable(std::string_view bytes) {
  std::string text = SpellOut(bytes, true);
  DisarmCiMarks(text, kHashInText);
  return text;
}

std::string InertLine(std::string line, std::string_view colon) {
  const std::size_t mark = line.find("::");
  if (mark == std::string::npos) return line;
  bool leads = true;
  ForEachCharacter({line.data(), mark}, [&](std::string_view, utf8proc_int32_t point) {
    leads = leads && utf8proc_category(point) == UTF8PROC_CATEGORY_ZS;
  });
  if (leads) line.replace(mark, 1, colon);
  return line;
}

std::size_t DisplayWidth(std::string_view printable) {
  std::size_t width = 0;
  ForEachCharacter(printable, [&](std::string_view, utf8proc_int32_t point) {
    width += static_cast<std::size_t>(utf8proc_charwidth(point));
  });
  return width;
}

std::string Shorten(std::string_view printable, std::size_t width) {
  const std::size_t full = DisplayWidth(printable);
  if (full <= width) return std::string(printable);
  if (width == 0) return "";
  // Names differ at either end: a scope at its start, a numbered op at its end.
  const std::size_t tail_width = (width - 1) / 3;
  const std::size_t head_width = width - 1 - tail_width;
  std::string head;
  std::string tail;
  std::size_t column = 0;
  ForEachCharacter(printable, [&](std::string_view character, utf8proc_int32_t point) {
    if (column >= full - tail_width) tail += character;
    column += static_cast<std::size_t>(utf8proc_charwidth(point));
    if (column <= head_width) head += character;
  });
  return head + "…" + tail;
}

}  // namespace xplainer
