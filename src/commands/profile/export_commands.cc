#include "commands/profile/export_commands.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <utility>

#include "commands/profile/profile_options.h"
#include "export/pgle.h"
#include "export/rewrite.h"
#include "export/stack_formats.h"
#include "export/timeline.h"
#include "table/columns.h"
#include "xplainer/error.h"

namespace xplainer {
namespace exports {
namespace {

Option OutputOption() {
  return {.name = "output",
          .help = "The file to write, gzipped if its name ends in .gz; - for standard output",
          .letter = 'o',
          .required = true};
}

std::string OutputPath(const Request& request) {
  std::string path = *request.Text("output");
  if (path.ends_with(".zst") || path.ends_with(".zstd"))
    throw UsageError(fmt::format("{}: zstd is read, but not written; end the name in .gz", path));
  return path;
}

Stacks ChosenStacks(const Request& request, analysis::Capture& capture) {
  const std::optional<std::string> choice = request.Text("stacks");
  if (choice == "events") return StacksOfEvents(capture);
  Stacks stacks = StacksOfOps(capture);
  if (choice || !stacks.samples().empty()) return stacks;
  capture.findings().Info(FindingCode::kStacksOfEvents,
                          "no op was chosen, so the stacks are those of events");
  return StacksOfEvents(capture);
}

void WarnIfEmpty(std::int64_t count, analysis::Capture& capture) {
  if (count > 0) return;
  capture.findings().Warn(FindingCode::kEmptyOutput,
                          "the file holds no events: the profile has none that pass the filters");
}

// DuckDB writes it.
bool IsParquet(const Request& request) {
  return request.Text("as") == "parquet" && !request.Text("stacks");
}

Report Export(const Request& request) {
  if (IsParquet(request)) throw UsageError("Parquet is written by the command line and by Python");
  const std::string format = *request.Text("as");
  const bool of_stacks = format == "pprof" || format == "folded";
  if (request.Text("stacks") && !of_stacks) {
    throw UsageError("--stacks is for --as pprof and --as folded");
  }
  analysis::Capture capture = OpenCapture(request);
  const std::string path = OutputPath(request);
  Output output(path, format == "pprof" || path.ends_with(".gz"));
  std::int64_t count = 0;
  const char* unit = "events";
  if (of_stacks) {
    count = (format == "pprof" ? WritePprof : WriteFolded)(ChosenStacks(request, capture), output);
    unit = "stacks";
  } else if (format == "pgle") {
    count = WritePgle(capture, path.ends_with(".pbtxt") || path.ends_with(".pbtxt.gz"), output);
    unit = "instructions";
  } else {
    count =
        WriteTimeline(capture, *(format == "perfetto" ? PerfettoFormat() : ChromeFormat()), output);
  }
  WarnIfEmpty(count, capture);
  Table table("exported", {column::Text("output"), column::Text("format"), column::Integer("count"),
                           column::Text("unit"), column::Bytes("size_bytes")});
  capture.job().CheckUnchanged();
  table.AddRow({path, format, count, unit, output.Commit()});
  return capture.Finish(std::move(table));
}

// Read with the files that it was made of, the output would count their events twice.
void WarnIfInRun(const Request& request, const std::string& path, analysis::Capture& capture) {
  namespace fs = std::filesystem;
  if (!FileToReplace(path)) return;
  std::error_code missing;
  const auto folder = [&](const fs::path& file) {
    return fs::absolute(file, missing).parent_path();
  };
  for (const profile::Job::Host& host : capture.job().hosts()) {
    if (host.file.bytes || host.file.path == "-" ||
        !fs::equivalent(folder(host.file.path), folder(path), missing))
      continue;
    if (std::ranges::count(request.inputs(), host.file.path, &Input::path) > 0) return;
    capture.findings().Warn(
        FindingCode::kOutputAmongInputs,
        fmt::format("{} is in the run's folder, where other tools may read it as one "
                    "more host and count its events twice; move it out",
                    path));
    return;
  }
}

Report Rewrite(const Request& request, analysis::Capture capture, const std::optional<Cut>& cut) {
  const std::string path = OutputPath(request);
  Output output(path, path.ends_with(".gz"));
  const Rewritten written = RewriteProfile(capture, cut, output);
  capture.job().CheckUnchanged();
  const std::int64_t size_bytes = output.Commit();
  WarnIfEmpty(written.events, capture);
  WarnIfInRun(request, path, capture);
  if (size_bytes > INT32_MAX) {
    capture.findings().Warn(FindingCode::kTooLargeForProtobuf,
                            "the file passes 2 GiB, which xplainer reads but XProf and JAX do not; "
                            "`xplainer trim` cuts it down");
  }
  Table table("written", {column::Text("output"), column::Integer("hosts"),
                          column::Integer("planes"), column::Integer("events"),
                          column::Integer("events_left_out"), column::Bytes("size_bytes")});
  table.AddRow(
      {path, written.hosts, written.planes, written.events, written.events_left_out, size_bytes});
  return capture.Finish(std::move(table));
}

Report Merge(const Request& request) {
  profile::Job job(request.inputs(), {request.Text("run"), request.Flag("salvage"),
                                      request.List("host"), request.stop()});
  return Rewrite(request, analysis::Capture(std::move(job), {}), std::nullopt);
}

Report TrimProfile(const Request& request) {
  const Cut cut{request.Regex("plane"), request.DurationPs("min-duration").value_or(0),
                request.Text("step").has_value()};
  return Rewrite(request, OpenCapture(request), cut);
}

std::vector<Option> MergeOptions() {
  std::vector<Option> options = WithProfileOptions({OutputOption()});
  std::erase_if(options, [](const Option& option) {
    return option.name != "output" && option.name != "run" && option.name != "host" &&
           option.name != "salvage";
  });
  return options;
}

}  // namespace
}  // namespace exports

void AddExportCommands(std::vector<Command>& commands) {
  commands.push_back(
      {"export", "Write a profile in another tool's format", "logs/ --as perfetto -o trace.pftrace",
       ProfileArguments(),
       WithProfileOptions(
           {{.name = "as",
             .help = "The format",
             .choices = {"perfetto", "chrome", "pprof", "folded", "pgle", "parquet"},
             .required = true},
            exports::OutputOption(),
            {.name = "stacks",
             .help = "For pprof and folded: ops by scope (the default), or all events",
             .choices = {"ops", "events"}}}),
       exports::Export});
  commands.back().needs_python = exports::IsParquet;
  commands.back().tables = {"exported"};
  commands.push_back({"merge", "Join hosts and ranks into one profile on one clock",
                      "logs/ -o all.xplane.pb", ProfileArguments(), exports::MergeOptions(),
                      exports::Merge});
  commands.back().tables = {"written"};
  commands.push_back(
      {"trim", "Cut a profile down by step, time, plane or duration",
       "logs/ --step 3:5 -o small.xplane.pb", ProfileArguments(),
       WithProfileOptions(
           {exports::OutputOption(),
            {"plane", OptionType::kPattern, "Only planes whose name matches"},
            {"min-duration", OptionType::kDuration, "Only events that last at least this long"}}),
       exports::TrimProfile});
  commands.back().tables = {"written"};
}

}  // namespace xplainer
