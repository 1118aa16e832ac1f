#pragma once

#include <cstddef>
#include <memory>
#include <vector>

// Memory for lists that grow with a profile's length, and are walked mostly in order. Past a budget
// for the whole process it is backed by the temp folder, so the system can always take it back.
namespace xplainer {

// Smaller blocks belong on the heap.
inline constexpr std::size_t kSmallestBigBytes = std::size_t{1} << 18;

// New bytes are 0. Both throw std::bad_alloc.
void* AllocateBig(std::size_t bytes);
void* GrowBig(void* data, std::size_t bytes, std::size_t new_bytes);
void FreeBig(void* data, std::size_t bytes);
// Gives its size afterwards. It stays in its place.
std::size_t ShrinkBig(void* data, std::size_t bytes, std::size_t new_bytes);
// For fresh memory of any kind that is about to be filled. Faulting in small pages would take
// longer than that, and so would missing their addresses in a look-up.
void PreferHugePagesIfLarge(void* data, std::size_t bytes);

// For a list that may get millions of entries. Untouched room costs nothing, and growing would.
template <class T>
void ReserveLarge(std::vector<T>& list, std::size_t count) {
  list.reserve(count);
  PreferHugePagesIfLarge(list.data(), list.capacity() * sizeof(T));
}

void TrimSpilledPages();

// While it lasts, so many more bytes stay in memory.
class ExtraBudget {
 public:
  explicit ExtraBudget(std::size_t bytes);
  ExtraBudget(const ExtraBudget&) = delete;
  ExtraBudget& operator=(const ExtraBudget&) = delete;
  ~ExtraBudget();

 private:
  std::size_t bytes_;
};

// For a walk through one block that leaps, or does so little that it would outrun the thread which
// trims spilled pages. One touch maps megabytes of them.
class QuickWalk {
 public:
  explicit QuickWalk(const void* start) : trimmed_at_(static_cast<const char*>(start)) {}

  void Reach(const void* place) {
    constexpr std::ptrdiff_t kStrideBytes = 1 << 20;
    if (static_cast<const char*>(place) - trimmed_at_ < kStrideBytes) [[likely]]
      return;
    trimmed_at_ = static_cast<const char*>(place);
    TrimSpilledPages();
  }

 private:
  const char* trimmed_at_;
};

template <class T>
struct BigAllocator {
  using value_type = T;

  BigAllocator() = default;
  template <class Other>
  explicit BigAllocator(const BigAllocator<Other>& /*other*/) {}
  bool operator==(const BigAllocator&) const = default;

  T* allocate(std::size_t count) {
    return IsBig(count) ? static_cast<T*>(AllocateBig(count * sizeof(T)))
                        : std::allocator<T>().allocate(count);
  }
  void deallocate(T* data, std::size_t count) {
    IsBig(count) ? FreeBig(static_cast<void*>(data), count * sizeof(T))
                 : std::allocator<T>().deallocate(data, count);
  }

 private:
  // The heap reuses its pages, which is quicker for the many lists that live briefly.
  static bool IsBig(std::size_t count) { return count >= 4 * kSmallestBigBytes / sizeof(T); }
};

// For records that BigArray cannot hold, or lists that are copied.
template <class T>
using BigVector = std::vector<T, BigAllocator<T>>;

}  // namespace xplainer
