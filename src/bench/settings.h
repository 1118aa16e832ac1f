#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "bench/entry.h"

// What the name and value of a column, metric or extra say of whether it is a setting.
namespace xplainer::bench {

// In rising order of doubt.
enum class KeyKind : std::uint8_t {
  kDimension,  // Names a case wherever it varies, as "batch_size" does.
  kSetting,    // Names one only where nothing else tells them apart, as "tokenizer_id" does.
  kUnclear,    // A setting if the results show it to be one.
  kOutcome,    // Measured if it is a number, as "loss" is. Unclear if it is text, as "loss_fn" is.
  kOther,      // A date, an id or a secret.
};

struct Parameter {
  std::string name;
  std::string value;
  KeyKind kind = KeyKind::kDimension;
  bool is_number = false;
  // A result without it may have been made the same way, and only not say so.
  bool may_be_unstated = false;
};

// What it means if the sides of a comparison differ in a setting.
enum class SettingRole : std::uint8_t {
  kOther,      // It may be the change under test, as "dtype" and "threads" may.
  kWorkload,   // They did other work: it is the model, the data, a size or the load.
  kLoadLimit,  // The same, and having none is a value too.
};
SettingRole RoleOfSetting(std::string_view name);

// In lower case, without its spaces, hyphens and underscores.
std::string Squeezed(std::string_view name);

// Whether it is a kDimension.
bool IsParameterName(std::string_view name);

// Whether a column of this name says when, where or by whom a row was measured, and not what.
bool IsAnnotationName(std::string_view name);
// As "api_key" and "hf_token" are.
bool IsSecretName(std::string_view name);
// As "args" and "command_line" are.
bool IsArgumentsName(std::string_view name);

// Whether it is a date, a time of day, a hash or a UUID.
bool IsMomentOrId(std::string_view text);
// Some names are used both ways, and then a value tells: "concurrency" at 7.93 is a mean.
bool IsMeasuredValue(std::string_view name, std::string_view text);

// Also for an extra whose key has a prefix.
KeyKind KindOfKey(std::string_view key);

// Keeps a cell that is no metric as an extra, if it may be a setting. Returns whether it did.
bool AddPossibleSetting(pb::BenchmarkEntry& entry, std::string_view name, std::string_view text);
// Keeps the value that a command was given for one of its parameters.
void AddArgument(pb::BenchmarkEntry& entry, std::string_view name, std::string_view text);
// Takes the metric or extra out of the entry.
void RemoveParameter(pb::BenchmarkEntry& entry, const std::string& name);

bool MayBeParameter(const pb::BenchmarkEntry& entry, const pb::MetricEntry& metric);
// Those of the entry's metrics and extras that may be settings.
std::vector<Parameter> ParametersOf(const pb::BenchmarkEntry& entry);
// The same among a file's arguments.
std::vector<Parameter> ArgumentsOf(const pb::TestResults& header);
// And in all that a file says of its entries together.
std::vector<Parameter> ParametersOf(const pb::TestResults& header);

}  // namespace xplainer::bench
