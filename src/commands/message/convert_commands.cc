#include "commands/message/convert_commands.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <string>

#include "base/file.h"
#include "base/findings.h"
#include "base/parallel.h"
#include "base/source.h"
#include "base/strings.h"
#include "bench/results.h"
#include "import/formats.h"
#include "job/folders.h"
#include "message/form.h"
#include "message/read.h"
#include "message/write.h"
#include "profile/diagnosis.h"
#include "profile/space.h"
#include "replay/log_forms.h"
#include "replay/step_profile.h"
#include "replay/tfrecord.h"
#include "table/columns.h"
#include "xplainer/devices.pb.h"
#include "xplainer/error.h"
#include "xplainer/replay_log.pb.h"
#include "xplainer/test_log.pb.h"
#include "xplainer/xplane.pb.h"

namespace xplainer::convert {
namespace {

using google::protobuf::Descriptor;
using message::Form;
using Sink = std::function<void(std::string_view)>;

struct Kind {
  std::string_view name;
  const Descriptor* (*type)();
};

constexpr auto kKinds = std::to_array<Kind>({
    {"xspace", pb::XSpace::descriptor},
    {"interconnect-link", pb::InterconnectLink::descriptor},
    {"local-links", pb::LocalLinks::descriptor},
    {"device-locality", pb::DeviceLocality::descriptor},
    {"device-attributes", pb::DeviceAttributes::descriptor},
    {"list-devices-response", pb::ListDevicesResponse::descriptor},
    {"new-replay-session", pb::NewReplaySession::descriptor},
    {"benchmark-entries", pb::BenchmarkEntries::descriptor},
    {"test-results", pb::TestResults::descriptor},
    {"step-stats", pb::StepStats::descriptor},
    {"run-metadata", pb::RunMetadata::descriptor},
    {"replay-log", pb::ReplayLog::descriptor},
});
constexpr const Kind* kProfile = kKinds.data();
constexpr const Kind* kReplayLog = &kKinds.back();
constexpr std::string_view kAsProfile = "profile";

std::vector<std::string> KindNames() {
  std::vector<std::string> names;
  names.reserve(kKinds.size());
  for (const Kind& kind : kKinds) names.emplace_back(kind.name);
  return names;
}

Form OutputForm(const Request& request) {
  const std::string output = *request.Text("output");
  const std::string extension = std::filesystem::path(output).extension();
  if (request.Text("as") == kAsProfile || (!request.Text("as") && extension == ".tfrecord")) {
    return Form::kBinary;
  }
  const auto form =
      message::FormNamed(request.Text("as").value_or(extension.empty() ? "" : extension.substr(1)));
  if (form) return *form;
  throw UsageError(fmt::format(
      "{}: the name does not say which form to write; end it in .pb, .pbtxt or .json, or give --as",
      output));
}

std::vector<const Kind*> FittingKinds(const Source& source) {
  std::vector<const Descriptor*> types;
  types.reserve(kKinds.size());
  for (const Kind& kind : kKinds) types.push_back(kind.type());
  // A binary log is a TFRecord file, not a message.
  if (message::FormOf(source.bytes()) == Form::kBinary) types.pop_back();
  std::vector<const Kind*> kinds;
  for (const std::size_t fit : message::BestFits(source.bytes(), types)) {
    kinds.push_back(&kKinds[fit]);
  }
  return kinds;
}

// The kind to write if the input is another tool's benchmark results, which then are in `results`.
const Kind* ReadOtherBenchmarks(const Request& request, const Source& source,
                                pb::TestResults& results, Findings& findings) {
  const Kind& kind =
      *std::ranges::find(kKinds, request.Text("kind").value_or("test-results"), &Kind::name);
  if (kind.type != pb::TestResults::descriptor && kind.type != pb::BenchmarkEntries::descriptor) {
    return nullptr;
  }
  const std::vector<const Kind*> fits = FittingKinds(source);
  if (fits == std::vector{kProfile} || fits == std::vector{kReplayLog}) return nullptr;
  Findings own;
  try {
    if (!bench::ReadOtherFormat(source, results, own)) return nullptr;
  } catch (const InputError&) {
    if (fits.empty()) throw;
    return nullptr;  // The message's own parser places the fault better.
  }
  findings.Add(own.list());
  return &kind;
}

// The last remedy for a cut-off profile is an option that convert does not have.
InputError WithoutSalvage(const InputError& error) {
  const std::string_view cause = error.what();
  return InputError{std::string(cause.substr(0, cause.rfind(", or read what is whole")))};
}

// At any size and in bounded memory, and with the likely cause if it fails.
void CheckBinaryProfile(const std::shared_ptr<const Source>& source, const std::stop_token& stop) {
  if (source->bytes().empty()) return;
  try {
    profile::ValidateProfile(source, stop);
  } catch (const InputError& error) {
    // A sound message that no analysis could use, such as one with impossible times, converts too.
    if (message::IsWholeBinary(source->bytes(), *kProfile->type())) return;
    throw WithoutSalvage(error);
  }
}

// The kinds that the input may be; never none.
std::vector<const Kind*> PossibleKinds(const Request& request, const Source& source) {
  if (const auto name = request.Text("kind")) {
    return {&*std::ranges::find(kKinds, *name, &Kind::name)};
  }
  if (source.bytes().size() > message::kMostBytes) return {kProfile};
  if (source.bytes().empty()) {
    throw InputError(
        fmt::format("{}: the file is empty, as when a profile passes its producer's 2 GiB limit; "
                    "if an empty message is meant, name it with --kind",
                    source.name()));
  }
  std::vector<const Kind*> kinds = FittingKinds(source);
  // A binary file that fits nothing is most likely a damaged profile, whose check says how.
  if (kinds.empty() && message::FormOf(source.bytes()) == Form::kBinary) return {kProfile};
  if (kinds.empty()) {
    throw InputError(fmt::format(
        "{}: not a message of a kind that convert knows; if it is meant as a profile, {}",
        source.name(), profile::Diagnose(source.bytes()).value_or("it is damaged")));
  }
  if (kinds.front() == kProfile && Contains(source.name(), ".xplane.")) kinds.resize(1);
  return kinds;
}

const Kind& OnlyKind(const std::vector<const Kind*>& kinds, const Source& source) {
  if (kinds.size() == 1) return *kinds.front();
  std::vector<std::string> names;
  names.reserve(kinds.size());
  for (const Kind* kind : kinds) names.emplace_back(kind->name);
  throw InputError(fmt::format("{}: its content fits the kinds {}; name one with --kind",
                               source.name(), Listed(names, names.size())));
}

void CopyBinary(const Source& source, const Sink& write) {
  constexpr std::size_t kPieceBytes = std::size_t{4} << 20;
  for (std::size_t at = 0; at < source.bytes().size(); at += kPieceBytes) {
    const std::string_view piece = source.bytes().substr(at, kPieceBytes);
    write(piece);
    source.Release(piece);
  }
}

void Transcribe(const Source& source, const Kind& kind, Form form, const Sink& write,
                Findings& findings) {
  google::protobuf::Arena arena;
  google::protobuf::Message* parsed =
      google::protobuf::MessageFactory::generated_factory()->GetPrototype(kind.type())->New(&arena);
  message::Parse(source.bytes(), source.name(), *parsed, findings);
  source.Release(source.bytes());
  message::Write(*parsed, form, source.name(), write, findings);
}

// Writes the output whole or not at all, and gives its size.
std::size_t WriteOutput(const Request& request, const std::function<void(const Sink&)>& produce) {
  std::size_t size_bytes = 0;
  OutputFile out(*request.Text("output"));
  produce([&](std::string_view piece) {
    CheckStop(request.stop());
    out.Write(piece);
    size_bytes += piece.size();
  });
  out.Commit();
  return size_bytes;
}

Report Converted(const Request& request, Cell kind, std::string_view from, std::string_view to,
                 Cell size_bytes, const Findings& findings) {
  Table converted("converted", {column::Text("output"), column::Text("kind"), column::Text("from"),
                                column::Text("to"), column::Bytes("size_bytes")});
  converted.AddRow({*request.Text("output"), kind, from, to, size_bytes});
  return {.tables = {std::move(converted)}, .findings = findings.list()};
}

bool WantsProfile(const Request& request) {
  const auto as = request.Text("as");
  return as ? as == kAsProfile : request.Text("output")->ends_with(".xplane.pb");
}

Report ConvertLog(const Request& request, const std::shared_ptr<const Source>& log, Form from,
                  Findings findings) {
  if (WantsProfile(request)) {
    throw UsageError(fmt::format(
        "{}: a replay log is no profile; `xplainer replay run --profile` makes one from it",
        log->name()));
  }
  const Form to = OutputForm(request);
  const std::size_t size_bytes = WriteOutput(request, [&](const Sink& write) {
    replay::WriteLog(log, to, write, findings, request.stop());
  });
  return Converted(request, kReplayLog->name, message::FormName(from), message::FormName(to),
                   size_bytes, findings);
}

bool IsTrace(const Kind* kind) {
  return kind->type == pb::RunMetadata::descriptor || kind->type == pb::StepStats::descriptor;
}

Report ConvertTrace(const Request& request, const Source& source, const Kind& kind) {
  Findings findings;
  pb::RunMetadata metadata;
  google::protobuf::Message& parsed = kind.type == pb::RunMetadata::descriptor
                                          ? static_cast<google::protobuf::Message&>(metadata)
                                          : *metadata.mutable_step_stats();
  message::Parse(source.bytes(), source.name(), parsed, findings, message::UnknownNames::kSkip);
  const std::string output = *request.Text("output");
  replay::StepProfile profile(output);
  profile.AddStep("", metadata.step_stats(), findings);
  if (profile.steps() == 0) {
    throw InputError(fmt::format(
        "{}: it holds no traced node; run the step with RunOptions(trace_level=FULL_TRACE)",
        source.name()));
  }
  profile.Finish();
  std::error_code not_a_file;
  const std::uintmax_t size_bytes = std::filesystem::file_size(output, not_a_file);
  return Converted(request, kind.name, message::FormName(message::FormOf(source.bytes())),
                   kAsProfile, not_a_file ? Cell() : Cell(size_bytes), findings);
}

std::shared_ptr<const Source> WithTraceImported(const Request& request,
                                                const std::shared_ptr<const Source>& source) {
  if (request.Text("kind").value_or(std::string(kProfile->name)) != kProfile->name) return source;
  try {
    return imports::AsXSpace(source,
                             {profile::Stem(request.inputs().front().path), false, request.stop()});
  } catch (const InputError& error) {
    throw WithoutSalvage(error);
  }
}

const google::protobuf::Message& AsKind(const pb::TestResults& results, const Kind& kind) {
  if (kind.type == pb::TestResults::descriptor) return results;
  return results.entries();
}

void NoteCopy(const Request& request, const Kind& kind) {
  const std::string output = *request.Text("output");
  if (&kind == kProfile && FileToReplace(output))
    profile::NoteOriginal(output, request.inputs().front().path);
}

Report Convert(const Request& request) {
  const Form to = OutputForm(request);
  const auto raw = Source::OpenRaw(request.inputs().front(), request.stop());
  if (request.Text("kind").value_or(std::string(kReplayLog->name)) == kReplayLog->name) {
    if (const auto log = replay::OpenRecords(raw, request.stop())) {
      return ConvertLog(request, log, Form::kBinary, {});
    }
  }
  const auto given = Source::Unpacked(raw, request.stop());
  const auto source = WithTraceImported(request, given);
  const Form from = message::FormOf(source->bytes());
  const bool copying = from == Form::kBinary && to == Form::kBinary;
  if (!copying) message::CheckSize(source->bytes().size(), source->name());
  Findings findings;
  pb::TestResults results;
  const Kind* other =
      from == Form::kBinary ? nullptr : ReadOtherBenchmarks(request, *source, results, findings);
  const std::vector<const Kind*> kinds =
      other != nullptr ? std::vector{other} : PossibleKinds(request, *source);

  if (kinds.front() == kReplayLog) {
    const auto log = replay::EncodeLog(*source, findings);
    return ConvertLog(request, log, from, findings);
  }
  if (!request.Text("as") && request.Text("output")->ends_with(".tfrecord")) {
    throw UsageError(fmt::format(
        "{}: only a replay log is written as TFRecord, and this is {}; end -o in .pb instead",
        source->name(), kinds.front()->name));
  }
  if (WantsProfile(request) && kinds.front() != kProfile) {
    const auto trace = std::ranges::find_if(kinds, IsTrace);
    if (trace != kinds.end()) return ConvertTrace(request, *source, **trace);
    throw UsageError(
        fmt::format("{}: only a profile, RunMetadata or StepStats can be written as a "
                    "profile, and this is {}; give -o another name",
                    source->name(), kinds.front()->name));
  }
  if (from == Form::kBinary && kinds.front() == kProfile) {
    CheckBinaryProfile(source, request.stop());
  } else if (copying) {
    message::CheckBinary(source->bytes(), source->name(), *kinds.front()->type());
  }
  if (source->bytes().empty()) {
    findings.Warn(FindingCode::kEmptyMessage, fmt::format("{}: the file is empty", source->name()));
  }
  const std::size_t size_bytes = WriteOutput(request, [&](const Sink& write) {
    if (copying) {
      CopyBinary(*source, write);
    } else if (other != nullptr) {
      message::Write(AsKind(results, *other), to, source->name(), write, findings);
    } else {
      Transcribe(*source, OnlyKind(kinds, *source), to, write, findings);
    }
  });
  if (copying && source == given) NoteCopy(request, *kinds.front());
  return Converted(request, kinds.size() == 1 ? Cell(kinds.front()->name) : Cell(),
                   source != given ? imports::FormatOf(given->bytes())->name
                   : other != nullptr && from == Form::kText ? "csv"
                                                             : message::FormName(from),
                   message::FormName(to), size_bytes, findings);
}

}  // namespace
}  // namespace xplainer::convert

namespace xplainer {

void AddConvertCommands(std::vector<Command>& commands) {
  commands.push_back({
      .name = "convert",
      .summary = "Convert a record between binary, text proto and JSON",
      .example = "host.xplane.pb -o host.pbtxt",
      .arguments = {.help = "A message in any of the three forms, or - for standard input",
                    .most = 1},
      .options = {{.name = "output",
                   .help =
                       "The file to write, ending in .pb, .pbtxt, .json, .tfrecord or .xplane.pb",
                   .letter = 'o',
                   .required = true},
                  {.name = "kind",
                   .help = "The message, where the content cannot tell",
                   .choices = convert::KindNames()},
                  {.name = "as",
                   .help = "The form to write, where the file's name does not tell",
                   .choices = {"pb", "pbtxt", "json", "profile"}}},
      .run = convert::Convert,
      .tables = {"converted"},
  });
}

}  // namespace xplainer
