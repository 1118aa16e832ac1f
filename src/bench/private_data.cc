#include "bench/private_data.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <re2/re2.h>

#include <algorithm>
#include <string>
#include <vector>

#include "base/strings.h"
#include "bench/direction.h"
#include "bench/sealed.h"
#include "bench/settings.h"
#include "xplainer/test_log.pb.h"

namespace xplainer::bench {
namespace {

void DropUuids(std::string& text) {
  static const re2::RE2 uuid(
      R"((?i)(,\s*)?\b(uuid|serial( ?number)?)\s*[:=]\s*[\w/-]+|\b(GPU|MIG)-[0-9a-f]{8}[0-9a-f-]*)");
  re2::RE2::GlobalReplace(&text, uuid, "");
}

bool NamesPrivateData(const std::string& key) {
  static const re2::RE2 words(
      "_(uuids?|serial(_?(no|num|number|id|identifier)s?)?)$|"
      "^_(env|environ|environment|envvars)(_|$)");
  return re2::RE2::PartialMatch(AsWords(key), words) || IsSecretName(key);
}

// What a program says when it fails often quotes its arguments.
std::string CleanFailure(const std::string& message, bool of_command) {
  static const re2::RE2 ending(R"(^(exit status \d+|signal \d+|a signal))");
  std::string start;
  if (re2::RE2::PartialMatch(message, ending, &start)) return start;
  return of_command || HoldsArguments(message) ? "failed" : message;
}

// Whether only a digest of this extra may be kept.
bool MaySpellSecret(const std::string& key, const std::string& text) {
  return key.starts_with(kArgumentPrefix) || IsArgumentsName(key) || HoldsArguments(text) ||
         (key.starts_with(kColumnPrefix) && !ParseNumber<double>(text));
}

void SealFlags(google::protobuf::RepeatedPtrField<std::string>& flags) {
  if (flags.empty()) return;
  std::string digest = DigestOfText(fmt::to_string(fmt::join(flags, " ")));
  flags.Clear();
  *flags.Add() = std::move(digest);
}

// The arguments that may be settings stay as digests, so that unlike runs stay apart.
void CleanHeader(pb::TestResults& results) {
  const std::vector<Parameter> arguments = ArgumentsOf(results);
  results.clear_run_configuration();
  for (const Parameter& argument : arguments) {
    results.mutable_run_configuration()->add_argument(
        fmt::format("--{}={}", argument.name, DigestOfText(argument.value)));
  }
  if (results.has_build_configuration()) {
    SealFlags(*results.mutable_build_configuration()->mutable_cc_flags());
    SealFlags(*results.mutable_build_configuration()->mutable_opts());
  }
  if (HoldsArguments(results.target())) results.set_target(SealCommand(results.target()));
  if (HoldsArguments(results.name())) results.set_name(SealCommand(results.name()));
}

void CleanMachine(pb::MachineConfiguration& machine) {
  machine.clear_serial_identifier();
  const auto devices = std::move(*machine.mutable_device_info());
  machine.clear_device_info();
  for (const google::protobuf::Any& device : devices) {
    // What a message of another type holds is unknown, so it goes too.
    pb::GPUInfo gpu;
    if (!device.type_url().ends_with(".GPUInfo") || !gpu.ParseFromString(device.value())) continue;
    gpu.clear_uuid();
    google::protobuf::Any& kept = *machine.add_device_info();
    kept.set_type_url(device.type_url());
    kept.set_value(gpu.SerializeAsString());
  }
  for (pb::AvailableDeviceInfo& device : *machine.mutable_available_device_info()) {
    DropUuids(*device.mutable_name());
    DropUuids(*device.mutable_physical_description());
  }
}

void CleanEntry(pb::BenchmarkEntry& entry) {
  const bool of_command = entry.mutable_extras()->erase(std::string(kCommandKey)) > 0;
  if (of_command || HoldsArguments(entry.name())) entry.set_name(SealCommand(entry.name()));
  std::vector<std::string> keys;
  for (auto& [key, extra] : *entry.mutable_extras()) {
    if (!extra.has_string_value() || key.starts_with(kUnitKeyPrefix)) continue;
    std::string& text = *extra.mutable_string_value();
    if (key == kFailureKey) {
      text = CleanFailure(text, of_command);
    } else if (!key.starts_with(kArgumentPrefix) && NamesPrivateData(key)) {
      keys.push_back(key);
    } else if (MaySpellSecret(key, text)) {
      text = DigestOfText(text);
    }
    DropUuids(text);
  }
  for (const std::string& key : keys) entry.mutable_extras()->erase(key);
  // A column of serial numbers reads as a metric.
  auto& metrics = *entry.mutable_metrics();
  for (auto metric = metrics.begin(); metric != metrics.end();) {
    const std::string words = AsWords(metric->name());
    const bool serial = words.ends_with("_serial_number") || words == "_gpu_serial";
    metric = serial ? metrics.erase(metric) : metric + 1;
  }
}

}  // namespace

void DropPrivateData(pb::TestResults& results, Findings& findings) {
  const std::size_t size = results.ByteSizeLong();
  CleanHeader(results);
  if (results.has_machine_configuration()) CleanMachine(*results.mutable_machine_configuration());
  for (int i = 0; i < results.entries().entry_size(); ++i)
    CleanEntry(*results.mutable_entries()->mutable_entry(i));
  if (results.ByteSizeLong() == size) return;
  findings.Info(FindingCode::kEnvironmentDropped,
                "arguments, environment variables, serial numbers and GPU UUIDs may be private, "
                "so the saved results have at most a digest of them");
}

}  // namespace xplainer::bench
