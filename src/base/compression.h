#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace xplainer {

enum class Compression : std::uint8_t { kNone, kGzip, kZlib, kZstd };

// By magic bytes. Never kZlib: its two bytes start too many other files.
Compression DetectCompression(std::string_view bytes);

// Decompresses a stream piece by piece. Throws InputError, naming `file`, if it is damaged or
// expands past both 512 MiB and 250 times its size.
class Decompressor {
 public:
  Decompressor(std::string_view bytes, Compression compression, std::string file);
  ~Decompressor();

  // Gives how much it wrote, which is less than all of `piece` only at the end.
  std::size_t Read(std::span<char> piece);
  // Of the compressed bytes.
  std::size_t used_bytes() const;
  bool cut_off() const;

  class Codec;

 private:
  std::unique_ptr<Codec> codec_;
  std::uint64_t limit_bytes_;
  std::uint64_t written_bytes_ = 0;
};

// Gives each decompressed piece to `write`, with the count of compressed bytes read so far.
// Returns false if the stream is cut off.
bool Decompress(std::string_view bytes, Compression compression, std::string_view file,
                const std::function<void(std::string_view, std::size_t)>& write);

// The first `size` bytes of the content, or as many as precede its end or some damage.
std::string DecompressStart(std::string_view bytes, Compression compression, std::size_t size);

}  // namespace xplainer
