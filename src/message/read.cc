#include "message/read.h"

#include <fmt/format.h>
#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/message.h>
#include <google/protobuf/util/json_util.h>

#include <algorithm>
#include <memory>
#include <optional>
#include <string>

#include "base/strings.h"
#include "base/unicode.h"
#include "message/form.h"
#include "message/protobuf_versions.h"
#include "message/survey.h"
#include "message/type_urls.h"
#include "xplainer/error.h"

namespace xplainer::message {
namespace {

namespace protobuf = google::protobuf;

constexpr int kDeepestText = 100;
constexpr std::size_t kFieldsToTellBy = 20'000;
constexpr std::size_t kTextBytesToTellBy = std::size_t{1} << 20;

// The parser's words on one line, without our package's name or its marker under an excerpt.
std::string OneLine(std::string_view complaint) {
  constexpr std::size_t kWidest = 240;
  constexpr std::string_view kPackage = "xplainer.pb.";
  std::string line;
  for (const std::string_view word : Words(complaint)) {
    if (word != "^" && word != ":") line.append(line.empty() ? "" : " ").append(word);
  }
  line = Shorten(Printable(line), kWidest);
  for (std::size_t at = 0; (at = line.find(kPackage, at)) != std::string::npos;) {
    line.erase(at, kPackage.size());
  }
  if (line.ends_with('.')) line.pop_back();
  return line;
}

class FirstComplaint : public ParseErrors {
 public:
  void Add(int line, std::string_view message) override {
    if (text_.empty()) text_ = fmt::format("line {}: {}", line + 1, OneLine(message));
  }

  const std::string& text() const { return text_; }

