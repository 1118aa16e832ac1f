#include "base/big_array.h"

namespace xplainer {

GrowingBytes::~GrowingBytes() {
  if (capacity_ < kSmallestBigBytes) {
    delete[] static_cast<std::byte*>(data_);
  } else {
    FreeBig(data_, capacity_);
  }
}

void GrowingBytes::ShrinkTo(std::size_t bytes) {
  // A multiple of any page's size.
  const std::size_t capacity = (bytes / kSmallestBigBytes + 1) * kSmallestBigBytes;
  if (capacity < capacity_) capacity_ = ShrinkBig(data_, capacity_, capacity);
}

void GrowingBytes::Grow() {
  constexpr std::size_t kFirstBytes = 1024;
  constexpr std::size_t kHugePageBytes = std::size_t{2} << 20;
  if (capacity_ >= kSmallestBigBytes) {
    // Unused room counts against the budget, so a large one grows by about a quarter.
    const std::size_t capacity =
        capacity_ + std::min(capacity_, (capacity_ / 4 / kHugePageBytes + 1) * kHugePageBytes);
    data_ = GrowBig(data_, capacity_, capacity);
    capacity_ = capacity;
    return;
  }
  const std::size_t capacity = std::max(kFirstBytes, 4 * capacity_);
  void* data = capacity < kSmallestBigBytes ? new std::byte[capacity]() : AllocateBig(capacity);
  std::copy_n(static_cast<std::byte*>(data_), capacity_, static_cast<std::byte*>(data));
  delete[] static_cast<std::byte*>(data_);
  data_ = data;
  capacity_ = capacity;
}

}  // namespace xplainer
