#include "message/write.h"

#include <fmt/format.h>
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/message.h>
#include <google/protobuf/util/json_util.h>

#include <exception>
#include <memory>
#include <string>

#include "base/ci_marks.h"
#include "base/strings.h"
#include "message/protobuf_versions.h"
#include "message/survey.h"
#include "message/type_urls.h"
#include "xplainer/error.h"

namespace xplainer::message {
namespace {

namespace protobuf = google::protobuf;

using Sink = std::function<void(std::string_view)>;

// Hands a printer's output on in whole lines. Exceptions must not pass through protobuf, so one
// that `write` throws ends the printing and waits for Finish.
class LineStream : public protobuf::io::CopyingOutputStream {
 public:
  LineStream(Form form, std::string_view file, const Sink& write)
      : form_(form), file_(file), write_(write) {}

  bool Write(const void* data, int size) override {
    try {
      const std::string_view piece(static_cast<const char*>(data), static_cast<std::size_t>(size));
      written_bytes_ += piece.size();
      if (written_bytes_ > kMostBytes) {
        throw InputError(fmt::format(
            "{}: as text or JSON it takes more than the 2 GiB that can be read back; keep it "
            "binary (.pb)",
            file_));
      }
      const std::size_t whole = piece.rfind('\n') + 1;
      pending_ += piece.substr(0, whole);
      if (whole > 0) WritePending();
      pending_ += piece.substr(whole);
      return true;
    } catch (...) {
      failure_ = std::current_exception();
      return false;
    }
  }

  void Finish() {
    if (failure_) std::rethrow_exception(failure_);
    WritePending();
  }

 private:
  // protobuf prints a negative zero as -0, which JSON readers take for the integer 0. A line break
  // is never inside a string, so a -0 before one is a number.
  void WritePending() {
    for (std::size_t at = 0; (at = pending_.find(" -0", at)) != std::string::npos;) {
      at += 3;
      const std::string_view rest = std::string_view(pending_).substr(at);
      if (rest.starts_with('\n') || rest.starts_with(",\n")) pending_.insert(at, ".0");
    }
    DisarmCiMarks(pending_, form_ == Form::kJson ? kHashInJson : kHashInTextProto);
    write_(pending_);
    pending_.clear();
  }

  Form form_;
  std::string_view file_;
  const Sink& write_;
  std::string pending_;
  std::size_t written_bytes_ = 0;
  std::exception_ptr failure_;
};

std::string SortedBinary(const protobuf::Message& message, std::string_view file) {
  const std::size_t size = message.ByteSizeLong();
  CheckSize(size, file);
  std::string binary(size, '\0');
  protobuf::io::ArrayOutputStream array(binary.data(), static_cast<int>(size));
  protobuf::io::CodedOutputStream coded(&array);
  coded.SetSerializationDeterministic(true);
  message.SerializeWithCachedSizes(&coded);
  coded.Trim();
  return binary;
}

void ReportLosses(const Survey& survey, Form form, std::string_view file, Findings& findings) {
  ReportStringsNotUtf8(survey, file, findings);
  if (survey.unknown_fields > 0) {
    findings.Warn(
        FindingCode::kUnknownFields,
        fmt::format("{}: text and JSON have no name for {} ({}), so only binary keeps them", file,
                    Counted(survey.unknown_fields, "unknown field"),
                    Listed({survey.unknown_names.begin(), survey.unknown_names.end()})));
  }
  if (form == Form::kJson && !survey.opaque_payloads.empty()) {
    findings.Warn(
        FindingCode::kUnknownPayload,
        fmt::format("{}: JSON cannot hold an Any whose schema is not known in full ({}), so only "
                    "binary and text keep it",
                    file, Listed({survey.opaque_payloads.begin(), survey.opaque_payloads.end()})));
  }
}

bool PrintText(const protobuf::Message& message, const Survey& survey, const std::string& binary,
               protobuf::io::ZeroCopyOutputStream& out) {
  protobuf::TextFormat::Printer printer;
  printer.SetHideUnknownFields(true);
  printer.SetExpandAny(survey.opaque_payloads.empty());
  printer.SetFinder(&TextTypes());
  if (survey.strings_not_utf8 == 0) return printer.Print(message, &out);
  const std::unique_ptr<protobuf::Message> repaired(message.New());
  return repaired->ParseFromString(Repaired(binary, *message.GetDescriptor(), Opaque::kKeep)) &&
         printer.Print(*repaired, &out);
}

bool PrintJson(const protobuf::Descriptor& type, const Survey& survey, std::string binary,
               protobuf::io::ZeroCopyOutputStream& out) {
  if (survey.strings_not_utf8 > 0 || !survey.opaque_payloads.empty()) {
    binary = Repaired(binary, type, Opaque::kDrop);
  }
  protobuf::io::ArrayInputStream in(binary.data(), static_cast<int>(binary.size()));
  protobuf::util::JsonPrintOptions options;
  options.add_whitespace = true;
  return protobuf::util::BinaryToJsonStream(&JsonTypes(), TypeUrl(type), &in, &out, options).ok();
}

}  // namespace

void Write(const protobuf::Message& message, Form form, std::string_view file, const Sink& write,
           Findings& findings) {
  const QuietProtobuf silence;
  std::string binary = SortedBinary(message, file);
  if (form == Form::kBinary) {
    write(binary);
    return;
  }
  const protobuf::Descriptor& type = *message.GetDescriptor();
  const Survey survey = SurveyBinary(binary, type);
  ReportLosses(survey, form, file, findings);
  LineStream lines(form, file, write);
  protobuf::io::CopyingOutputStreamAdaptor out(&lines);
  const bool printed = survey.fault.empty() &&
                       (form == Form::kText ? PrintText(message, survey, binary, out)
                                            : PrintJson(type, survey, std::move(binary), out));
  const bool flushed = out.Flush();
  lines.Finish();
  if (!printed || !flushed) {
    throw InputError(fmt::format("{}: this {} has no form as {}; keep it binary (.pb)", file,
                                 type.name(), FormName(form)));
  }
}

}  // namespace xplainer::message
