#include "bench/json_results.h"

#include <fmt/format.h>
#include <simdjson.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <vector>

#include "base/strings.h"
#include "bench/rows.h"
#include "bench/settings.h"
#include "message/read.h"
#include "xplainer/test_log.pb.h"

namespace xplainer::bench {
namespace {

namespace json = simdjson::ondemand;

using Facts = std::map<std::string, std::string, std::less<>>;

// Tokens are read raw, since harnesses write NaN and Infinity, which JSON lacks.
char Opening(json::value& value) { return *value.raw_json_token().data(); }

// A string's content or another scalar's spelling; empty for null and for what is nested.
std::string_view Scalar(json::value& value) {
  std::string_view token = value.raw_json_token();
  if (token.starts_with('"')) return value.get_string();
  while (!token.empty() && token.back() <= ' ') token.remove_suffix(1);
  return token == "{" || token == "[" || token == "null" ? "" : token;
}

// Calls visit(key, value) for each member of an object; null has none.
template <class Object, class Visit>
void ForEachMember(Object& object, Visit visit) {
  if constexpr (std::is_same_v<Object, json::value>) {
    if (Opening(object) == 'n') return;
  }
  for (json::field field : object.get_object()) {
    const std::string_view key = field.unescaped_key();
    visit(key, field.value());
  }
}

template <class Array, class Visit>
void ForEachElement(Array& array, Visit visit) {
  if constexpr (std::is_same_v<Array, json::value>) {
    if (Opening(array) == 'n') return;
  }
  for (json::value element : array.get_array()) visit(element);
}

// The scalars of a harness's description of its machine, by paths such as "cpu.count".
void CollectFacts(json::value& value, const std::string& path, int depth, Facts& facts) {
  if (Opening(value) == '{' && depth > 0) {
    ForEachMember(value, [&](std::string_view key, json::value& member) {
      CollectFacts(member, fmt::format("{}.{}", path, key), depth - 1, facts);
    });
  } else if (Opening(value) == '[' && depth > 0) {
    std::size_t index = 0;
    ForEachElement(value, [&](json::value& element) {
      CollectFacts(element, fmt::format("{}.{}", path, index++), depth - 1, facts);
    });
  } else if (const std::string_view text = Scalar(value); !text.empty()) {
    facts[path] = text;
  }
}

void DescribeRun(const Facts& facts, pb::TestResults& header) {
  const auto fact = [&](std::initializer_list<std::string_view> paths) {
    for (const std::string_view path : paths) {
      if (const auto found = facts.find(path); found != facts.end()) return found->second;
    }
    return std::string();
  };
  const auto count = [&](std::initializer_list<std::string_view> paths) {
    return ParseNumber<std::int64_t>(fact(paths)).value_or(0);
  };
  header.set_target(fact({"context.executable"}));
  if (const std::string id = fact({"commit_info.id"}); !id.empty() && id != "unversioned") {
    header.mutable_commit_id()->set_hash(id);
  }
  pb::MachineConfiguration& machine = *header.mutable_machine_configuration();
  machine.set_hostname(fact({"context.host_name", "machine_info.node"}));
  if (facts.contains("machine_info.machine")) {
    machine.mutable_platform_info()->set_machine(fact({"machine_info.machine"}));
    machine.mutable_platform_info()->set_system(fact({"machine_info.system"}));
  }
  pb::CPUInfo& cpu = *machine.mutable_cpu_info();
  cpu.set_num_cores(count({"context.num_cpus", "machine_info.cpu.count"}));
  cpu.set_mhz_per_cpu(ParseReal(fact({"context.mhz_per_cpu"})).value_or(0));
  cpu.set_cpu_info(fact({"machine_info.cpu.brand_raw", "machine_info.cpu.brand"}));
  for (std::size_t i = 0; facts.contains(fmt::format("context.caches.{}.size", i)); ++i) {
    const std::string cache = fmt::format("context.caches.{}.", i);
    const std::string name = fmt::format("L{} {}", fact({cache + "level"}), fact({cache + "type"}));
    (*cpu.mutable_cache_size())[name] = count({cache + "size"});
  }
}

// A parameter may be a list or an object, as a shape is.
std::string_view FieldText(std::string_view key, json::value& value) {
  const bool nested = Opening(value) == '[' || Opening(value) == '{';
  if (!nested || !IsParameterName(key)) return Scalar(value);
  const std::string_view text = simdjson::to_json_string(value);
  return Trim(text);
}

// Calls visit(path, text) for the scalars in an object, and in the objects right in that.
template <class Visit>
void ForEachNested(std::string_view key, json::value& object, Visit visit) {
  ForEachMember(object, [&](std::string_view inner, json::value& member) {
    const std::string path = fmt::format("{}.{}", key, inner);
    if (Opening(member) != '{') return visit(path, FieldText(inner, member));
    ForEachMember(member, [&](std::string_view leaf, json::value& value) {
      visit(fmt::format("{}.{}", path, leaf), FieldText(leaf, value));
    });
  });
}

// What --benchmark_context added to Google Benchmark's own.
bool IsUsersContext(std::string_view key) {
  static const std::vector<std::string_view> own = Words(
      "date host_name executable num_cpus mhz_per_cpu cpu_scaling_enabled aslr_enabled "
      "library_version library_build_type json_schema_version");
  return !key.starts_with("caches.") && !key.starts_with("load_avg.") &&
         std::ranges::count(own, key) == 0;
}

bool IsHyperfine(std::string_view text) {
  return Contains(text, R"("command")") && Contains(text, R"("stddev")");
}

// What pytest-benchmark and hyperfine say of one benchmark, in seconds.
struct Timings {
  void Read(std::string_view key, json::value& value) {
    const auto number = [](json::value& scalar) { return ParseReal(Scalar(scalar)).value_or(NAN); };
    if (key == "mean") mean = number(value);
    if (key == "stddev") deviation = number(value);
    if (key == "rounds") rounds = number(value);
    if (key == "data" || key == "times")
      ForEachElement(value, [&](json::value& one) { each.push_back(number(one)); });
  }

