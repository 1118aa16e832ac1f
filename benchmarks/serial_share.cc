// The loops of base/parallel.h on one thread, which time what no number of cores could shorten: the
// longest chain of work that must be done in order. Linked with the command, it prints that and the
// whole time, in seconds, as the last line of standard error.
#include <tbb/global_control.h>

#include <algorithm>
#include <chrono>
#include <cstdio>

#include "base/parallel.h"

namespace xplainer {
namespace {

// Work is cut up as it would be for so many threads.
constexpr std::size_t kThreads = 16;

double Now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

// The time so far that could have run beside other work.
double spared_s = 0;

// Gives the work's serial time, and takes all of its time off the caller's.
template <class Work>
double Aside(const Work& work) {
  const double began_s = Now();
  const double spared_before_s = spared_s;
  work();
  const double serial_s = Now() - began_s - (spared_s - spared_before_s);
  spared_s += serial_s;
  return serial_s;
}

const struct Stopwatch {
  // TBB's own sort then counts as serial.
  tbb::global_control one_thread{tbb::global_control::max_allowed_parallelism, 1};
  double began_s = Now();
  ~Stopwatch() {
    const double whole_s = Now() - began_s;
    std::fprintf(stderr, "%.6f %.6f\n", whole_s - spared_s, whole_s);
  }
} stopwatch;

}  // namespace

void WithThreads(int /*threads*/, const std::function<void()>& work) { work(); }
std::size_t ThreadCount() { return kThreads; }
std::size_t ThreadIndex() { return 0; }
std::size_t FoldSlots() { return kThreads; }

void ParallelFor(std::size_t count, const std::function<void(std::size_t)>& body) {
  double longest_s = 0;
  for (std::size_t i = 0; i < count; ++i) longest_s = std::max(longest_s, Aside([&] { body(i); }));
  spared_s -= longest_s;
}

void ParallelFoldWhile(const std::function<bool(std::size_t)>& there_is, const FoldStage& map,
                       const FoldStage& fold, std::size_t /*slots*/) {
  // When each of the two ordered stages would be done with the items so far.
  double taken_s = 0;
  double folded_s = 0;
  for (std::size_t i = 0;; ++i) {
    bool more = false;
    taken_s += Aside([&] { more = there_is(i); });
    if (!more) break;
    folded_s = std::max(folded_s, taken_s + Aside([&] { map(i, 0); }));
    folded_s += Aside([&] { fold(i, 0); });
  }
  spared_s -= std::max(taken_s, folded_s);
}

}  // namespace xplainer
