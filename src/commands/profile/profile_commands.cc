#include "commands/profile/profile_commands.h"

#include <utility>

#include "analysis/communication/collectives.h"
#include "analysis/devices.h"
#include "analysis/events/event_tables.h"
#include "analysis/events/events.h"
#include "analysis/events/info.h"
#include "analysis/idle.h"
#include "analysis/ops.h"
#include "analysis/programs/calls.h"
#include "analysis/programs/compiles.h"
#include "analysis/programs/instructions.h"
#include "analysis/programs/memory.h"
#include "analysis/programs/roofline.h"
#include "analysis/steps.h"
#include "analysis/summary.h"
#include "analysis/whatif/whatif.h"
#include "base/wildcards.h"
#include "commands/profile/profile_options.h"
#include "commands/profile/profile_views.h"
#include "commands/profile/program_views.h"
#include "commands/profile/summary_view.h"
#include "commands/topology/topo_inputs.h"
#include "xplainer/error.h"

namespace xplainer {
namespace {

using analysis::Capture;

template <Report (*kAnalysis)(Capture&)>
Report WithoutOptions(Capture& capture, const Request&) {
  return kAnalysis(capture);
}

Report RunSummary(Capture& capture, const Request& request) {
  const auto positive = [&](const char* option) {
    const std::optional<double> value = request.Real(option);
    if (value <= 0 && value) throw UsageError(fmt::format("--{} must be above 0", option));
    return value;
  };
  return analysis::Summary(
      capture, {positive("model-flops"), positive("items-per-step"), positive("peak-flops")},
      request.rows_shown());
}

Report RunRoofline(Capture& capture, const Request& request) {
  const analysis::GivenPeaks given{request.Real("peak-flops"), request.Real("peak-bandwidth")};
  if (given.flops.value_or(1) <= 0 || given.bytes.value_or(1) <= 0)
    throw UsageError("a peak must be above 0");
  return analysis::Roofline(capture, given);
}

std::vector<Option> WiringOptions() {
  std::vector<Option> options = topo::AssumptionOptions();
  options.insert(options.begin(), {{.name = "topology",
                                    .type = OptionType::kList,
                                    .help = "How the devices are linked, as for `topo`",
                                    .names_input = true},
                                   {"visible-devices", OptionType::kText,
                                    "The job's CUDA_VISIBLE_DEVICES, such as 2,3"}});
  return options;
}

Report RunCollectives(Capture& capture, const Request& request) {
  std::vector<Input> files;
  for (const std::string& path : request.List("topology")) files.push_back({path});
  if (files.empty()) {
    for (const Option& option : WiringOptions()) {
      if (request.Text(option.name)) throw UsageError("--" + option.name + " needs --topology");
    }
    return analysis::Collectives(capture);
  }
  return analysis::Collectives(
      capture,
      analysis::Wiring{
          topo::OpenAll(files, topo::Assumptions(request), request.stop(), capture.findings()),
          topo::Assumptions(request).bandwidths, request.Text("visible-devices").value_or("")});
}

std::vector<ProfileCommand> ProfileCommands() {
  return {
      {"summary",
       "Where the time went, on one screen",
       "logs/",
       {"summary", "devices", "step_time", "budget", "advice", "scopes", "ops", "step_kinds", "job",
        "outline", "headroom", "efficiency", "whole_run", "settings"},
       {{"model-flops", OptionType::kReal,
         "The model's FLOPs in one step, over all devices, for its MFU"},
        {"items-per-step", OptionType::kReal,
         "The samples or tokens in one step, for the throughput"},
        {"peak-flops", OptionType::kReal, "One device's peak, in FLOP/s"}},
       RunSummary,
       ShowSummary},
      {"steps",
       "Each step's period, and the budget of the mean step",
       "logs/ --by op",
       {"steps", "step_time", "budget", "step_kinds", "kind_budgets"},
       {GroupingOption("scope")},
       [](Capture& capture, const Request& request) {
         return analysis::Steps(capture, GroupingOf(request));
       },
       ShowSteps},
      {"ops",
       "Device time by op, kernel, category, scope, source line, module, framework op or pass",
       "logs/ --by scope",
       {"ops", "regions"},
       {GroupingOption("op"),
        {"scope", OptionType::kPattern, "Only the ops whose scope matches"},
        {"module", OptionType::kPattern, "Only the ops whose module matches"},
        {"sort", OptionType::kText, "The order of the rows", "self", analysis::OpOrders()}},
       [](Capture& capture, const Request& request) {
         // The tree of scopes adds up all of them.
         const bool flat = GroupingOf(request) != analysis::Grouping::kScope;
         return analysis::Ops(capture,
                              {GroupingOf(request), request.Regex("scope"), request.Regex("module"),
                               *request.Text("sort"), flat ? request.rows_shown() : std::nullopt});
       },
       ShowOps},
      {"devices",
       "Each device's compute, exposed communication, copies and idle time",
       "logs/",
       {"devices"},
       {},
       WithoutOptions<analysis::Devices>},
      {"idle",
       "Why devices waited, the longest gaps, and the tf.data pipeline",
       "logs/",
       {"idle", "longest_gaps", "input_pipeline"},
       {},
       WithoutOptions<analysis::Idle>,
       ShowIdle},
      {"whatif",
       "What a step would gain from a change, and what sets its period",
       "logs/ --scale mlp=0.5",
       {"levers", "critical_path", "prediction"},
       {{"scale", OptionType::kList,
         "NAME=FACTOR multiplies the time of a scope, op, kernel, annotation, idle cause or kind"},
        {"no-stragglers", OptionType::kFlag, "Give every rank the median rank's times"},
        {"overlap", OptionType::kFlag, "Hide communication behind compute, as a bound"}},
       [](Capture& capture, const Request& request) {
         return analysis::WhatIf(capture, {request.List("scale"), request.Flag("no-stragglers"),
                                           request.Flag("overlap")});
       },
       ShowWhatIf},
      {"compiles",
       "Each compile, and what differed from the time before",
       "logs/",
       {"compiles"},
       {},
       WithoutOptions<analysis::Compiles>,
       ShowCompiles},
      {"calls",
       "Device time per call of each compiled program, or of a scope",
       "logs/ --match 'prefill|decode'",
       {"calls", "regions"},
       {},
       WithoutOptions<analysis::Calls>},
      {"collectives",
       "Each collective's payload, bandwidth and waits, and who arrives last",
       "rank0.xplane.pb rank1.xplane.pb",
       {"collectives", "stragglers", "clock_skew", "copies", "axes"},
       WiringOptions(),
       RunCollectives},
      {"memory",
       "What fills the memory and when, and which arguments could be donated",
       "logs/",
       {"allocators", "live", "modules", "buffers", "peak", "donatable", "timeline",
        "program_order"},
       {},
       WithoutOptions<analysis::Memory>,
       ShowMemory},
      {"roofline",
       "Each op's FLOPs, bytes and distance from its limit, and each step's MFU",
       "logs/ --peak-flops 9.89e14",
       {"roofline", "totals", "peaks", "steps"},
       {{"peak-flops", OptionType::kReal, "One device's peak, in FLOP/s"},
        {"peak-bandwidth", OptionType::kReal, "One device's memory bandwidth, in bytes/s"}},
       RunRoofline},
      {"hlo",
       "The compiled modules, or one instruction with its operands, users and body",
       "logs/ --instruction fusion.12",
       {"modules", "instructions"},
       {{"module", OptionType::kText, "Only the module of this name or program id"},
        {"instruction", OptionType::kText, "Show the instruction of this name"},
        {"text", OptionType::kFlag, "Print it, or else whole modules, as XLA does"}},
       [](Capture& capture, const Request& request) {
         return analysis::Hlo(
             capture, {request.Text("module"), request.Text("instruction"), request.Flag("text")});
       },
       ShowHlo,
       {"operands", "users", "body", "copy", "text"}},
      {"events",
       "Totals of all raw events by name, or each event with its stats",
       "host.xplane.pb --list --match load_batch",
       {"events"},
       {{.name = "list",
         .type = OptionType::kFlag,
         .help = "One row for each event, streamed",
         .in_viewer = false}},
       [](Capture& capture, const Request& request) {
         return request.Flag("list") ? analysis::ListEvents(capture) : analysis::Events(capture);
       }},
      {"info",
       "The planes, lines and hosts in a profile",
       "host.xplane.pb",
       {"planes", "lines", "hosts"},
       {},
       WithoutOptions<analysis::Info>},
      {"check",
       "Whether a capture can be trusted; exits 1 if data is missing",
       "logs/",
       {"hosts"},
       {},
       WithoutOptions<analysis::Check>,
       ShowCheck},
  };
}

}  // namespace

void AddProfileCommands(std::vector<Command>& commands) {
  for (ProfileCommand& command : ProfileCommands()) {
    commands.push_back({.name = command.name,
                        .summary = command.summary,
                        .example = command.example,
                        .arguments = ProfileArguments(),
                        .options = WithProfileOptions(std::move(command.options)),
                        .run =
                            [run = command.run](const Request& request) {
                              Capture capture = OpenCapture(request);
                              return run(capture, request);
                            },
                        .show = command.show,
                        .record = Record::kProfile,
                        .tables = std::move(command.tables),
                        .optional_tables = std::move(command.optional_tables)});
    if (MatchesAny(commands.back().name, "summary|steps|collectives|whatif"))
      OfferCluster(commands.back());
  }
}

}  // namespace xplainer