  std::vector<double> each;
  double mean = NAN;
  double deviation = NAN;
  double rounds = 1;
  // The extras of each entry.
  pb::BenchmarkEntry common;
};

class JsonReader {
 public:
  JsonReader(const std::string& file, const EntryVisitor& visit, pb::TestResults& header,
             Findings& findings)
      : file_(file),
        visit_(visit),
        header_(header),
        findings_(findings),
        rows_(file, visit, findings) {}

  // `part` is within `text`, which has simdjson's padding after it.
  void ReadDocument(std::string_view part, std::string_view text) {
    json::document document;
    try {
      document =
          parser_.iterate(part.data(), part.size(), part.size() + simdjson::SIMDJSON_PADDING);
      if (part.starts_with('[')) {
        ForEachElement(document, [&](json::value& row) { ReadRow(row); });
      } else {
        ReadObject(document, part);
      }
      if (document.current_location().error() == simdjson::SUCCESS) {
        throw simdjson::simdjson_error(simdjson::TRAILING_CONTENT);
      }
    } catch (const simdjson::simdjson_error& error) {
      const auto line = 1 + std::count(text.begin(), std::max(reached_, part.begin()), '\n');
      throw InputError(fmt::format("{}: the JSON is damaged or cut off at or after line {}: {}",
                                   file_, line, error.what()));
    }
  }

  JsonForm Finish() {
    rows_.Finish();
    if (!unknown_.empty()) {
      findings_.Warn(FindingCode::kUnknownFields,
                     fmt::format("{}: skipped the unknown fields {}", file_,
                                 Listed({unknown_.begin(), unknown_.end()})));
    }
    if (!rows_.harness().empty()) header_.set_name(std::string(rows_.harness()));
    if (facts_.contains("context.date")) header_.set_name(std::string(kGoogleBenchmark));
    if (!facts_.empty()) DescribeRun(facts_, header_);
    AddFileSettings();
    return form_;
  }

