#include "rpc/rpc_commands.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

#include "base/file.h"
#include "base/strings.h"
#include "base/units.h"
#include "replay/master.h"
#include "replay/run.h"
#include "rpc/address.h"
#include "rpc/capture.h"
#include "rpc/recorder.h"
#include "rpc/rpc_views.h"
#include "rpc/transport.h"
#include "xplainer/error.h"

namespace xplainer::rpc {
namespace {

std::optional<std::chrono::nanoseconds> TimeOption(const Request& request, std::string_view name) {
  const std::optional<std::int64_t> ps = request.DurationPs(name);
  if (!ps) return std::nullopt;
  if (*ps < kPsPerMs) throw UsageError(fmt::format("--{} takes at least 1ms", name));
  return std::chrono::nanoseconds(*ps / kPsPerNs);
}

double ToleranceOption(const Request& request, std::string_view name) {
  const double tolerance = *request.Real(name);
  if (tolerance < 0) throw UsageError(fmt::format("--{} takes 0 or more", name));
  return tolerance;
}

void RefuseStandardOutput(const Request& request) {
  for (const char* name : {"bench", "profile"}) {
    const std::optional<std::string> path = request.Text(name);
    if (path && (path->empty() || *path == "-")) {
      throw UsageError(fmt::format("--{} takes a file of its own, not '{}'", name, *path));
    }
  }
}

Report RecordCommand(const Request& request) {
  const std::string log_path = *request.Text("output");
  if (DescriptorNamed(log_path) == STDOUT_FILENO)
    throw UsageError("-o takes a file, as standard output carries the address");
  return Record(ParseListenAddress(*request.Text("listen"), "--listen"),
                ParseAddress(*request.Text("target"), "--target"), log_path, request.Flag("force"),
                request.stop());
}

Report RunCommand(const Request& request) {
  RefuseStandardOutput(request);
  const replay::Settings settings{
      .target = ParseAddress(*request.Text("target"), "--target").text(),
      .timeout = TimeOption(request, "timeout"),
      .tolerance = {ToleranceOption(request, "rtol"), ToleranceOption(request, "atol")},
      .passes = *request.Integer("repeat"),
      .allow_reset = request.Flag("allow-reset"),
      .allow_cluster_def = request.Flag("allow-cluster-def"),
      .allow_file_writes = request.Flag("allow-file-writes"),
      .bench_path = request.Text("bench"),
      .profile_path = request.Text("profile")};
  if (settings.passes < 1) throw UsageError("--repeat takes 1 or more");
  return replay::RunLog(request.inputs().front(), *LoadTransport().Connect(settings.target),
                        settings, request.stop());
}

// With --pid, the command line answers it as a part of `run`.
Report CaptureCommand(const Request& request) {
  if (request.inputs().empty())
    throw UsageError("capture needs the HOST:PORT of a profiler server, or --pid");
  if (request.Text("steps")) throw UsageError("--steps needs --pid; a server takes a --duration");
  if (!request.Text("output")) throw UsageError("--output is required: The log folder");
  CaptureSettings settings{
      .log_folder = *request.Text("output"),
      .duration = std::chrono::round<std::chrono::milliseconds>(*TimeOption(request, "duration")),
      .timeout = *TimeOption(request, "timeout"),
      .trace_python = request.Flag("python")};
  if (settings.log_folder.empty() || settings.log_folder == "-") {
    throw UsageError("-o takes a folder");
  }
  for (const Input& input : request.inputs()) {
    // TensorFlow's own client takes its hosts with commas between them.
    for (const std::string_view text : Split(input.path, ',')) {
      Address host = ParseAddress(text, "capture");
      if (std::ranges::find(settings.hosts, host) == settings.hosts.end()) {
        settings.hosts.push_back(std::move(host));
      }
    }
  }
  return Capture(settings, request.stop());
}

// Replaces each input grpc://HOST:PORT with that master's device listing.
Request WithLiveListings(const Request& request) {
  std::vector<Input> inputs = request.inputs();
  for (Input& input : inputs) {
    if (!input.path.starts_with(kScheme)) continue;
    const std::string address = ParseAddress(input.path, kScheme).text();
    const auto channel = LoadTransport().Connect(address);
    const replay::Master master(*channel, address, TimeOption(request, "timeout"), request.stop());
    input.bytes = std::make_shared<std::string>(master.ListDevices().SerializeAsString());
  }
  return request.WithInputs(std::move(inputs));
}

void AcceptLiveMasters(Command& command) {
  command.options.push_back(
      {"timeout", OptionType::kDuration, "The wait for an input grpc://HOST:PORT", "10s"});
  command.run = [run = std::move(command.run)](const Request& request) {
    return run(WithLiveListings(request));
  };
}

Option TargetOption() {
  return {.name = "target", .help = "The TensorFlow master, as HOST:PORT", .required = true};
}

Command DescribeRecord() {
  return {
      .name = "replay record",
      .summary = "Record TensorFlow sessions through a proxy, until interrupted",
      .example = "--listen 2223 --target localhost:2222 -o session.tfrecord",
      .arguments = {.least = 0, .most = 0},
      .options = {TargetOption(),
                  {.name = "listen",
                   .help = "The proxy's own PORT or HOST:PORT; port 0 picks a free one",
                   .fallback = "127.0.0.1:0"},
                  {.name = "output", .help = "The log to write", .letter = 'o', .required = true}},
      .run = RecordCommand,
      .show = ShowRecording,
      .finishes_on_stop = true,
      .tables = {"recorded"},
  };
}

Command DescribeRun() {
  using enum OptionType;
  return {
      .name = "replay run",
      .summary = "Replay a log on a TensorFlow master, and compare results and speed",
      .example = "session.tfrecord --target localhost:2222 --rtol 1e-5",
      .arguments = {.name = "LOG", .help = "A replay log that you trust", .most = 1},
      .options =
          {TargetOption(),
           {"rtol", kReal, "The error to allow, as a share of the recorded value", "0"},
           {"atol", kReal, "The absolute error to allow besides", "0"},
           {"repeat", kInteger, "Passes over the log; the first is compared, all are timed", "1"},
           {.name = "bench",
            .help = "Write each pass's step times to this file, for `bench compare`",
            .names_output = true},
           {.name = "profile",
            .help = "Trace the steps, and write them to this file as a profile",
            .names_output = true},
           {"timeout", kDuration,
            "The limit for each call (default: 30s + 10 x its recorded time)"},
           {"allow-reset", kFlag, "Replay Reset, which ends the sessions of every client"},
           {"allow-file-writes", kFlag, "Replay steps that overwrite files, such as checkpoints"},
           {"allow-cluster-def", kFlag, "Let the master contact the hosts that the log names"}},
      .run = RunCommand,
      .show = ShowReplay,
      .finishes_on_stop = true,
      .tables = {"mismatches", "latency", "device_differences", "totals"},
  };
}

Command DescribeCapture() {
  using enum OptionType;
  return {
      .name = "capture",
      .summary = "Profile a running job, by its profiler servers or under `run --on-demand`",
      .example = "host0:9012 host1:9012 --duration 2s -o logs",
      .arguments = {.name = "HOST:PORT",
                    .help = "The profiler server of each process",
                    .least = 0,
                    .first_input = Arguments::kAny},
      .options = {{.name = "output", .help = "The log folder", .letter = 'o'},
                  {"pid", kInteger, "Ask the job of this process, which `run --on-demand` started"},
                  {"steps", kInteger, "With --pid, the steps to capture (default: 10)"},
                  {"duration", kDuration, "How long to record; Ctrl-C ends it early", "2s"},
                  {"timeout", kDuration,
                   "How much longer a host may take to answer, or a job to take a step", "60s"},
                  {"python", kFlag, "Trace Python calls too, which slows the job"}},
      .run = CaptureCommand,
      .finishes_on_stop = true,
      .tables = {"hosts"},
  };
}

}  // namespace
}  // namespace xplainer::rpc

namespace xplainer {

void AddRpcCommands(std::vector<Command>& commands) {
  for (Command& command : commands) {
    if (command.record == xplainer::Record::kTopology) {
      rpc::AcceptLiveMasters(command);
    }
  }
  commands.push_back(rpc::DescribeRecord());
  commands.push_back(rpc::DescribeRun());
  commands.push_back(rpc::DescribeCapture());
}

}  // namespace xplainer
