#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <functional>
#include <stop_token>

#include "xplainer/error.h"

namespace xplainer {

// Throws Cancelled if a stop was requested.
inline void CheckStop(const std::stop_token& stop) {
  if (stop.stop_requested()) throw Cancelled();
}

// Runs `work`, giving the loops below `threads` threads; 0 means all that the process may use.
void WithThreads(int threads, const std::function<void()>& work);

// The threads of the enclosing WithThreads, and this one's number among them.
std::size_t ThreadCount();
std::size_t ThreadIndex();

// Calls body(i) for each i below `count`. If some throw, rethrows the error of the lowest i, so
// that a failure reads the same on any number of threads.
void ParallelFor(std::size_t count, const std::function<void(std::size_t)>& body);

// ParallelFor over blocks of up to `size` items: calls body(from, to) for each.
template <class Body>
void ParallelForBlocks(std::size_t count, std::size_t size, Body body) {
  ParallelFor((count + size - 1) / size,
              [&](std::size_t block) { body(block * size, std::min(count, (block + 1) * size)); });
}

// ParallelFor for many items that each take little time.
template <class Body>
void ParallelForEach(std::size_t count, Body body) {
  constexpr std::size_t kGrain = 2048;
  ParallelForBlocks(count, kGrain, [&](std::size_t from, std::size_t to) {
    for (std::size_t i = from; i < to; ++i) body(i);
  });
}

// ParallelFor over different jobs.
template <class... Jobs>
void InParallel(const Jobs&... jobs) {
  const std::array<std::function<void()>, sizeof...(Jobs)> all = {std::cref(jobs)...};
  ParallelFor(all.size(), [&](std::size_t i) { all[i](); });
}

// The most items that ParallelFold has in flight.
std::size_t FoldSlots();

using FoldStage = std::function<void(std::size_t i, std::size_t slot)>;

// For as long as there_is(i), which is asked in order of i, calls map(i, slot) in parallel and then
// fold(i, slot) one at a time in order of i. Between the two no other item has that slot, so
// buffers can be reused. Errors of these two surface in order of i.
void ParallelFoldWhile(const std::function<bool(std::size_t)>& there_is, const FoldStage& map,
                       const FoldStage& fold, std::size_t slots = FoldSlots());

inline void ParallelFold(std::size_t count, const FoldStage& map, const FoldStage& fold,
                         std::size_t slots = FoldSlots()) {
  ParallelFoldWhile([count](std::size_t i) { return i < count; }, map, fold, slots);
}

}  // namespace xplainer
