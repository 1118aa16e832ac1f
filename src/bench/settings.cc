#include "bench/settings.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <re2/re2.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <unordered_set>

#include "base/strings.h"
#include "bench/direction.h"
#include "xplainer/test_log.pb.h"

namespace xplainer::bench {
namespace {

using WordSet = std::unordered_set<std::string_view>;

WordSet SetOf(std::string_view words) {
  const std::vector<std::string_view> each = Words(words);
  return {each.begin(), each.end()};
}

// The last part of a path such as "config.model". The "size" in an object of results is none.
std::string_view LeafOfSetting(std::string_view name) {
  static const RE2 of_settings("(?i)conf|setting|setup|arg|param|option|model|workload");
  const std::size_t dot = name.rfind('.');
  if (dot != std::string_view::npos && !RE2::PartialMatch(name.substr(0, dot), of_settings))
    return "";
  return name.substr(dot + 1);
}

// Histories hold names that were made by the dimensions, so other settings are a list of their own.
bool IsSettingName(std::string_view name) {
  static const WordSet known = SetOf(
      "modelid modelname modelpath servedmodelname tokenizer tokenizerid dataset datasetname "
      "datasetpath endpointtype engine framework compiler optimizer optlevel buildtype gputype "
      "gpuname gpumodel devicetype kvcachedtype attentionbackend tensorparallelsize "
      "pipelineparallelsize dataparallelsize tpsize ppsize dpsize epsize requestrate arrivalrate "
      "targetqps targetrps burstiness maxconcurrency numprompts numrequests numclients numusers "
      "randominputlen randomoutputlen randomrangeratio sharegptoutputlen prefixlen inputlength "
      "outputlength isl osl maxtokens maxnewtokens maxmodellen maxseqlen maxnumseqs maxbatchsize "
      "maxnumbatchedtokens gpumemoryutilization temperature topp topk numbeams bestof "
      "gradientaccumulationsteps ngpus nthreads nlayers nheads");
  const std::string_view leaf = LeafOfSetting(name);
  return known.contains(Squeezed(leaf)) || IsParameterName(leaf);
}

bool IsOutcomeName(std::string_view name) {
  static const RE2 outcome(
      "_(completed|successful|failed|failures|errors|loss|accuracy|perplexity|score|generated|"
      "misses|retries|mean|avg|median|std|stddev|p[59]\\d)(_|$)|^_total_(in|out)put|"
      "^_max_concurrent_requests$");
  return RE2::PartialMatch(AsWords(name), outcome) || QuantityOf(name, "") != Quantity::kUnknown;
}

KeyKind KindOfName(std::string_view name) {
  // These words in "build_type" and "log_level" do not make an annotation.
  static const RE2 qualified("_(type|mode|level|rate|size|steps)$|^_gpu$");
  // The load that was asked for, or the one that was served.
  static const RE2 load("^_[qr]ps$");
  if (IsParameterName(name)) return KeyKind::kDimension;
  if (IsSettingName(name)) return KeyKind::kSetting;
  const std::string words = AsWords(name);
  if (IsArgumentsName(name) || RE2::FullMatch(words, load)) return KeyKind::kUnclear;
  const bool annotation =
      IsAnnotationName(name.substr(name.rfind('.') + 1)) && !RE2::PartialMatch(words, qualified);
  if (annotation || IsSecretName(name)) return KeyKind::kOther;
  return IsOutcomeName(name) ? KeyKind::kOutcome : KeyKind::kUnclear;
}

KeyKind KindOfCell(std::string_view key, bool is_number) {
  const KeyKind kind = KindOfKey(key);
  if (kind != KeyKind::kOutcome) return kind;
  return is_number ? KeyKind::kOther : KeyKind::kUnclear;
}

std::string_view WithoutPrefix(std::string_view key) {
  for (const std::string_view prefix : {kArgumentPrefix, kColumnPrefix}) {
    if (key.starts_with(prefix)) return key.substr(prefix.size());
  }
  return key;
}

// People choose whole numbers, or ones of few digits.
bool IsRound(double value) {
  return value == std::floor(value) || ParseNumber<double>(fmt::format("{:.3g}", value)) == value;
}

bool MayBeSetting(KeyKind kind, double value) {
  return kind != KeyKind::kOther && (kind != KeyKind::kUnclear || IsRound(value));
}

void Offer(std::string_view key, double value, std::vector<Parameter>& parameters) {
  const KeyKind kind = KindOfCell(key, true);
  if (!MayBeSetting(kind, value)) return;
  parameters.push_back({std::string(WithoutPrefix(key)), fmt::to_string(value), kind, true});
}

void Offer(std::string_view key, std::string_view text, std::vector<Parameter>& parameters) {
  const bool is_number = ParseNumber<double>(text).has_value();
  const KeyKind kind = KindOfCell(key, is_number);
  if (kind == KeyKind::kOther || (kind == KeyKind::kUnclear && text.empty())) return;
  if (kind == KeyKind::kUnclear && IsMomentOrId(text)) return;
  parameters.push_back({std::string(WithoutPrefix(key)), std::string(text), kind, is_number});
}

}  // namespace

std::string Squeezed(std::string_view name) {
  std::string key = Lower(name);
  std::erase_if(key, [](char c) { return c == ' ' || c == '_' || c == '-'; });
  return key;
}

SettingRole RoleOfSetting(std::string_view name) {
  static const RE2 limit("maxconcurrency|(request|arrival)rate|target[qr]ps");
  static const RE2 workload(
      "(served|hf)?model(id|name|path|nameorpath|size|type)?|arch|architecture|dataset(id|name|"
      "path)?|"
      "workload|scenario|[mnk]|(problem|input|message|msg|image|img|matrix|payload|vocab|data)?"
      "size|"
      "(input)?shapes?|dims?|resolution|width|height|depth|hidden(size|dim)?|dmodel|headdim|"
      "(n|num)?(layers|heads)|(n|num|micro|global|train|eval)?batch(size)?|bs|seq|nctx|"
      "(random|sharegpt|sonnet)?(seq|sequence|context|ctx|input|output|prompt|prefix|gen)"
      "(len|length)|[io]sl|max(new)?tokens|n(prompt|gen)|randomrangeratio|burstiness|concurrency|"
      "(n|num)(prompts|requests|clients|users|beams)");
  const std::string key = Squeezed(LeafOfSetting(name));
  if (RE2::FullMatch(key, limit)) return SettingRole::kLoadLimit;
  const bool of_model = Lower(name) == "model.name" || Lower(name) == "model.path";
  return of_model || RE2::FullMatch(key, workload) ? SettingRole::kWorkload : SettingRole::kOther;
}

bool IsParameterName(std::string_view name) {
  static const WordSet known = SetOf(
      "m n k size problemsize inputsize messagesize msgsize blocksize shape shapes dim dims "
      "batch batchsize bs microbatch microbatchsize globalbatchsize seq seqlen seqlength "
      "sequencelength contextlength nctx inputlen outputlen promptlen hidden hiddensize "
      "hiddendim dmodel headdim heads layers width height depth resolution dtype datatype "
      "precision quantization layout causal sparsity backend impl implementation provider "
      "algorithm variant model pkg params parameters threads workers concurrency gpus devices "
      "nodes worldsize tp pp dp");
  const std::string key = Squeezed(name);
  const std::string_view plain = key;
  return known.contains(plain) || (plain.starts_with("num") && known.contains(plain.substr(3)));
}

bool IsAnnotationName(std::string_view name) {
  static const WordSet known = SetOf(
      "run runs rep repeat repetition trial attempt try round pass iter iteration epoch step seed "
      "fold sample index idx i no nr id pid rank gpu core host hostname machine node user author "
      "commit sha hash revision branch build job date datetime stamp timestamp started note notes "
      "comment message log file path cmd args argv arguments env uuid serial");
  const std::string words = AsWords(name);
  return std::ranges::any_of(Split(words, '_'), [](auto word) { return known.contains(word); });
}

bool IsSecretName(std::string_view name) {
  static const RE2 secret(
      "_(token|secret|password|passwd|pwd|credentials?|auth|authorization|cookie|"
      "(api|access|secret|private)_?key)$");
  return RE2::PartialMatch(AsWords(name), secret);
}

bool IsArgumentsName(std::string_view name) {
  static const RE2 arguments("_(args|argv|arguments?|cmd|cmdline|command(_?line)?)$");
  return RE2::PartialMatch(AsWords(name), arguments);
}

bool IsMomentOrId(std::string_view text) {
  constexpr std::size_t kUnixTimeDigits = 10;
  if (text.size() < kUnixTimeDigits && text.find_first_of(":-/.") == std::string_view::npos)
    return false;
  static const RE2 moment(
      R"(1\d{9}(\d{3})?|.*\d:\d\d.*|\d+[-/.]\d+[-/.]\d+.*|.*20\d{6}[-_T]?\d{6}.*)");
  static const RE2 hash(R"((?i)[0-9a-f]{8}(-?[0-9a-f]{4,})+)");
  static const RE2 version(R"(\d\.(0|[1-9]\d?)\.\d(\D.*)?)");
  return (RE2::FullMatch(text, moment) && !RE2::FullMatch(text, version)) ||
         (RE2::FullMatch(text, hash) && !ParseNumber<double>(text));
}

bool IsMeasuredValue(std::string_view name, std::string_view text) {
  // Sampling is never hotter, and a GPU never colder.
  constexpr double kHottestSampling = 5;
  const std::optional<double> number = ParseNumber<double>(text);
  if (!number) return false;
  const std::string key = Lower(name);
  return (key == "concurrency" && *number != std::floor(*number)) ||
         (key == "temperature" && *number > kHottestSampling);
}

KeyKind KindOfKey(std::string_view key) {
  // Every entry of a file has the same few keys.
  constexpr std::size_t kMostRemembered = 4096;
  thread_local std::map<std::string, KeyKind, std::less<>> known;
  if (const auto found = known.find(key); found != known.end()) return found->second;
  if (known.size() == kMostRemembered) known.clear();
  KeyKind kind = KindOfName(WithoutPrefix(key));
  if (key.starts_with(kArgumentPrefix)) {
    const std::string_view name = WithoutPrefix(key);
    kind = kind == KeyKind::kOther && IsAnnotationName(name) ? kind : KeyKind::kSetting;
  } else if (key.starts_with(kColumnPrefix)) {
    kind = std::max(kind, KeyKind::kUnclear);
  } else if (key.starts_with(kUnitKeyPrefix) || key.starts_with(kBudgetPrefix) ||
             key == kRoundsKey || key == kSkippedKey || key == kCommandKey) {
    kind = KeyKind::kOther;
  }
  return known[std::string(key)] = kind;
}

bool AddPossibleSetting(pb::BenchmarkEntry& entry, std::string_view name, std::string_view text) {
  const std::optional<double> number = ParseNumber<double>(text);
  const KeyKind kind = KindOfCell(name, number.has_value());
  if (kind == KeyKind::kOther || text.empty()) return false;
  // An object may hold a seed too.
  if (kind != KeyKind::kUnclear && !text.starts_with('{')) {
    const std::size_t dot = name.find('.');
    dot != std::string_view::npos&& IsArgumentsName(name.substr(0, dot))
        ? AddArgument(entry, name, text)
        : AddText(entry, name, text);
    return true;
  }
  if (number ? !IsRound(*number) : IsMomentOrId(text)) return false;
  AddText(entry, std::string(kColumnPrefix).append(name),
          number ? fmt::to_string(*number) : std::string(text));
  return true;
}

void AddArgument(pb::BenchmarkEntry& entry, std::string_view name, std::string_view text) {
  AddText(entry, std::string(kArgumentPrefix).append(name), text);
}

void RemoveParameter(pb::BenchmarkEntry& entry, const std::string& name) {
  for (const std::string_view prefix : {std::string_view(), kArgumentPrefix, kColumnPrefix})
    entry.mutable_extras()->erase(std::string(prefix).append(name));
  auto& metrics = *entry.mutable_metrics();
  const auto found = std::find_if(metrics.begin(), metrics.end(),
                                  [&](const auto& metric) { return metric.name() == name; });
  if (found != metrics.end()) metrics.erase(found);
}

bool MayBeParameter(const pb::BenchmarkEntry& entry, const pb::MetricEntry& metric) {
  const KeyKind kind = KindOfCell(metric.name(), true);
  // Beside a harness's own timings, a counter of unknown meaning is measured too.
  const bool counter = entry.iters() > 0 && entry.cpu_time() > 0 && kind >= KeyKind::kUnclear;
  return !counter && MayBeSetting(kind, metric.value());
}

std::vector<Parameter> ParametersOf(const pb::BenchmarkEntry& entry) {
  std::vector<Parameter> parameters;
  for (const auto& [key, extra] : entry.extras()) {
    extra.has_double_value() ? Offer(key, extra.double_value(), parameters)
                             : Offer(key, extra.string_value(), parameters);
  }
  for (const pb::MetricEntry& metric : entry.metrics()) {
    if (MayBeParameter(entry, metric)) Offer(metric.name(), metric.value(), parameters);
  }
  return parameters;
}

std::vector<Parameter> ArgumentsOf(const pb::TestResults& header) {
  static const RE2 option(R"((?s)--(\w[\w. -]*)(?:=(.*))?)");
  std::vector<Parameter> parameters;
  const auto& words = header.run_configuration().argument();
  for (int i = 0; i < words.size(); ++i) {
    std::string name;
    std::string value;
    if (!RE2::FullMatch(words[i], option, &name, &value)) continue;
    if (!Contains(words[i], "=")) {
      // A secret may itself start with dashes.
      const bool flag = i + 1 == words.size() || words[i + 1].starts_with("--");
      if (i > 0 && words[i - 1].starts_with("--") && IsSecretName(words[i - 1])) continue;
      value = flag ? "true" : words[++i];
    }
    Offer(name, value, parameters);
  }
  return parameters;
}

std::vector<Parameter> ParametersOf(const pb::TestResults& header) {
  std::vector<Parameter> parameters = ArgumentsOf(header);
  const pb::BuildConfiguration& build = header.build_configuration();
  const auto add = [&](const char* name, std::string value) {
    if (!value.empty())
      parameters.push_back({name, std::move(value), KeyKind::kUnclear, false, true});
  };
  add("target", header.target());
  add("run_mode", header.run_mode());
  add("tf_version", header.tf_version());
  add("build_mode", build.mode());
  add("cc_flags", fmt::to_string(fmt::join(build.cc_flags(), " ")));
  add("opts", fmt::to_string(fmt::join(build.opts(), " ")));
  return parameters;
}

}  // namespace xplainer::bench