 private:
  std::string text_;
};

// Turns text or JSON into `binary`. Returns the fault, if there is one.
std::optional<std::string> Encode(const std::string& text, Form form,
                                  const protobuf::Descriptor& type, UnknownNames unknown,
                                  std::string& binary) {
  binary.clear();
  if (form == Form::kJson) {
    protobuf::util::JsonParseOptions options;
    options.ignore_unknown_fields = unknown == UnknownNames::kSkip;
    const auto status =
        protobuf::util::JsonToBinaryString(&JsonTypes(), TypeUrl(type), text, &binary, options);
    return status.ok() ? std::nullopt : std::optional(OneLine(std::string(status.message())));
  }
  protobuf::Arena arena;
  protobuf::Message* parsed =
      protobuf::MessageFactory::generated_factory()->GetPrototype(&type)->New(&arena);
  FirstComplaint complaint;
  protobuf::TextFormat::Parser parser;
  parser.RecordErrorsTo(&complaint);
  parser.SetFinder(&TextTypes());
  parser.SetRecursionLimit(kDeepestText);
  parser.AllowUnknownField(unknown == UnknownNames::kSkip);
  if (!parser.ParseFromString(text, parsed)) return complaint.text();
  if (!parsed->SerializeToString(&binary)) return "it holds more than 2 GiB";
  return std::nullopt;
}

std::string BinaryOfText(std::string_view bytes, std::string_view file,
                         const protobuf::Descriptor& type, UnknownNames unknown,
                         Findings& findings) {
  const Form form = FormOf(bytes);
  const std::string text = DecodeText(bytes, file);
  std::string binary;
  const auto fault = Encode(text, form, type, UnknownNames::kRefuse, binary);
  if (!fault) return binary;
  if (unknown == UnknownNames::kSkip && !Encode(text, form, type, unknown, binary) &&
      !binary.empty()) {
    findings.Warn(FindingCode::kUnknownFields,
                  fmt::format("{}: unknown fields were skipped; the first: {}", file, *fault));
    return binary;
  }
  throw InputError(fmt::format("{}: not a whole {} in {}: {}; correct it there, or copy it again",
                               file, type.name(), form == Form::kJson ? "JSON" : "text", *fault));
}

Survey CheckedSurvey(std::string_view bytes, std::string_view file,
                     const protobuf::Descriptor& type) {
  CheckSize(bytes.size(), file);
  Survey survey = SurveyBinary(bytes, type);
  if (survey.fault.empty() && survey.known_fields == 0 && !bytes.empty()) {
    survey.fault = "it has none of that message's fields";
  }
  if (survey.fault.empty()) return survey;
  throw InputError(fmt::format("{}: not a whole binary {}: {}; check its kind, or copy it again",
                               file, type.name(), survey.fault));
}

// The name of the first field of a message in text or JSON.
std::string FirstFieldName(const std::string& text) {
  protobuf::io::ArrayInputStream stream(text.data(), static_cast<int>(text.size()));
  FirstComplaint ignored;
  protobuf::io::Tokenizer tokens(&stream, &ignored);
  tokens.set_comment_style(protobuf::io::Tokenizer::SH_COMMENT_STYLE);
  if (tokens.Next() && tokens.current().text == "{") tokens.Next();
  std::string name = tokens.current().text;
  std::erase(name, '"');
  return name;
}

// Higher is a better fit, and 0 or less is none.
std::int64_t TextFit(const std::string& text, Form form, const protobuf::Descriptor& type) {
  const std::string name = FirstFieldName(text);
  if (type.FindFieldByName(name) == nullptr && type.FindFieldByCamelcaseName(name) == nullptr) {
    return 0;
  }
  std::string binary;
  if (!Encode(text, form, type, UnknownNames::kRefuse, binary)) return kMostBytes;
  if (Encode(text, form, type, UnknownNames::kSkip, binary)) return 1;
  return 1 + std::ssize(binary);
}

// A string can hold any nested message, so the type that explains the most fields fits best.
std::int64_t BinaryFit(std::string_view bytes, const protobuf::Descriptor& type) {
  const Survey survey = SurveyBinary(bytes, type, kFieldsToTellBy);
  if (!survey.fault.empty()) return 0;
  const std::size_t explained = survey.known_fields - survey.restated_fields;
  const std::size_t odd = survey.unknown_fields + survey.strings_not_text;
  return static_cast<std::int64_t>(explained) - static_cast<std::int64_t>(odd);
}

}  // namespace

void Parse(std::string_view bytes, std::string_view file, protobuf::Message& into,
           Findings& findings, UnknownNames unknown) {
  const QuietProtobuf silence;
  const protobuf::Descriptor& type = *into.GetDescriptor();
  CheckSize(bytes.size(), file);
  std::string binary;
  if (FormOf(bytes) != Form::kBinary) {
    binary = BinaryOfText(bytes, file, type, unknown, findings);
    bytes = binary;
  }
  const Survey survey = CheckedSurvey(bytes, file, type);
  if (survey.strings_not_utf8 > 0) {
    ReportStringsNotUtf8(survey, file, findings);
    binary = Repaired(bytes, type, Opaque::kKeep);
    bytes = binary;
    CheckSize(bytes.size(), file);
  }
  if (!into.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) {
    throw InputError(fmt::format("{}: a damaged binary {}; copy it again", file, type.name()));
  }
}

void CheckBinary(std::string_view bytes, std::string_view file, const protobuf::Descriptor& type) {
  CheckedSurvey(bytes, file, type);
}

bool IsWholeBinary(std::string_view bytes, const protobuf::Descriptor& type) {
  if (bytes.size() > kMostBytes) return false;
  const Survey survey = SurveyBinary(bytes, type);
  return survey.fault.empty() && (survey.known_fields > 0 || bytes.empty());
}

std::vector<std::size_t> BestFits(std::string_view bytes,
                                  std::span<const protobuf::Descriptor* const> types) {
  const QuietProtobuf silence;
  const Form form = FormOf(bytes);
  std::string text;
  if (form != Form::kBinary) {
    try {
      text = DecodeText(bytes.substr(0, kTextBytesToTellBy), "");
    } catch (const InputError&) {
      return {};
    }
  }
  std::vector<std::size_t> best;
  std::int64_t best_fit = 1;
  for (std::size_t i = 0; i < types.size(); ++i) {
    const std::int64_t fit = form == Form::kBinary
                                 ? BinaryFit(bytes.substr(0, kMostBytes), *types[i])
                                 : TextFit(text, form, *types[i]);
    if (fit > best_fit) best.clear();
    if (fit >= best_fit) best.push_back(i);
    best_fit = std::max(best_fit, fit);
  }
  return best;
}

}  // namespace xplainer::message
