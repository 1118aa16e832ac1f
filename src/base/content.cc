#include "base/content.h"

#include <algorithm>
#include <utility>

#include "base/parallel.h"

namespace xplainer {

Content::Content(std::shared_ptr<const Source> stored, Compression compression,
                 std::stop_token stop)
    : stored_(std::move(stored)), compression_(compression), stop_(std::move(stop)) {
  ended_ = compression == Compression::kNone;
  if (ended_) {
    size_ = stored_->bytes().size();
  } else {
    stream_.emplace(stored_->bytes(), compression, stored_->name());
  }
}

void Content::AddBlock() {
  CheckStop(stop_);
  Block block;
  {
    const std::scoped_lock lock(blocks_mutex_);
    block = std::move(spare_);
  }
  if (!block) block = std::make_unique_for_overwrite<Block::element_type>();
  const std::size_t used_bytes = stream_->used_bytes();
  const std::size_t size = stream_->Read(*block);
  ended_ = size < kBlockBytes;
  // Whole megabytes at a time, since each release interrupts every thread.
  constexpr int kStrideBits = 22;
  if (ended_ || used_bytes >> kStrideBits != stream_->used_bytes() >> kStrideBits)
    stored_->Release(stored_->bytes().substr(0, stream_->used_bytes()));
  const std::scoped_lock lock(blocks_mutex_);
  blocks_.push_back(std::move(block));
  size_ += size;
}

bool Content::Has(std::size_t offset) {
  if (offset < size_) return true;
  const std::scoped_lock lock(stream_mutex_);
  // The stream cannot go on, and every reader must hear why.
  if (failure_) std::rethrow_exception(failure_);
  try {
    while (!ended_ && offset >= size_) AddBlock();
  } catch (...) {
    failure_ = std::current_exception();
    throw;
  }
  return offset < size_;
}

std::string_view Content::Head(std::size_t size) {
  if (!stream_) return stored_->bytes().substr(0, size);
  if (head_.empty()) head_.resize(Copy(0, size, head_).size());
  return head_;
}

std::string_view Content::Copy(std::size_t from, std::size_t size, std::string& buffer) {
  if (!Has(from + size)) size = size_ - std::min<std::size_t>(from, size_);
  if (size == 0) return std::string_view(buffer).substr(0, 0);
  if (!stream_) return stored_->Copy(stored_->bytes().substr(from, size), buffer);
  if (buffer.size() < size) buffer.resize(size);
  const std::shared_lock lock(blocks_mutex_);
  for (std::size_t done = 0; done < size;) {
    const std::size_t at = (from + done) % kBlockBytes;
    const std::size_t part = std::min(size - done, kBlockBytes - at);
    std::copy_n(blocks_.at((from + done) / kBlockBytes - first_block_)->data() + at, part,
                &buffer[done]);
    done += part;
  }
  return {buffer.data(), size};
}

void Content::Forget(std::size_t before) {
  const std::scoped_lock lock(blocks_mutex_);
  for (; first_block_ < before / kBlockBytes && !blocks_.empty(); ++first_block_) {
    spare_ = std::move(blocks_.front());
    blocks_.pop_front();
  }
}

std::size_t Content::Finish() {
  while (Has(size_)) Forget(size_);
  return size_;
}

}  // namespace xplainer
