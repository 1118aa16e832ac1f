// The loops of parallel.h on plain threads, for builds with ThreadSanitizer. It cannot see how an
// uninstrumented TBB orders tasks, and would report races that are none. Here only what the loops
// promise orders their items, so a race shows however the threads happen to run.

#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "base/parallel.h"

namespace xplainer {
namespace {

// The thread numbers that one WithThreads has to give out.
struct Arena {
  explicit Arena(std::size_t threads) : size(threads) {
    for (std::size_t index = 1; index < size; ++index) free.push_back(index);
  }

  std::size_t size;
  std::mutex mutex;
  std::vector<std::size_t> free;
};

thread_local Arena lone_arena(1);
thread_local Arena* arena = &lone_arena;
thread_local std::size_t thread_index = 0;

// Calls work(k, n) for each k below n, each on a thread of its own. n is at most `most`.
void OnFreeThreads(std::size_t most, const std::function<void(std::size_t, std::size_t)>& work) {
  std::vector<std::size_t> taken;
  {
    const std::scoped_lock lock(arena->mutex);
    for (; !arena->free.empty() && taken.size() + 1 < most; arena->free.pop_back())
      taken.push_back(arena->free.back());
  }
  {
    std::vector<std::jthread> threads;
    for (std::size_t k = 0; k < taken.size(); ++k) {
      threads.emplace_back([&, k, shared = arena] {
        arena = shared;
        thread_index = taken[k];
        work(k + 1, taken.size() + 1);
      });
    }
    work(0, taken.size() + 1);
  }
  const std::scoped_lock lock(arena->mutex);
  arena->free.insert(arena->free.end(), taken.begin(), taken.end());
}

std::exception_ptr FailureOf(const std::function<void()>& work) {
  try {
    work();
    return nullptr;
  } catch (...) {
    return std::current_exception();
  }
}

}  // namespace

void WithThreads(int threads, const std::function<void()>& work) {
  if (threads == 0) {
    work();
    return;
  }
  Arena own(static_cast<std::size_t>(threads));
  Arena* const outer = std::exchange(arena, &own);
  const std::size_t outer_index = std::exchange(thread_index, 0);
  const std::exception_ptr failure = FailureOf(work);
  arena = outer;
  thread_index = outer_index;
  if (failure) std::rethrow_exception(failure);
}

std::size_t ThreadCount() { return arena->size; }

std::size_t ThreadIndex() { return thread_index; }

void ParallelFor(std::size_t count, const std::function<void(std::size_t)>& body) {
  std::vector<std::exception_ptr> failures(count);
  OnFreeThreads(count, [&](std::size_t first, std::size_t stride) {
    for (std::size_t i = first; i < count; i += stride) failures[i] = FailureOf([&] { body(i); });
  });
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

std::size_t FoldSlots() { return ThreadCount(); }

void ParallelFoldWhile(const std::function<bool(std::size_t)>& there_is, const FoldStage& map,
                       const FoldStage& fold, std::size_t slots) {
  std::mutex mutex;
  std::condition_variable turn_came;
  std::size_t turn = 0;
  std::exception_ptr first_failure;
  std::mutex taking;
  std::size_t next = 0;
  bool ended = false;
  std::exception_ptr failure_to_take;
  const auto take = [&](std::size_t& i) {
    const std::scoped_lock lock(taking);
    if (!ended) failure_to_take = FailureOf([&] { ended = !there_is(next); });
    ended = ended || failure_to_take;
    i = next++;
    return !ended;
  };
  OnFreeThreads(slots, [&](std::size_t slot, std::size_t /*threads*/) {
    for (std::size_t i = 0; take(i);) {
      const std::exception_ptr failure = FailureOf([&] { map(i, slot); });
      std::unique_lock lock(mutex);
      turn_came.wait(lock, [&] { return turn == i; });
      if (!first_failure) first_failure = failure ? failure : FailureOf([&] { fold(i, slot); });
      ++turn;
      turn_came.notify_all();
    }
  });
  if (first_failure) std::rethrow_exception(first_failure);
  if (failure_to_take) std::rethrow_exception(failure_to_take);
}

}  // namespace xplainer