 private:
  // What a file says once for all its rows is kept as the run's arguments.
  void AddFileSettings() {
    constexpr std::string_view kContext = "context.";
    if (form_ == JsonForm::kTensorFlow || header_.name() == kPytestBenchmark) return;
    for (const auto& [path, text] : facts_) {
      if (path.starts_with(kContext) && IsUsersContext(path.substr(kContext.size())))
        file_settings_[path.substr(kContext.size())] = text;
    }
    for (const auto& [key, text] : file_settings_) {
      if (text.empty() || KindOfKey(key) > KeyKind::kUnclear || IsMomentOrId(text)) continue;
      header_.mutable_run_configuration()->add_argument(fmt::format("--{}={}", key, text));
    }
  }

  // Gives a member to the current row, and returns its text. `also` gets what the row does.
  template <class Visit>
  std::string_view ReadField(std::string_view key, json::value& value, Visit also) {
    if (Opening(value) == '{' && !IsParameterName(key)) {
      ForEachNested(key, value, [&](const std::string& path, std::string_view text) {
        rows_.NestedField(path, text);
        also(path, text);
      });
      return "";
    }
    const std::string_view text = FieldText(key, value);
    rows_.Field(key, text);
    also(key, text);
    return text;
  }

  void ReadObject(json::document& document, std::string_view part) {
    bool is_row = true;
    std::vector<std::pair<std::string, std::string_view>> members;
    std::string rest;  // A TestResults without its entries, which protobuf reads 10 times slower.
    ForEachMember(document, [&](std::string_view key, json::value& value) {
      const char* begin = value.raw_json_token().data();
      if (key == "context" || key == "machine_info" || key == "commit_info") {
        CollectFacts(value, std::string(key), 3, facts_);
      } else if ((key == "benchmarks" || key == "entry") && *begin == '[') {
        rows_.DropRow();
        if (key == "entry") form_ = JsonForm::kTensorFlow;
        ForEachElement(value, [&](json::value& element) {
          key == "entry" ? ReadEntry(element) : ReadRow(element);
        });
        is_row = false;
      } else if (key == "results" && *begin == '[' && IsHyperfine(part)) {
        ForEachElement(value, [&](json::value& result) { ReadHyperfineResult(result); });
        is_row = false;
      } else if (key == "entries" && *begin == '{') {
        ForEachMember(value, [&](std::string_view inner, json::value& list) {
          if (inner != "entry") return void(unknown_.emplace(inner));
          ForEachElement(list, [&](json::value& entry) { ReadEntry(entry); });
        });
        form_ = JsonForm::kTensorFlow;
        const char* end = document.current_location();
        rest = std::string(part.begin(), begin) + "{}" + std::string(end, part.end());
        is_row = false;
      } else if (form_ != JsonForm::kTensorFlow) {
        ReadField(key, value, [&](std::string_view path, std::string_view text) {
          members.emplace_back(path, text);
        });
        has_figure_ = has_figure_ || IsFigure(key);
      }
    });
    if (!is_row) file_settings_.insert(members.begin(), members.end());
    if (!rest.empty()) {
      message::Parse(rest, file_, header_, findings_, message::UnknownNames::kSkip);
    }
    is_row ? EndRow() : rows_.DropRow();
    has_figure_ |= !is_row;
  }

  static bool IsFigure(std::string_view key) {
    const Heading heading(key);
    // A machine's description states its memory too.
    if (IsMemory(heading.quantity)) return Contains(Lower(key), "peak");
    return heading.directed || heading.role == Heading::Role::kFailure;
  }

  void EndRow() {
    ++rows_read_;
    if (has_figure_ && rows_.EndRow()) return;
    if (!has_figure_ && !has_entries_) {
      throw ForeignFile(fmt::format(
          "{}: this JSON is not benchmark results; give TensorFlow's, Google Benchmark's, "
          "pytest-benchmark's or hyperfine's, or rows with a \"name\" and a \"value\"",
          file_));
    }
    const std::string message =
        fmt::format("{}: row {} has no name; give every row one", file_, rows_read_);
    if (rows_read_ == 1 && !has_entries_) throw ForeignFile(message);
    throw InputError(message);
  }

