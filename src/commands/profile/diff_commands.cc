#include "commands/profile/diff_commands.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "commands/gate_options.h"
#include "commands/profile/diff_views.h"
#include "commands/profile/profile_options.h"
#include "commands/topology/topo_inputs.h"
#include "diff/diff.h"
#include "diff/op_times.h"
#include "diff/per_sample.h"
#include "job/folders.h"
#include "topology/compare.h"
#include "xplainer/error.h"

namespace xplainer::diff {
namespace {

using Runs = std::vector<std::vector<Input>>;

void RefuseRepeats(const Runs& side) {
  const auto same = [](const Input& a, const Input& b) {
    std::error_code missing;
    return a.bytes ? a.bytes == b.bytes : std::filesystem::equivalent(a.path, b.path, missing);
  };
  for (std::size_t i = 0; i < side.size(); ++i) {
    for (std::size_t k = 0; k < i; ++k) {
      if (!std::ranges::equal(side[i], side[k], same)) continue;
      throw UsageError(fmt::format(
          "{}: this run is given twice, which would hide the spread between runs; give it once",
          side[i].front().path));
    }
  }
}

Runs EachRunOf(const Runs& given, const Request& request) {
  Runs runs;
  std::vector<Input> lone;
  for (const std::vector<Input>& run : given) {
    run.size() == 1 ? lone.push_back(run.front()) : runs.push_back(run);
  }
  for (Input& run : profile::EachRun(lone, request.Text("run"), request.stop()))
    runs.push_back({std::move(run)});
  return runs;
}

BySide<Runs> SidesOf(const Request& request) {
  BySide<Runs> sides = {request.Runs("base"), request.Runs("candidate")};
  auto next = request.inputs().begin();
  for (Runs& side : sides) {
    if (side.empty() && next != request.inputs().end()) side.push_back({*next++});
    side = EachRunOf(side, request);
    RefuseRepeats(side);
  }
  if (sides[kBase].empty() || sides[kCandidate].empty() || next != request.inputs().end()) {
    throw UsageError(
        "diff takes BASE CANDIDATE, or several runs a side as --base A B C --candidate D E F");
  }
  return sides;
}

std::optional<Table> TopologyDifferences(const Request& request, Findings& findings) {
  const std::optional<std::string> base = request.Text("base-topology");
  const std::optional<std::string> candidate = request.Text("candidate-topology");
  if (!base && !candidate) return std::nullopt;
  if (!base || !candidate) {
    throw UsageError("--base-topology and --candidate-topology go together; give both");
  }
  const topology::Topology before = topo::Open({*base}, {}, request.stop(), findings);
  const topology::Topology after = topo::Open({*candidate}, {}, request.stop(), findings);
  Table table = topology::DifferenceTable("topology", topology::Compare(before, after, findings));
  if (table.rows() > 0) {
    findings.Warn(FindingCode::kUnlikeTopologies,
                  "the sides are wired differently, which may be part of the change");
  }
  return table;
}

Report DiffCommand(const Request& request) {
  const Pattern calls = request.Regex("calls");
  Question question{GroupingOf(request),
                    calls.given(),
                    request.Regex("match"),
                    PolicyOf(request),
                    request.Text("step-marker").has_value(),
                    ParseAllowances(request.List("fail-on"))};
  const BySide<Runs> sides = SidesOf(request);
  Findings findings;
  std::optional<Table> topology = TopologyDifferences(request, findings);
  BySide<std::vector<RunRecord>> runs;
  for (const std::size_t side : {kBase, kCandidate}) {
    for (const std::vector<Input>& files : sides[side]) {
      analysis::Capture capture = OpenCapture(request, files);
      runs[side].push_back(question.calls ? RecordCalls(capture, question.by, calls)
                                          : RecordSteps(capture, question.by));
    }
  }
  if (!question.calls && OnlyOpsCompare(runs)) {
    for (const std::size_t side : {kBase, kCandidate}) {
      for (std::size_t i = 0; i < sides[side].size(); ++i) {
        analysis::Capture capture = OpenCapture(request, sides[side][i]);
        RecordOpTimes(capture, question.by, runs[side][i]);
      }
    }
  }
  question.per_sample = !question.calls && ScaleToOneSample(runs);
  Report report = Diff(runs, question);
  if (topology) report.tables.push_back(std::move(*topology));
  report.findings.insert(report.findings.end(), findings.list().begin(), findings.list().end());
  return report;
}

}  // namespace
}  // namespace xplainer::diff

namespace xplainer {

void AddDiffCommands(std::vector<Command>& commands) {
  commands.push_back({
      .name = "diff",
      .summary = "Whether the step got slower, and why",
      .example = "before/ after/ --fail-above 3%",
      .arguments = {.help = "The base's profile, then the candidate's", .least = 0, .most = 2},
      .options = WithGateOptions(WithProfileOptions({
          {.name = "base",
           .type = OptionType::kList,
           .help = "The base's runs, one profile each",
           .greedy = true,
           .names_input = true},
          {.name = "candidate",
           .type = OptionType::kList,
           .help = "The candidate's runs",
           .greedy = true,
           .names_input = true},
          GroupingOption("scope"),
          {.name = "fail-on",
           .type = OptionType::kList,
           .help = "NAME=5% exits 1 if that total rises by more: peak_memory_bytes, flops, "
                   "collective_bytes, launches or compiles"},
          {.name = "calls",
           .type = OptionType::kPattern,
           .help = "Compare the time per call of the functions that match, instead of steps"},
          {.name = "base-topology",
           .help = "How the base's devices were wired, as for `topo`",
           .names_input = true},
          {.name = "candidate-topology", .help = "How the candidate's were", .names_input = true},
      })),
      .run = diff::DiffCommand,
      .show = diff::ViewDiff,
      .record = Record::kDiff,
      .tables = {"verdict", "causes", "differences", "totals"},
      .optional_tables = {"topology"},
  });
  OfferCluster(commands.back());
}

}  // namespace xplainer
