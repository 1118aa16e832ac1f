#include "topology/bus_bound.h"

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <functional>
#include <string>
#include <vector>

#include "topology/job_links.h"
#include "topology/readers/load.h"
#include "xplainer/error.h"

namespace xplainer::topology {
namespace {

constexpr double kNvlinkBytesPerSecond = 25e9;

Topology Parsed(const std::string& text) {
  Findings findings;
  return Read(text, "test", {}, findings);
}

Topology Smi(int gpus, const std::function<std::string(int, int)>& cell) {
  std::string header;
  std::string rows;
  for (int row = 0; row < gpus; ++row) {
    header += fmt::format("\tGPU{}", row);
    rows += fmt::format("\nGPU{}", row);
    for (int to = 0; to < gpus; ++to) rows += "\t" + (to == row ? "X" : cell(row, to));
  }
  return Parsed(header + rows);
}

TEST(BusBound, DirectLinksAddUpWithinTheGroup) {
  const Topology four = Smi(4, [](int, int) { return "NV6"; });
  EXPECT_EQ(BoundOfGroup(four, {0, 1, 2, 3}).bytes_per_second, 18 * kNvlinkBytesPerSecond);
  EXPECT_EQ(BoundOfGroup(four, {1, 3}).bytes_per_second, 6 * kNvlinkBytesPerSecond);
}

TEST(BusBound, LinksToASwitchAreShared) {
  const Topology eight = Smi(8, [](int, int) { return "NV18"; });
  EXPECT_EQ(BoundOfGroup(eight, {0, 1, 2, 3, 4, 5, 6, 7}).bytes_per_second,
            18 * kNvlinkBytesPerSecond);
  EXPECT_EQ(BoundOfGroup(eight, {2, 5}).bytes_per_second, 18 * kNvlinkBytesPerSecond);
}

TEST(BusBound, TheNarrowestPlaceCanBeBetweenParts) {
  const auto pairs_joined_by = [](const char* bridge) {
    return Smi(4, [=](int a, int b) {
      return a / 2 == b / 2 ? "NV4" : a * b == 2 ? bridge : "SYS";
    });
  };
  EXPECT_EQ(BoundOfGroup(pairs_joined_by("NV1"), {0, 1, 2, 3}).bytes_per_second,
            kNvlinkBytesPerSecond);
  const BusBound over_pcie = BoundOfGroup(pairs_joined_by("SYS"), {0, 1, 2, 3});
  EXPECT_EQ(over_pcie.bytes_per_second, 10e9);
  EXPECT_EQ(over_pcie.reason, "a SYS path");
}

TEST(BusBound, CoresShareTheLinksOfTheirChip) {
  std::string list;
  for (int id = 0; id < 8; ++id) {
    list += fmt::format("TPU_{}(process=0,({},{},0,{}))\n", id, id / 2 % 2, id / 4, id % 2);
  }
  const Topology slice = Parsed(list);
  EXPECT_EQ(BoundOfGroup(slice, {0, 1, 2, 3, 4, 5, 6, 7}).bytes_per_second, 2 * 45e9);
  EXPECT_EQ(BoundOfGroup(slice, {0, 1}).bytes_per_second, std::nullopt);
  EXPECT_EQ(BoundOfGroup(slice, {0, 6}).bytes_per_second, std::nullopt);
}

TEST(BusBound, PeerAccessAloneIsNoBandwidth) {
  const Topology log = Parsed("DMA: 0 1\n0: Y Y\n1: Y Y\n");
  EXPECT_EQ(BoundOfGroup(log, {0, 1}).bytes_per_second, std::nullopt);
}

TEST(JobLinks, AJobWithSomeOfTheGpusIsMappedByTheFlagOrNotAtAll) {
  const Topology four = Smi(4, [](int a, int b) { return a + b == 5 ? "NV2" : "SYS"; });
  const std::vector<JobDevice> job = {{"h", 0}, {"h", 1}};
  Findings findings;
  EXPECT_EQ(JobLinks(four, job, "2,3", findings).Bound(job, std::ssize(job)).bytes_per_second,
            2 * kNvlinkBytesPerSecond);
  EXPECT_TRUE(findings.list().empty());
  EXPECT_EQ(JobLinks(four, job, "", findings).Bound(job, std::ssize(job)).bytes_per_second,
            std::nullopt);
  EXPECT_TRUE(findings.Has(FindingCode::kUnmappedDevices));
  for (const char* wrong : {"2", "2,2", "2,7"}) {
    EXPECT_THROW(JobLinks(four, job, wrong, findings), UsageError);
  }
}

TEST(JobLinks, OneMachineStandsForEachHostButNotForTheNetwork) {
  const std::vector<JobDevice> job = {{"a", 0}, {"a", 1}, {"b", 0}, {"b", 1}};
  Findings findings;
  const JobLinks links(Smi(2, [](int, int) { return "NV1"; }), job, "", findings);
  EXPECT_EQ(links.Bound(std::span(job).last(2), 2).bytes_per_second, kNvlinkBytesPerSecond);
  EXPECT_EQ(links.Bound(job, std::ssize(job)).bytes_per_second, std::nullopt);
}

}  // namespace
}  // namespace xplainer::topology