  void ReadRow(json::value& row) {
    reached_ = row.raw_json_token().data();
    if (Opening(row) != '{') return EndRow();
    std::string_view name;
    std::string_view full_name;
    std::optional<Timings> pytest;
    std::vector<std::pair<std::string, std::string_view>> extra_info;
    ForEachMember(row, [&](std::string_view key, json::value& value) {
      // pytest-benchmark's own say only how it measured.
      if (!full_name.empty() && key == "options") return;
      if (key == "stats" && Opening(value) == '{') {
        pytest.emplace();
        ForEachMember(value, [&](auto inner, json::value& figure) { pytest->Read(inner, figure); });
        return;
      }
      const std::string_view text =
          ReadField(key, value, [&](std::string_view path, std::string_view cell) {
            if (key == "extra_info") extra_info.emplace_back(path.substr(path.find('.') + 1), cell);
          });
      if (key == "name") name = text;
      if (key == "fullname") full_name = text;
      has_figure_ = has_figure_ || IsFigure(key);
    });
    if (!pytest) return EndRow();
    rows_.DropRow();
    has_figure_ = true;
    header_.set_name(std::string(kPytestBenchmark));
    for (const auto& [key, text] : extra_info) AddPossibleSetting(pytest->common, key, text);
    VisitTimings(full_name.empty() ? name : full_name, *pytest, {});
  }

  void ReadHyperfineResult(json::value& result) {
    reached_ = result.raw_json_token().data();
    std::string_view command;
    Timings timings;
    std::vector<std::string_view> exit_codes;
    ForEachMember(result, [&](std::string_view key, json::value& value) {
      if (key == "command") command = Scalar(value);
      if (key == "exit_codes")
        ForEachElement(value, [&](json::value& code) { exit_codes.push_back(Scalar(code)); });
      if (key == "parameters" && Opening(value) == '{') {
        ForEachMember(value, [&](std::string_view name, json::value& given) {
          AddArgument(timings.common, name, Scalar(given));
        });
      }
      timings.Read(key, value);
    });
    AddText(timings.common, kCommandKey, "true");
    ++rows_read_;
    if (command.empty())
      throw InputError(fmt::format("{}: result {} has no command", file_, rows_read_));
    VisitTimings(command, timings, exit_codes);
  }

  void VisitTimings(std::string_view name, const Timings& timings,
                    const std::vector<std::string_view>& exit_codes) {
    has_entries_ = true;
    const bool plain = timings.common.extras().empty();
    for (std::size_t i = 0; i < std::max<std::size_t>(timings.each.size(), 1); ++i) {
      plain ? entry_.Clear() : entry_.CopyFrom(timings.common);
      SetName(entry_, name);
      if (i < exit_codes.size() && ParseReal(exit_codes[i]) != 0.0) {
        AddText(entry_, kFailureKey,
                exit_codes[i].empty() ? "a signal" : fmt::format("exit status {}", exit_codes[i]));
      } else if (timings.each.empty()) {
        AddSummary(entry_, timings.mean, timings.deviation, timings.rounds);
      } else {
        AddMeasure(entry_, kWallTime, timings.each[i]);
      }
      visit_(entry_);
    }
  }

  double Real(json::value& value) {
    const std::string_view text = Scalar(value);
    if (const std::optional<double> number = ParseReal(text)) return *number;
    if (Opening(value) == 'n' && text.empty()) return 0;
    throw simdjson::simdjson_error(simdjson::NUMBER_ERROR);
  }

