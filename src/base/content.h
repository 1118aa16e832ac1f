#pragma once

#include <array>
#include <atomic>
#include <deque>
#include <exception>
#include <memory>
#include <mutex>
#include <optional>
#include <shared_mutex>
#include <stop_token>
#include <string>
#include <string_view>

#include "base/compression.h"
#include "base/source.h"

namespace xplainer {

// What a source decompresses to, for a reader that goes through it once, on any threads. Only the
// part that is being read is ever held. Failures throw InputError.
class Content {
 public:
  Content(std::shared_ptr<const Source> stored, Compression compression, std::stop_token stop = {});

  const std::string& name() const { return stored_->name(); }
  // Its first bytes. Ask for them before any are forgotten; they stay.
  std::string_view Head(std::size_t size);
  // Whether it has a byte at this offset.
  bool Has(std::size_t offset);
  // Up to `size` bytes, read into the start of `buffer`.
  std::string_view Copy(std::size_t from, std::size_t size, std::string& buffer);
  // Nothing before this offset will be asked for again.
  void Forget(std::size_t before);
  // Passes over the rest, and gives the whole size.
  std::size_t Finish();
  // Known once the end was met.
  bool cut_off() const { return stream_ ? stream_->cut_off() : stored_->cut_off(); }
  // For a reader that needs all of it at once.
  std::shared_ptr<const Source> Whole() const {
    return Source::Decompressed(stored_, compression_, stop_);
  }

 private:
  static constexpr std::size_t kBlockBytes = std::size_t{256} << 10;
  using Block = std::unique_ptr<std::array<char, kBlockBytes>>;

  void AddBlock();

  std::shared_ptr<const Source> stored_;
  Compression compression_;
  std::stop_token stop_;
  std::string head_;
  // Of what is decompressed so far.
  std::atomic<std::size_t> size_ = 0;

  std::mutex stream_mutex_;
  std::optional<Decompressor> stream_;
  bool ended_ = false;
  std::exception_ptr failure_;

  std::shared_mutex blocks_mutex_;
  std::deque<Block> blocks_;
  std::size_t first_block_ = 0;
  Block spare_;
};

}  // namespace xplainer
