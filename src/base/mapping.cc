#include "base/mapping.h"

#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <mutex>
#include <utility>

#include "xplainer/error.h"

namespace xplainer {

// The signal handler may look at a slot at any time, so slots are reused and never freed.
struct Mapping::Slot {
  std::atomic<char*> begin = nullptr;
  std::atomic<std::size_t> size = 0;
  std::atomic<bool> cut = false;
  Slot* next = nullptr;
  Slot* next_free = nullptr;
};

namespace {

std::atomic<Mapping::Slot*> all_slots = nullptr;
std::mutex slots_mutex;
Mapping::Slot* unused_slots = nullptr;
std::atomic<std::uint64_t> cuts_met = 0;
struct sigaction earlier_bus_action;
const auto kPageBytes = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));

bool FillWithZeros(const void* address) {
  for (Mapping::Slot* slot = all_slots; slot != nullptr; slot = slot->next) {
    char* begin = slot->begin;
    const std::size_t size = slot->size;
    const std::size_t offset =
        reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(begin);
    if (begin == nullptr || offset >= size || slot->begin != begin) continue;
    slot->cut = true;
    ++cuts_met;
    const std::size_t page = offset - offset % kPageBytes;
    return mmap(begin + page, size - page, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
                0) != MAP_FAILED;
  }
  return false;
}

void OnBusError(int signal, siginfo_t* info, void* /*context*/) {
  const bool from_a_read = info->si_code > 0;
  if (from_a_read && FillWithZeros(info->si_addr)) return;
  // It is not ours. A read faults again by itself.
  sigaction(signal, &earlier_bus_action, nullptr);
  if (!from_a_read) raise(signal);
}

// AddressSanitizer does not watch mappings, and the next file would take the same addresses. So
// they stay out of use, and a view that outlives its file always faults.
void Unmap(char* begin, std::size_t size) {
#ifdef XPLAINER_SANITIZE
  constexpr int kFlags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE;
  if (mmap(begin, size, PROT_NONE, kFlags, -1, 0) != MAP_FAILED) return;
#endif
  munmap(begin, size);
}

Mapping::Slot* TakeSlot() {
  const std::scoped_lock lock(slots_mutex);
  if (unused_slots != nullptr) return std::exchange(unused_slots, unused_slots->next_free);
  if (all_slots == nullptr) {
    struct sigaction action{};
    action.sa_sigaction = OnBusError;
    action.sa_flags = SA_SIGINFO;
    sigaction(SIGBUS, &action, &earlier_bus_action);
  }
  return all_slots = new Mapping::Slot{.next = all_slots};
}

}  // namespace

Mapping::Mapping(const File& file) {
  const std::size_t size = file.Size();
  if (size == 0) return;
  void* address = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.descriptor(), 0);
  if (address == MAP_FAILED) {
    throw InputError(fmt::format("{}: cannot map it into memory: {}; pipe it in with `cat FILE |`",
                                 file.name(), SystemError()));
  }
  bytes_ = {static_cast<const char*>(address), size};
  slot_ = TakeSlot();
  slot_->cut = false;
  slot_->size = size;
  slot_->begin = static_cast<char*>(address);
}

Mapping::~Mapping() {
  if (slot_ == nullptr) return;
  Unmap(slot_->begin.exchange(nullptr), bytes_.size());
  const std::scoped_lock lock(slots_mutex);
  slot_->next_free = std::exchange(unused_slots, slot_);
}

bool Mapping::cut() const { return slot_ != nullptr && slot_->cut; }

void Mapping::Release(std::string_view part) const {
  if (part.empty()) return;
  const std::size_t lead = static_cast<std::size_t>(part.data() - bytes_.data()) % kPageBytes;
  madvise(const_cast<char*>(part.data() - lead), lead + part.size(), MADV_DONTNEED);
}

CutWatch::CutWatch() : cuts_(cuts_met) {}

void CutWatch::Check() const {
  if (cuts_met == cuts_) return;
  throw InputError("an input changed while it was read; try again once it is written");
}

}  // namespace xplainer
