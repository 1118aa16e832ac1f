#include "trackers/host_states.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <deque>
#include <map>
#include <string>

namespace xplainer::trackers {
namespace {

using testing::ElementsAre;
using testing::Pair;

// A host whose spans are given in microseconds, each thread's in order.
class Host {
 public:
  Host& Add(const SpanType& type, std::int64_t start_us, std::int64_t end_us,
            std::uint32_t thread = 0, Span::Edge edge = Span::Edge::kNone) {
    while (threads_ <= thread) threads_ = tracker_.AddThread(/*pool=*/false) + 1;
    const Span span{
        .range = {start_us * kPsPerUs, end_us * kPsPerUs}, .role = type.role, .edge = edge};
    tracker_.Add(thread, {&types_.emplace_back(type), 1}, {&span, 1});
    return *this;
  }

  // Microseconds by "cause name".
  std::map<std::string, std::int64_t> Finish() {
    tracker_.Finish();
    std::map<std::string, std::int64_t> totals;
    for (const Stretch& stretch : timeline().stretches) {
      const HostState& state = timeline().states[stretch.state];
      const std::string_view name = state.annotation.empty() ? state.function : state.annotation;
      totals[std::string(CauseName(state.cause)).append(name.empty() ? "" : " ").append(name)] +=
          stretch.range.duration_ps() / kPsPerUs;
    }
    return totals;
  }

  const HostTimeline& timeline() const { return activity_.host; }

 private:
  Activity activity_;
  HostStates tracker_{activity_};
  std::deque<SpanType> types_;
  std::uint32_t threads_ = 0;
};

SpanType Stated(Role role, std::string_view name = "") {
  return {.role = role, .stated = true, .name = name, .function = name};
}

SpanType Sync(std::string_view name, Awaited awaited = Awaited::kResult) {
  return {.role = Role::kSync, .awaits = awaited, .name = name, .function = name};
}

TEST(HostStates, ShortCallsDoNotChainIntoDispatch) {
  Host host;
  host.Add(Stated(Role::kOp), 0, 20).Add(Stated(Role::kUserFrame, "poll"), 20, 1020);
  for (int at = 20; at < 1020; at += 80) host.Add(Stated(Role::kUserFrame, "check"), at, at + 30);
  EXPECT_THAT(host.Finish(), ElementsAre(Pair("dispatch", 100), Pair("host poll", 920)));
}

TEST(HostStates, AnOperatorThatCallsNothingForLongComputes) {
  Host host;
  host.Add(Stated(Role::kAnnotation, "log"), 0, 3000).Add(Stated(Role::kOp, "sort"), 0, 3000);
  EXPECT_THAT(host.Finish(), ElementsAre(Pair("host sort in log", 3000)));
}

TEST(HostStates, InsideTheRuntimeOnlyAStatedAnnotationIsTheUsers) {
  Host host;
  host.Add({.role = Role::kCall}, 0, 1000).Add({.name = "Unknown::Thing"}, 100, 400);
  host.Add(Stated(Role::kAnnotation, "hook"), 500, 700);
  EXPECT_THAT(host.Finish(), ElementsAre(Pair("dispatch", 800), Pair("host hook", 200)));
}

TEST(HostStates, ASyncCostsTheSameWhoeverRecordedIt) {
  Host eager;
  eager.Add(Sync("item"), 0, 500).Add(Stated(Role::kOp), 500, 600);
  eager.Add(Stated(Role::kLaunch), 540, 560);
  Host compiled;
  compiled.Add(Sync("item"), 0, 500).Add({.role = Role::kCall}, 500, 600);
  compiled.Add({.role = Role::kDispatch}, 540, 560);
  EXPECT_THAT(eager.Finish(), ElementsAre(Pair("dispatch", 60), Pair("sync item", 540)));
  EXPECT_THAT(compiled.Finish(), ElementsAre(Pair("dispatch", 60), Pair("sync item", 540)));
}

TEST(HostStates, TwoInstantsBoundOneWait) {
  Host host;
  host.Add(Stated(Role::kUserFrame, "main"), 0, 1000);
  host.Add(Sync("wait"), 200, 201, 0, Span::Edge::kStart);
  host.Add(Sync("wait"), 899, 900, 0, Span::Edge::kEnd);
  EXPECT_THAT(host.Finish(), ElementsAre(Pair("host main", 300), Pair("sync wait in main", 700)));
  ASSERT_EQ(host.timeline().waits.size(), 1U);
  EXPECT_EQ(host.timeline().waits[0].range, (TimeRange{200 * kPsPerUs, 900 * kPsPerUs}));
}

TEST(HostStates, AutogradsThreadExplainsTheLoopsCodeButAPinningThreadDoesNot) {
  Host host;
  SpanType gradient = Stated(Role::kOp);
  gradient.backward = true;
  for (int at = 0; at < 200; at += 10) host.Add(Stated(Role::kOp), at, at + 10);
  host.Add(Stated(Role::kUserFrame, "backward"), 200, 1200);
  for (int at = 500; at < 700; at += 10) host.Add(gradient, at, at + 10, 1);
  host.Add(Stated(Role::kOp, "pin_memory"), 800, 1500, 2);
  const auto totals = host.Finish();
  EXPECT_THAT(totals, ElementsAre(Pair("dispatch", 400), Pair("host backward", 800)));
}

TEST(HostStates, LoadingModulesExplainsTheOperatorThatSetItOff) {
  Host host;
  host.Add(Stated(Role::kOp, "linear"), 0, 5000);
  host.Add(Stated(Role::kModuleLoading, "loading"), 100, 5000, 1);
  EXPECT_EQ(host.Finish()["module_loading loading"], 4900);
}

}  // namespace
}  // namespace xplainer::trackers
