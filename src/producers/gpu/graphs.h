#pragma once

#include <cstddef>
#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/hash_map.h"
#include "hlo/module.h"

namespace xplainer::producers::gpu {

// Tells which instruction a kernel in a command buffer (a CUDA graph) ran for. The tracer names
// only the buffer. A kernel is named after a fusion, but equal fusions share the first one's
// kernel, and a library's kernels are named after none. So the order of launches is followed
// through the program's schedule.
class GraphSchedule {
 public:
  // Before the first step, or not known.
  static constexpr std::uint32_t kNowhere = UINT32_MAX;

  // `kernels` are the names of all that the device ran.
  GraphSchedule(const hlo::Module& program, const std::set<std::string_view>& kernels);

  // Where the instruction stands in the schedule.
  std::uint32_t PlaceOf(std::string_view instruction) const;
  // The place that `kernel` ran for, given that of the kernel before it. It is `after` itself for
  // a further kernel of a library's call.
  std::uint32_t Next(std::uint32_t after, std::string_view kernel) const;
  std::string_view NameAt(std::uint32_t place) const { return steps_[place].instruction->name; }
  bool IsLibraryCall(std::uint32_t place) const { return steps_[place].library; }

 private:
  // An instruction that launches kernels.
  struct Step {
    const hlo::Instruction* instruction;
    std::uint64_t structure;  // Equal for fusions that can share a kernel.
    bool library;
    bool has_own_kernel = false;
    // It runs as no kernel: the driver's own copy moves its slice, or the host counts its loop.
    bool is_silent = false;
    std::uint32_t loop;  // The innermost around it.
  };

  // The steps from `first` up to `end` repeat. The whole program is loop 0.
  struct Loop {
    std::uint32_t first;
    std::uint32_t end;
    std::uint32_t outer;
  };

  void AddSteps(const std::vector<const hlo::Instruction*>& sequence, std::uint32_t loop,
                int depth);
  void AddBodies(const hlo::Instruction& caller, std::uint32_t loop, int depth);
  std::vector<std::uint32_t> Following(std::uint32_t after) const;
  // The places that can have the next kernel after this one's. The one straight on is last.
  std::vector<std::uint32_t> Successors(std::uint32_t after) const;
  std::uint32_t Nearest(std::uint32_t after, const std::vector<std::uint32_t>& places) const;

  const hlo::Module& program_;
  std::vector<Step> steps_;
  std::vector<Loop> loops_;
  std::set<const hlo::Computation*> visited_;
  // kNowhere where two instructions give the same symbol.
  HashMap<std::string, std::uint32_t> by_symbol_;
  HashMap<std::string_view, std::uint32_t> by_name_;
  // In order, the fusions that have no kernel of their own.
  HashMap<std::uint64_t, std::vector<std::uint32_t>> borrowers_;
  std::set<std::uint64_t> lent_structures_;
};

// XLA names a fusion's kernel after it, with underscores for what a symbol cannot hold.
std::string SymbolOf(std::string_view name);

}  // namespace xplainer::producers::gpu
