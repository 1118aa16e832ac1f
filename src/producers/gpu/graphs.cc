#include "producers/gpu/graphs.h"

#include <algorithm>
#include <iterator>

#include "base/strings.h"
#include "producers/reading/name_patterns.h"

namespace xplainer::producers::gpu {
namespace {

std::uint64_t StructureOf(const hlo::Module& program, const hlo::Instruction& fusion) {
  const auto add = [](std::uint64_t hash, const hlo::Instruction& part) {
    const std::string shape = part.shape().ToString();
    return Hash()(std::tuple(hash, part.opcode, std::string_view(shape)));
  };
  std::uint64_t hash = add(0, fusion);
  for (const hlo::Computation* body : program.Called(fusion)) {
    // Equal bodies may list their instructions in different orders.
    for (const hlo::Instruction& part : body->instructions) hash += add(1, part);
  }
  return hash;
}

// Its scalars, if any, work out where the slice is.
bool OnlyMovesASlice(const hlo::Module& program, const hlo::Instruction& fusion) {
  const auto moves = [](const hlo::Instruction& part) {
    return MatchesAny(part.opcode, "parameter|bitcast|reshape|copy|*slice") ||
           part.shape().Elements() <= 1;
  };
  const auto slices = [](const hlo::Instruction& part) { return part.opcode.ends_with("slice"); };
  return std::ranges::any_of(program.Called(fusion), [&](const hlo::Computation* body) {
    return std::ranges::any_of(body->instructions, slices) &&
           std::ranges::all_of(body->instructions, moves);
  });
}

bool IsLibraryTarget(std::string_view target) {
  return !MatchesAny(target, "AllocateBuffer|CreateBuffer|Pin|Unpin|Sharding|__xla_internal*");
}

// What a library launches before or after its main kernel.
bool IsHelperKernel(std::string_view kernel) {
  return MatchesAny(Lower(kernel),
                    "*memset*|*splitk*|*split_k*reduc*|*nchwtonhwc*|*nhwctonchw*|*padding*|"
                    "*converttensor*|*tensortransform*|*init_device_workspace*|*postgsu*");
}

}  // namespace

std::string SymbolOf(std::string_view name) {
  if (name.ends_with(".kd")) name.remove_suffix(3);
  std::string symbol(name);
  std::ranges::replace_if(symbol, [](char c) { return c == '.' || c == '-'; }, '_');
  return symbol;
}

GraphSchedule::GraphSchedule(const hlo::Module& program, const std::set<std::string_view>& kernels)
    : program_(program), loops_{{0, 0, 0}} {
  AddSteps(program.EntrySequence(), 0, 0);
  loops_.front().end = static_cast<std::uint32_t>(steps_.size());
  for (std::uint32_t place = 0; place < steps_.size(); ++place) {
    by_name_.emplace(NameAt(place), place);
    const auto [entry, unique] = by_symbol_.try_emplace(SymbolOf(NameAt(place)), place);
    if (!unique) entry.value() = kNowhere;
  }
  for (const std::string_view kernel : kernels) {
    const auto own = by_symbol_.find(SymbolOf(kernel));
    if (own == by_symbol_.end() || own->second == kNowhere) continue;
    steps_[own->second].has_own_kernel = true;
    lent_structures_.insert(steps_[own->second].structure);
  }
  for (std::uint32_t place = 0; place < steps_.size(); ++place) {
    Step& step = steps_[place];
    if (step.library || step.has_own_kernel) continue;
    borrowers_[step.structure].push_back(place);
    step.is_silent = !lent_structures_.contains(step.structure) &&
                     (OnlyMovesASlice(program, *step.instruction) ||
                      step.instruction->shape().ToString() == "pred[]");
  }
}

void GraphSchedule::AddSteps(const std::vector<const hlo::Instruction*>& sequence,
                             std::uint32_t loop, int depth) {
  for (const hlo::Instruction* each : sequence) {
    const std::string_view opcode = each->opcode;
    if (hlo::IsControlFlow(opcode) || opcode == "async-start") {
      AddBodies(*each, loop, depth + 1);
    } else if (opcode == "custom-call") {
      if (IsLibraryTarget(each->custom_call_target()))
        steps_.push_back({each, 0, /*library=*/true, false, false, loop});
    } else if (MatchesAny(opcode, "fusion|sort|select-and-scatter|rng-get-and-update-state")) {
      steps_.push_back({each, StructureOf(program_, *each), /*library=*/false, false, false, loop});
    }
  }
}

void GraphSchedule::AddBodies(const hlo::Instruction& caller, std::uint32_t loop, int depth) {
  constexpr int kDeepestCall = 64;
  if (depth > kDeepestCall) return;
  const bool repeats = caller.opcode == "while";
  if (repeats) {
    loops_.push_back({static_cast<std::uint32_t>(steps_.size()), 0, loop});
    loop = static_cast<std::uint32_t>(loops_.size() - 1);
  }
  for (const hlo::Computation* body : program_.Called(caller)) {
    if (visited_.insert(body).second) AddSteps(program_.Sequence(body->id), loop, depth);
  }
  if (repeats) loops_[loop].end = static_cast<std::uint32_t>(steps_.size());
}

std::uint32_t GraphSchedule::PlaceOf(std::string_view instruction) const {
  const auto found = by_name_.find(instruction);
  return found == by_name_.end() ? kNowhere : found->second;
}

std::vector<std::uint32_t> GraphSchedule::Following(std::uint32_t after) const {
  if (after == kNowhere) return {0};
  std::vector<std::uint32_t> places;
  for (std::uint32_t loop = steps_[after].loop; loops_[loop].end == after + 1;
       loop = loops_[loop].outer) {
    places.push_back(loops_[loop].first);
    if (loop == 0) return places;
  }
  places.push_back(after + 1);
  return places;
}

std::vector<std::uint32_t> GraphSchedule::Successors(std::uint32_t after) const {
  std::vector<std::uint32_t> places;
  std::set<std::uint32_t> passed;
  for (std::vector<std::uint32_t> open = Following(after); !open.empty();) {
    const std::uint32_t place = open.back();
    open.pop_back();
    if (!steps_[place].is_silent) {
      places.push_back(place);
    } else if (passed.insert(place).second) {
      std::ranges::copy(Following(place), std::back_inserter(open));
    }
  }
  std::ranges::reverse(places);
  return places;
}

// The one that skips the fewest steps, going on or around any loop that `after` is in.
std::uint32_t GraphSchedule::Nearest(std::uint32_t after,
                                     const std::vector<std::uint32_t>& places) const {
  if (after == kNowhere) return places.front();
  std::uint32_t best = kNowhere;
  std::uint32_t fewest = UINT32_MAX;
  const auto consider = [&](std::uint32_t from, std::uint32_t end, std::uint32_t skipped) {
    const auto next = std::ranges::lower_bound(places, from);
    if (next == places.end() || *next >= end || skipped + *next - from >= fewest) return;
    fewest = skipped + *next - from;
    best = *next;
  };
  for (std::uint32_t loop = steps_[after].loop;; loop = loops_[loop].outer) {
    consider(loops_[loop].first, loops_[loop].end, loops_[loop].end - after - 1);
    if (loop == 0) break;
  }
  consider(after + 1, UINT32_MAX, 0);
  return best;
}

std::uint32_t GraphSchedule::Next(std::uint32_t after, std::string_view kernel) const {
  if (steps_.empty()) return kNowhere;
  const std::vector<std::uint32_t> successors = Successors(after);
  const auto named = by_symbol_.find(SymbolOf(kernel));
  if (named == by_symbol_.end()) {
    const bool in_call = after != kNowhere && steps_[after].library;
    const auto call = std::ranges::find_if(successors, [&](auto i) { return steps_[i].library; });
    if (in_call && (call == successors.end() || IsHelperKernel(kernel))) return after;
    // A helper that comes first belongs to the call as well, but must not use it up.
    return call == successors.end() || IsHelperKernel(kernel) ? kNowhere : *call;
  }
  const std::uint32_t owner = named->second == kNowhere ? PlaceOf(kernel) : named->second;
  if (owner == kNowhere || steps_[owner].library) return owner;
  std::vector<std::uint32_t> places;
  if (const auto equal = borrowers_.find(steps_[owner].structure); equal != borrowers_.end())
    places = equal->second;
  places.insert(std::ranges::upper_bound(places, owner), owner);
  // Where it could be a loop's first or the one after the loop, most turns are not the last.
  if (const auto next = std::ranges::find_first_of(successors, places); next != successors.end())
    return *next;
  const std::uint32_t nearest = Nearest(after, places);
  if (successors.empty()) return nearest;
  // A fusion that is due, and that no other kernel could be for, must have borrowed this one.
  const Step& due = steps_[successors.back()];
  const bool borrowed = owner < successors.back() && !due.library && !due.has_own_kernel &&
                        !lent_structures_.contains(due.structure) &&
                        successors.back() + 1 != nearest;
  return borrowed ? successors.back() : nearest;
}

}  // namespace xplainer::producers::gpu