  void ReadEntry(json::value& object) {
    reached_ = object.raw_json_token().data();
    has_entries_ = true;
    entry_.Clear();
    ForEachMember(object, [&](std::string_view key, json::value& value) {
      if (key == "name") {
        SetName(entry_, Scalar(value));
      } else if (key == "iters") {
        const double iterations = Real(value);
        entry_.set_iters(std::abs(iterations) < 9e18 ? static_cast<std::int64_t>(iterations) : 0);
      } else if (key == "wallTime" || key == kWallTime) {
        entry_.set_wall_time(Real(value));
      } else if (key == "cpuTime" || key == kCpuTime) {
        entry_.set_cpu_time(Real(value));
      } else if (key == kThroughput) {
        entry_.set_throughput(Real(value));
      } else if (key == "extras") {
        ForEachMember(value, [&](std::string_view name, json::value& extra) {
          ReadExtra(extra, (*entry_.mutable_extras())[std::string(name)]);
        });
      } else if (key == "metrics") {
        ForEachElement(value, [&](json::value& one) { ReadMetric(one, *entry_.add_metrics()); });
      } else {
        unknown_.emplace(key);
      }
    });
    visit_(entry_);
  }

  void ReadExtra(json::value& object, pb::EntryValue& extra) {
    ForEachMember(object, [&](std::string_view key, json::value& value) {
      if (key == "doubleValue" || key == "double_value") {
        extra.set_double_value(Real(value));
      } else if (key == "stringValue" || key == "string_value") {
        extra.set_string_value(std::string(Scalar(value)));
      } else {
        unknown_.emplace(key);
      }
    });
  }

  void ReadMetric(json::value& object, pb::MetricEntry& metric) {
    ForEachMember(object, [&](std::string_view key, json::value& value) {
      if (Opening(value) == 'n' && Scalar(value).empty()) return;
      if (key == "name") {
        metric.set_name(std::string(Scalar(value)));
      } else if (key == "value") {
        metric.set_value(Real(value));
      } else if (key == "minValue" || key == "min_value") {
        metric.mutable_min_value()->set_value(Real(value));
      } else if (key == "maxValue" || key == "max_value") {
        metric.mutable_max_value()->set_value(Real(value));
      } else {
        unknown_.emplace(key);
      }
    });
  }

  const std::string& file_;
  const EntryVisitor& visit_;
  pb::TestResults& header_;
  Findings& findings_;
  RowReader rows_;
  json::parser parser_;
  pb::BenchmarkEntry entry_;
  Facts facts_;
  Facts file_settings_;
  std::set<std::string> unknown_;
  JsonForm form_ = JsonForm::kOther;
  const char* reached_ = nullptr;
  std::size_t rows_read_ = 0;
  bool has_entries_ = false;  // Other than rows.
  bool has_figure_ = false;   // Whether anything so far marks the file as benchmark results.
};

// In JSON Lines the first line is a whole object, and the next one opens another.
bool IsJsonLines(std::string_view text) {
  const std::size_t end = text.find_first_of("\r\n");
  return text.starts_with('{') && end != std::string_view::npos &&
         Trim(text.substr(0, end)).ends_with('}') && Trim(text.substr(end)).starts_with('{');
}

}  // namespace

JsonForm ReadJsonResults(std::string text, const std::string& file, const EntryVisitor& visit,
                         pb::TestResults& header, Findings& findings) {
  if (!simdjson::validate_utf8(text.data(), text.size())) {
    throw InputError(
        fmt::format("{}: JSON must be UTF-8, and this is not; save it as UTF-8", file));
  }
  const std::size_t size = text.size();
  text.append(simdjson::SIMDJSON_PADDING, '\0');
  const std::string_view whole(text.data(), size);
  JsonReader reader(file, visit, header, findings);
  std::string_view left = Trim(whole);
  const bool lines = IsJsonLines(left);
  while (!left.empty()) {
    const std::string_view part = lines ? left.substr(0, left.find_first_of("\r\n")) : left;
    reader.ReadDocument(part, whole);
    left = Trim(left.substr(part.size()));
  }
  return reader.Finish();
}

}  // namespace xplainer::bench
