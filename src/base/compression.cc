#include "base/compression.h"

#include <fmt/format.h>
#include <isa-l/igzip_lib.h>
#include <zstd.h>

#include <algorithm>
#include <climits>
#include <memory>
#include <string>

#include "base/units.h"
#include "xplainer/error.h"

namespace xplainer {
class Decompressor::Codec {
 public:
  enum class State : std::uint8_t { kGoesOn, kWhole, kCutOff };

  virtual ~Codec() = default;
  // Gives how much it wrote, which may be nothing.
  virtual std::size_t Step(std::span<char> piece) = 0;

  std::string_view bytes;
  std::string file;
  std::size_t used_bytes = 0;
  State state = State::kGoesOn;

 protected:
  [[noreturn]] void Damaged(std::string_view cause) const {
    throw InputError(
        fmt::format("{}: the compressed data is damaged ({}); copy the file again", file, cause));
  }
};

namespace {

constexpr std::size_t kPieceBytes = std::size_t{1} << 20;
constexpr std::uint64_t kAlwaysAllowedBytes = std::uint64_t{512} << 20;
constexpr std::uint64_t kMaxExpansion = 250;

// ISA-L inflates several times as fast as zlib.
class Inflater : public Decompressor::Codec {
 public:
  explicit Inflater(Compression compression) : compression_(compression) { StartMember(); }

  std::size_t Step(std::span<char> piece) override {
    constexpr std::size_t kMostOffered = std::size_t{1} << 30;
    const auto offered = static_cast<std::uint32_t>(std::min(bytes.size() - read_, kMostOffered));
    stream_.next_in = reinterpret_cast<std::uint8_t*>(const_cast<char*>(bytes.data() + read_));
    stream_.avail_in = offered;
    stream_.next_out = reinterpret_cast<std::uint8_t*>(piece.data());
    stream_.avail_out = static_cast<std::uint32_t>(piece.size());
    const int status = isal_inflate(&stream_);
    if (status != ISAL_DECOMP_OK)
      Damaged(status == ISAL_INCORRECT_CHECKSUM ? "wrong checksum" : "invalid data");
    read_ += offered - stream_.avail_in;
    // It reads a few bytes ahead.
    used_bytes = read_ - static_cast<std::size_t>(std::max(stream_.read_in_length, 0) / CHAR_BIT);
    const std::size_t written = piece.size() - stream_.avail_out;
    if (stream_.block_state == ISAL_BLOCK_FINISH) {
      read_ = used_bytes;
      // Archivers pad with zeros; anything else is another member.
      if (bytes.find_first_not_of('\0', read_) == std::string_view::npos) state = State::kWhole;
      StartMember();
    } else if (read_ == bytes.size() && written < piece.size()) {
      state = State::kCutOff;
    }
    return written;
  }

 private:
  void StartMember() {
    isal_inflate_init(&stream_);
    stream_.crc_flag = compression_ == Compression::kGzip ? ISAL_GZIP : ISAL_ZLIB;
  }

  Compression compression_;
  inflate_state stream_{};
  std::size_t read_ = 0;
};

class ZstdReader : public Decompressor::Codec {
 public:
  // `zstd --long` writes larger windows than the library takes by default.
  ZstdReader() {
    ZSTD_DCtx_setParameter(context_.get(), ZSTD_d_windowLogMax,
                           ZSTD_dParam_getBounds(ZSTD_d_windowLogMax).upperBound);
  }

  std::size_t Step(std::span<char> piece) override {
    ZSTD_inBuffer in{bytes.data(), bytes.size(), used_bytes};
    ZSTD_outBuffer out{piece.data(), piece.size(), 0};
    const std::size_t wanted = ZSTD_decompressStream(context_.get(), &out, &in);
    if (ZSTD_isError(wanted) != 0) Damaged(ZSTD_getErrorName(wanted));
    used_bytes = in.pos;
    if (in.pos == in.size && (wanted == 0 || out.pos < out.size))
      state = wanted == 0 ? State::kWhole : State::kCutOff;
    return out.pos;
  }

 private:
  std::unique_ptr<ZSTD_DCtx, std::size_t (*)(ZSTD_DCtx*)> context_{ZSTD_createDCtx(),
                                                                   ZSTD_freeDCtx};
};

}  // namespace

Compression DetectCompression(std::string_view bytes) {
  if (bytes.starts_with("\x1f\x8b\x08")) return Compression::kGzip;
  const bool zstd = bytes.starts_with("\x28\xb5\x2f\xfd") || bytes.starts_with("\x50\x2a\x4d\x18");
  return zstd ? Compression::kZstd : Compression::kNone;
}

Decompressor::Decompressor(std::string_view bytes, Compression compression, std::string file)
    : limit_bytes_(std::max(kAlwaysAllowedBytes, kMaxExpansion * bytes.size())) {
  if (compression == Compression::kZstd) {
    codec_ = std::make_unique<ZstdReader>();
  } else {
    codec_ = std::make_unique<Inflater>(compression);
  }
  codec_->bytes = bytes;
  codec_->file = std::move(file);
}

Decompressor::~Decompressor() = default;

std::size_t Decompressor::Read(std::span<char> piece) {
  std::size_t size = 0;
  while (size < piece.size() && codec_->state == Codec::State::kGoesOn)
    size += codec_->Step(piece.subspan(size));
  written_bytes_ += size;
  if (written_bytes_ > limit_bytes_) {
    throw InputError(
        fmt::format("{}: it expands past the limit of {}, which no real record of its size does; "
                    "if you trust it, decompress it first",
                    codec_->file, FormatBytes(static_cast<double>(limit_bytes_))));
  }
  return size;
}

std::size_t Decompressor::used_bytes() const { return codec_->used_bytes; }

bool Decompressor::cut_off() const { return codec_->state == Codec::State::kCutOff; }

bool Decompress(std::string_view bytes, Compression compression, std::string_view file,
                const std::function<void(std::string_view, std::size_t)>& write) {
  Decompressor stream(bytes, compression, std::string(file));
  std::string piece(kPieceBytes, '\0');
  for (std::size_t size = kPieceBytes; size == kPieceBytes;) {
    size = stream.Read(piece);
    write({piece.data(), size}, stream.used_bytes());
  }
  return !stream.cut_off();
}

std::string DecompressStart(std::string_view bytes, Compression compression, std::size_t size) {
  if (compression == Compression::kNone) return std::string(bytes.substr(0, size));
  // Small, so that little is lost with the piece that has the damage.
  constexpr std::size_t kStartPieceBytes = std::size_t{64} << 10;
  Decompressor stream(bytes, compression, "");
  std::string start;
  std::string piece(std::min(size, kStartPieceBytes), '\0');
  try {
    while (start.size() < size) {
      const std::size_t read =
          stream.Read(std::span(piece).first(std::min(piece.size(), size - start.size())));
      if (read == 0) break;
      start.append(piece, 0, read);
    }
  } catch (const InputError&) {
    return start;
  }
  return start;
}

}  // namespace xplainer
