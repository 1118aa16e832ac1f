#include "base/big_memory.h"

#include <pthread.h>
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstring>
#include <map>
#include <mutex>
#include <new>
#include <optional>
#include <stdexcept>
#include <thread>

#include "base/file.h"
#include "base/parallel.h"
#include "base/system.h"

namespace xplainer {
namespace {

constexpr std::size_t kBudgetBytesForEachThread = std::size_t{48} << 20;

std::atomic<std::size_t> bytes_in_memory = 0;
std::atomic<std::size_t> extra_budget_bytes = 0;
std::atomic<bool> any_spilled = false;

// A profile that has passed it also has large tables on the heap, so they are left more room.
bool FitsBudget(std::size_t more_bytes) {
  const std::size_t budget_bytes =
      kBudgetBytesForEachThread * std::max<std::size_t>(ThreadCount(), 2) + extra_budget_bytes;
  return bytes_in_memory + more_bytes <= (any_spilled ? budget_bytes / 3 : budget_bytes);
}

void* WithHugePages(void* data, std::size_t bytes) {
  PreferHugePagesIfLarge(data, bytes);
  return data;
}

// The blocks that are mapped from files. While there are any, a thread takes the pages that were
// walked out of the resident set, since job schedulers kill by its size.
class SpilledBlocks {
 public:
  // Never destroyed, since the thread may outlive main.
  static SpilledBlocks& All() {
    static SpilledBlocks& all = *new SpilledBlocks();
    return all;
  }

  // Null if the temp folder cannot take it.
  void* Add(std::size_t bytes) try {
    // A smaller one grows by a copy, so that thousands of them hold no descriptors.
    constexpr std::size_t kKeptOpenFromBytes = std::size_t{8} << 20;
    File file = File::Temporary();
    if (!file.Reserve(bytes)) return nullptr;
    const std::scoped_lock lock(mutex_);
    if (!trimming_) std::thread([this] { TrimWhileAny(); }).detach();
    trimming_ = any_spilled = true;
    void* data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file.descriptor(), 0);
    if (data == MAP_FAILED) return nullptr;
    Block& block = blocks_[data] = {bytes};
    if (bytes >= kKeptOpenFromBytes) block.file = std::move(file);
    return data;
  } catch (const std::runtime_error&) {
    return nullptr;
  }

  bool Has(void* data) {
    const std::scoped_lock lock(mutex_);
    return blocks_.contains(data);
  }

  // Null if it must be copied instead.
  void* Grow(void* data, std::size_t new_bytes) {
    const std::scoped_lock lock(mutex_);
    const Block& block = blocks_.at(data);
    if (!block.file || !block.file->Reserve(new_bytes)) return nullptr;
    void* grown = GrowMapping(data, block.bytes, new_bytes);
    if (grown == MAP_FAILED) return nullptr;
    auto entry = blocks_.extract(data);
    entry.key() = grown;
    entry.mapped().bytes = new_bytes;
    blocks_.insert(std::move(entry));
    return grown;
  }

  // Returns whether it was one of them.
  bool Forget(void* data) {
    const std::scoped_lock lock(mutex_);
    return blocks_.erase(data) > 0;
  }

  // Returns whether enough had been walked for it.
  bool Trim() {
    constexpr std::size_t kMostWalkedBytes = std::size_t{16} << 20;
    const std::size_t bytes = ResidentFileBytes();
    const std::scoped_lock lock(mutex_);
    least_bytes_ = std::min(least_bytes_, bytes);
    if (bytes - least_bytes_ < kMostWalkedBytes) return false;
    for (const auto& [data, block] : blocks_) madvise(data, block.bytes, MADV_DONTNEED);
    least_bytes_ = ResidentFileBytes();
    return true;
  }

 private:
  struct Block {
    std::size_t bytes = 0;
    std::optional<File> file;
  };

  SpilledBlocks() {
    pthread_atfork([] { All().mutex_.lock(); }, [] { All().mutex_.unlock(); },
                   [] {
                     All().trimming_ = false;
                     All().mutex_.unlock();
                   });
  }

  void TrimWhileAny() {
    using std::chrono::milliseconds;
    constexpr int kRoundsUntilIdle = 4000;
    PreferPromptWakeUps();
    for (int quiet_rounds = 0;; quiet_rounds = std::min(quiet_rounds + 1, kRoundsUntilIdle)) {
      std::this_thread::sleep_for(milliseconds(quiet_rounds < kRoundsUntilIdle ? 1 : 100));
      if (Trim()) quiet_rounds = 0;
      const std::scoped_lock lock(mutex_);
      trimming_ = any_spilled = !blocks_.empty();
      if (!trimming_) return;
    }
  }

  std::mutex mutex_;
  std::map<void*, Block> blocks_;
  bool trimming_ = false;
  std::size_t least_bytes_ = 0;  // Resident, since the last trim.
};

}  // namespace

void PreferHugePagesIfLarge(void* data, std::size_t bytes) {
  constexpr std::size_t kHugeFromBytes = std::size_t{1} << 22;
  if (bytes >= kHugeFromBytes) PreferHugePages(data, bytes);
}

ExtraBudget::ExtraBudget(std::size_t bytes) : bytes_(bytes) { extra_budget_bytes += bytes; }
ExtraBudget::~ExtraBudget() { extra_budget_bytes -= bytes_; }

void* AllocateBig(std::size_t bytes) {
  void* data = FitsBudget(bytes) ? nullptr : SpilledBlocks::All().Add(bytes);
  if (data == nullptr) {
    data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (data == MAP_FAILED) throw std::bad_alloc();
    bytes_in_memory += bytes;
  }
  return WithHugePages(data, bytes);
}

void* GrowBig(void* data, std::size_t bytes, std::size_t new_bytes) {
  SpilledBlocks& spilled = SpilledBlocks::All();
  void* copy = nullptr;
  if (spilled.Has(data)) {
    if (void* grown = spilled.Grow(data, new_bytes)) return WithHugePages(grown, new_bytes);
    copy = AllocateBig(new_bytes);
  } else if (!FitsBudget(new_bytes - bytes)) {
    copy = spilled.Add(new_bytes);
  }
  if (copy != nullptr) {
    std::memcpy(WithHugePages(copy, new_bytes), data, bytes);
    FreeBig(data, bytes);
    return copy;
  }
  void* grown = GrowMapping(data, bytes, new_bytes);
  if (grown == MAP_FAILED) throw std::bad_alloc();
  bytes_in_memory += new_bytes - bytes;
  return WithHugePages(grown, new_bytes);
}

std::size_t ShrinkBig(void* data, std::size_t bytes, std::size_t new_bytes) {
  if (SpilledBlocks::All().Has(data)) return bytes;
  munmap(static_cast<char*>(data) + new_bytes, bytes - new_bytes);
  bytes_in_memory -= bytes - new_bytes;
  return new_bytes;
}

void TrimSpilledPages() {
  if (any_spilled) SpilledBlocks::All().Trim();
}

void FreeBig(void* data, std::size_t bytes) {
  if (!SpilledBlocks::All().Forget(data)) bytes_in_memory -= bytes;
  munmap(data, bytes);
}

}  // namespace xplainer
