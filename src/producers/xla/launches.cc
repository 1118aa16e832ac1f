#include "producers/xla/launches.h"

#include <algorithm>
#include <bit>

#include "base/parallel.h"
#include "xplainer/error.h"

namespace xplainer::producers::xla {

void Launches::Index() {
  std::ranges::sort(anonymous_ps_);
  if (flows_.size() > INT32_MAX)
    throw InputError("a host links more than 2^31 events across threads; trim the profile");
  slots_ = std::vector<std::atomic<std::uint32_t>>(flows_.size() + flows_.size() / 3 + 1);
  place_mask_ = static_cast<std::uint32_t>(std::bit_ceil(flows_.size() + 1) - 1);
  ParallelForEach(flows_.size(), [&](std::size_t place) {
    constexpr std::size_t kAhead = 16;
    if (place + kAhead < flows_.size())
      __builtin_prefetch(&slots_[FirstSlotOf(flows_[place + kAhead].flow)]);
    Insert(static_cast<std::uint32_t>(place));
  });
}

void Launches::ForgetFlows() {
  flows_ = {};
  slots_ = std::vector<std::atomic<std::uint32_t>>(1);
}

const Launches::Handover* Launches::Holding(std::uint32_t content, Flow flow) const {
  if ((content & ~place_mask_) != TagOf(flow)) return nullptr;
  const Handover* handover = &flows_[(content & place_mask_) - 1];
  return handover->flow == flow ? handover : nullptr;
}

void Launches::Insert(std::uint32_t place) {
  const Handover* own = &flows_[place];
  for (std::size_t slot = FirstSlotOf(own->flow);;) {
    std::uint32_t content = slots_[slot].load(std::memory_order_relaxed);
    const Handover* other = content == 0 ? nullptr : Holding(content, own->flow);
    if (content != 0 && other == nullptr) {
      slot = NextSlot(slot);
      continue;
    }
    const bool yields = other != nullptr &&
                        std::pair(other->origin.at_ps, other) < std::pair(own->origin.at_ps, own);
    if (yields || slots_[slot].compare_exchange_weak(content, TagOf(own->flow) | (place + 1),
                                                     std::memory_order_relaxed))
      return;
  }
}

const Launches::Origin* Launches::OriginOf(Flow flow) const {
  for (std::size_t slot = FirstSlotOf(flow);; slot = NextSlot(slot)) {
    const std::uint32_t content = slots_[slot].load(std::memory_order_relaxed);
    if (content == 0) return nullptr;
    if (const Handover* found = Holding(content, flow)) return &found->origin;
  }
}

Launches::Launch Launches::Trace(Origin origin) const {
  const std::int64_t enqueued_ps = origin.at_ps;
  constexpr int kLongestChain = 16;
  for (int i = 0; i < kLongestChain && origin.handed_by != kNoFlow; ++i) {
    const Origin* earlier = OriginOf(origin.handed_by);
    if (earlier == nullptr || earlier->at_ps > origin.at_ps) break;
    origin = *earlier;
  }
  return {origin.at_ps, enqueued_ps};
}

std::optional<Launches::Launch> Launches::OfFlow(Flow flow) const {
  const Origin* origin = OriginOf(flow);
  return origin == nullptr ? std::nullopt : std::optional(Trace(*origin));
}

}  // namespace xplainer::producers::xla
