#include "bench/show.h"

#include <fmt/format.h>
#include <google/protobuf/text_format.h>

#include <algorithm>
#include <set>
#include <tuple>

#include "base/strings.h"
#include "stats/estimate.h"
#include "table/columns.h"
#include "xplainer/test_log.pb.h"

namespace xplainer::bench {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using Fields = std::vector<std::pair<std::string, std::string>>;

void Flatten(const Message& message, const std::string& prefix, Fields& into);

// `index` is -1 for a field that is not repeated.
void FlattenValue(const Message& message, const FieldDescriptor* field, int index,
                  const std::string& path, Fields& into) {
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  if (field->cpp_type() == FieldDescriptor::CPPTYPE_MESSAGE) {
    const Message& inner = index < 0 ? reflection.GetMessage(message, field)
                                     : reflection.GetRepeatedMessage(message, field, index);
    Flatten(inner, path + ".", into);
    return;
  }
  std::string text;
  if (field->type() == FieldDescriptor::TYPE_STRING) {
    text = index < 0 ? reflection.GetString(message, field)
                     : reflection.GetRepeatedString(message, field, index);
  } else {
    google::protobuf::TextFormat::PrintFieldValueToString(message, field, index, &text);
  }
  into.emplace_back(path, text);
}

void FlattenMap(const Message& message, const FieldDescriptor* field, const std::string& path,
                Fields& into) {
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  Fields pairs;
  for (int i = 0; i < reflection.FieldSize(message, field); ++i) {
    const Message& pair = reflection.GetRepeatedMessage(message, field, i);
    const std::string key = pair.GetReflection()->GetString(pair, field->message_type()->map_key());
    FlattenValue(pair, field->message_type()->map_value(), -1, fmt::format("{}.{}", path, key),
                 pairs);
  }
  std::ranges::sort(pairs);
  into.insert(into.end(), pairs.begin(), pairs.end());
}

void Flatten(const Message& message, const std::string& prefix, Fields& into) {
  if (const auto* any = dynamic_cast<const google::protobuf::Any*>(&message)) {
    pb::GPUInfo gpu;
    if (any->type_url().ends_with(".GPUInfo") && gpu.ParseFromString(any->value())) {
      return Flatten(gpu, prefix, into);
    }
  }
  std::vector<const FieldDescriptor*> fields;
  message.GetReflection()->ListFields(message, &fields);
  for (const FieldDescriptor* field : fields) {
    const std::string path = std::string(prefix).append(field->name());
    if (field->is_map()) {
      FlattenMap(message, field, path, into);
    } else if (!field->is_repeated()) {
      FlattenValue(message, field, -1, path, into);
    } else {
      for (int i = 0; i < message.GetReflection()->FieldSize(message, field); ++i) {
        FlattenValue(message, field, i, fmt::format("{}.{}", path, i), into);
      }
    }
  }
}

// A suite that also keeps what is not a measurement.
class DescribedSuite : public Suite {
 public:
  DescribedSuite(const Selection& selection, bool with_environment)
      : Suite(selection), with_environment_(with_environment) {}

  void AddEntry(const pb::BenchmarkEntry& entry) override {
    Suite::AddEntry(entry);
    if (!selection().names.Matches(entry.name())) return;
    if (entry.iters() != 0) extras_.emplace(entry.name(), "iters", std::to_string(entry.iters()));
    for (const auto& [key, extra] : entry.extras()) {
      if (key.starts_with(kColumnPrefix) || key == kCommandKey) continue;
      if (extra.has_string_value() && !key.starts_with(kUnitKeyPrefix)) {
        extras_.emplace(entry.name(), key, extra.string_value());
      } else if (key == kRoundsKey || key == kDeviationKey) {
        extras_.emplace(entry.name(), key, fmt::to_string(extra.double_value()));
      }
    }
  }

  void EndFile(const std::string& file, const pb::TestResults& header) override {
    Suite::EndFile(file, header);
    Fields fields;
    Flatten(header, "", fields);
    for (const auto& [key, value] : fields) {
      if (!with_environment_ && key.starts_with("run_configuration.env_vars.")) {
        ++hidden_;
      } else {
        context_.AddRow({file, key, value});
      }
    }
  }

  Report Show(Findings& findings) {
    Finish("", findings);
    CheckDirections({this}, findings);
    Table extras("extras", {column::Text("name"), column::Text("key"), column::Text("value")});
    for (const auto& [name, key, value] : extras_) extras.AddRow({name, key, value});
    if (hidden_ > 0) {
      findings.Info(FindingCode::kEnvironmentHidden,
                    fmt::format("--env shows {}, which may hold secrets",
                                Counted(hidden_, "environment variable")));
    }
    if (benchmarks().empty())
      findings.Warn(FindingCode::kNoBenchmarks, "there are no results to show");
    return {{BenchmarksTable(*this), std::move(extras), context_}, findings.list()};
  }

 private:
  bool with_environment_;
  std::size_t hidden_ = 0;
  std::set<std::tuple<std::string, std::string, std::string>> extras_;
  Table context_{"context", {column::Text("file"), column::Text("key"), column::Text("value")}};
};

}  // namespace

Table BenchmarksTable(const Suite& suite) {
  using column::Real;
  using column::Text;
  Table table("benchmarks", {Text("name"), Text("metric"), column::Integer("samples"),
                             Real("median"), Text("unit"), Real("min"), Real("max"), Text("better"),
                             Real("lower_bound"), Real("upper_bound")});
  for (const Benchmark& benchmark : suite.benchmarks()) {
    for (const Series& series : benchmark.series) {
      const std::vector<double>& values = series.values;
      const bool any = !values.empty();
      table.AddRow({benchmark.name, series.metric, values.size(),
                    any ? stats::Median(values) : Cell(), TextOrNull(series.unit),
                    any ? std::ranges::min(values) : Cell(),
                    any ? std::ranges::max(values) : Cell(), BetterName(series.direction),
                    series.lower_bound, series.upper_bound});
    }
  }
  return table;
}

Report ShowResults(const std::vector<Input>& inputs, const Selection& selection,
                   bool with_environment, const std::stop_token& stop) {
  Findings findings;
  DescribedSuite suite(selection, with_environment);
  for (const Input& input : WithRanksJoined(inputs, stop))
    ReadResults(input, suite, findings, stop);
  return suite.Show(findings);
}

}  // namespace xplainer::bench
