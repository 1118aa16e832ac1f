#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <tuple>
#include <vector>

#include "base/big_array.h"
#include "base/hash_map.h"
#include "producers/shared_parts.h"

namespace xplainer::producers::xla {

// When the host launched each run of a program, by whichever id the runtime links them with.
class Launches : public SharedParts::Part {
 public:
  explicit Launches(activity::Activity& /*activity*/) {}

  // A hash of a context type and an id, as the stats _pt and _p, or _ct and _c, give them.
  using Flow = std::uint64_t;
  static constexpr Flow kNoFlow = 0;
  static Flow FlowOf(std::int64_t type, std::int64_t id) {
    return Hash()(std::tuple(~type, id)) | 1;
  }

  struct Origin {
    std::int64_t at_ps;
    // The launch was itself handed over from another thread.
    Flow handed_by;
  };

  void AddFlow(Flow flow, const Origin& origin) { flows_.push_back({flow, origin}); }
  void AddRun(std::int64_t run_id, const Origin& origin) { AddFlow(FlowOfRun(run_id), origin); }
  // The launch of some program's run, with no id.
  void AddAnonymous(std::int64_t at_ps) { anonymous_ps_.push_back(at_ps); }
  // Call it before asking. Throws InputError past 2^31 links.
  void Index();
  // Gives their memory back, once every run has its launch.
  void ForgetFlows();

  struct Launch {
    std::int64_t called_ps;    // When the program asked for it.
    std::int64_t enqueued_ps;  // When the last thread on its way took it up.
  };
  std::optional<Launch> OfFlow(Flow flow) const;
  std::optional<Launch> OfRun(std::int64_t run_id) const { return OfFlow(FlowOfRun(run_id)); }
  const std::vector<std::int64_t>& anonymous_ps() const { return anonymous_ps_; }

 private:
  // Even, unlike any other flow.
  static Flow FlowOfRun(std::int64_t run_id) {
    return (static_cast<Flow>(run_id) * 0x9e3779b97f4a7c15 + 0x2545f4914f6cdd1d) << 1;
  }

  struct Handover {
    Flow flow;
    Origin origin;
  };

  std::size_t FirstSlotOf(Flow flow) const {
    return static_cast<std::size_t>(__uint128_t{flow} * slots_.size() >> 64);
  }
  std::size_t NextSlot(std::size_t slot) const { return slot + 1 == slots_.size() ? 0 : slot + 1; }
  std::uint32_t TagOf(Flow flow) const { return static_cast<std::uint32_t>(flow) & ~place_mask_; }
  // Null unless the slot's content is a handover of this flow.
  const Handover* Holding(std::uint32_t content, Flow flow) const;
  void Insert(std::uint32_t place);
  // The earliest with this flow, or null.
  const Origin* OriginOf(Flow flow) const;
  Launch Trace(Origin origin) const;

  // Indexed by Index: a table that grew while they are read would hold up the scan.
  BigArray<Handover> flows_;
  // An open hash table that all threads fill at once, at a third of a HashMap's size. A slot holds
  // a place in `flows_` plus 1, and above that some bits of the flow.
  std::vector<std::atomic<std::uint32_t>> slots_;
  std::uint32_t place_mask_ = 0;
  std::vector<std::int64_t> anonymous_ps_;
};

}  // namespace xplainer::producers::xla
