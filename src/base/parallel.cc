#include "base/parallel.h"

#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/info.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/parallel_pipeline.h>
#include <oneapi/tbb/task_arena.h>

#include <algorithm>
#include <exception>
#include <mutex>
#include <numeric>
#include <optional>
#include <vector>

namespace xplainer {

void WithThreads(int threads, const std::function<void()>& work) {
  if (threads == 0) {
    work();
    return;
  }
  std::optional<tbb::global_control> more_than_cpus;
  if (threads > tbb::info::default_concurrency()) {
    more_than_cpus.emplace(tbb::global_control::max_allowed_parallelism, threads);
  }
  tbb::task_arena(threads).execute(work);
}

std::size_t ThreadCount() {
  return static_cast<std::size_t>(tbb::this_task_arena::max_concurrency());
}

std::size_t ThreadIndex() {
  return static_cast<std::size_t>(std::max(0, tbb::this_task_arena::current_thread_index()));
}

void ParallelFor(std::size_t count, const std::function<void(std::size_t)>& body) {
  if (count == 1) {
    body(0);
    return;
  }
  std::mutex mutex;
  std::size_t failed_at = count;
  std::exception_ptr failure;
  tbb::parallel_for(std::size_t{0}, count, [&](std::size_t i) {
    try {
      body(i);
    } catch (...) {
      const std::scoped_lock lock(mutex);
      if (i < failed_at) failure = std::current_exception();
      failed_at = std::min(failed_at, i);
    }
  });
  if (failure) std::rethrow_exception(failure);
}

// Enough for the other threads to go on while a fold waits for fresh memory.
std::size_t FoldSlots() { return std::min<std::size_t>(8 * ThreadCount(), 32); }

void ParallelFoldWhile(const std::function<bool(std::size_t)>& there_is, const FoldStage& map,
                       const FoldStage& fold, std::size_t slots) {
  struct Item {
    std::size_t index;
    std::size_t slot;
  };

  std::vector<std::exception_ptr> failures(slots);
  // The slot freed last is taken first: its buffers are in the cache, and most are never touched.
  std::mutex mutex;
  std::vector<std::size_t> free_slots(slots);
  std::iota(free_slots.rbegin(), free_slots.rend(), 0);
  std::size_t next = 0;
  const auto take = [&](tbb::flow_control& control) {
    if (!there_is(next)) {
      control.stop();
      return Item{};
    }
    const std::scoped_lock lock(mutex);
    const Item item{next++, free_slots.back()};
    free_slots.pop_back();
    return item;
  };
  const auto map_one = [&](Item item) {
    try {
      map(item.index, item.slot);
    } catch (...) {
      failures[item.slot] = std::current_exception();
    }
    return item;
  };
  const auto fold_one = [&](Item item) {
    if (failures[item.slot]) std::rethrow_exception(failures[item.slot]);
    fold(item.index, item.slot);
    const std::scoped_lock lock(mutex);
    free_slots.push_back(item.slot);
  };
  tbb::parallel_pipeline(
      slots, tbb::make_filter<void, Item>(tbb::filter_mode::serial_in_order, take) &
                 tbb::make_filter<Item, Item>(tbb::filter_mode::parallel, map_one) &
                 tbb::make_filter<Item, void>(tbb::filter_mode::serial_in_order, fold_one));
}

}  // namespace xplainer
