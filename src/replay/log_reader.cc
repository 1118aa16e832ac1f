#include "replay/log_reader.h"

#include <fmt/format.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

#include <cmath>
#include <utility>

#include "base/parallel.h"
#include "base/strings.h"
#include "message/form.h"
#include "message/protobuf_versions.h"
#include "replay/channel.h"
#include "wire/fields.h"
#include "xplainer/error.h"

namespace xplainer::replay {
namespace {

std::optional<std::int64_t> EpochMicroseconds(double time_us) {
  constexpr double kLatestUs = 9e15;
  if (time_us > 0 && time_us < kLatestUs) return std::llround(time_us);
  return std::nullopt;
}

// protobuf reads at most 2 GiB at once, which a request and its response together can pass.
bool ParseOp(std::string_view payload, pb::ReplayOp& op) {
  const message::QuietProtobuf silencer;
  if (payload.size() <= message::kMostBytes) {
    return op.ParseFromArray(payload.data(), static_cast<int>(payload.size()));
  }
  op.Clear();
  try {
    wire::Fields fields(payload);
    for (wire::Field field; fields.Next(field);) {
      const auto size = static_cast<std::size_t>(fields.position() - field.begin);
      if (size > message::kMostBytes) return false;
      google::protobuf::io::ArrayInputStream one_field(field.begin, static_cast<int>(size));
      if (!op.MergeFromBoundedZeroCopyStream(&one_field, static_cast<int>(size))) return false;
    }
    return true;
  } catch (const wire::Malformed&) {
    return false;
  }
}

// Training examples parse as a bare CreateSession, so one field is not enough.
bool OpensALog(const pb::ReplayOp& op) {
  return op.op_case() != Kind::OP_NOT_SET &&
         (op.has_new_replay_session() || HasResponse(op) || op.start_time_us() != 0);
}

// TensorFlow's own logs leave the response of a failed step empty, and give it no status.
std::optional<int> CodeOfStep(const pb::RunStepRequest& request,
                              const pb::RunStepResponse& response, bool native_session) {
  if (response.status_code() != 0) return response.status_code();
  if (response.tensor_size() > 0 || response.has_metadata()) return 0;
  if (request.fetch_size() > 0) return kUnnamedFailure;
  if (!native_session || request.store_errors_in_response_body() || request.request_id() != 0) {
    return 0;
  }
  // A partial run has no metadata even when it succeeds.
  return request.partial_run_handle().empty() ? std::optional(kUnnamedFailure) : std::nullopt;
}

}  // namespace

std::shared_ptr<const Source> OpenLog(const Input& input, const std::stop_token& stop) {
  const auto raw = Source::OpenRaw(input, stop);
  if (auto log = OpenRecords(raw, stop)) return log;
  ThrowNotALog(*raw);
}

void ThrowNotALog(const Source& raw) {
  if (raw.bytes().empty()) {
    throw InputError(fmt::format(
        "{}: the file is empty, so no call was recorded; only tf.compat.v1.Session makes any",
        raw.name()));
  }
  if (message::FormOf(raw.bytes()) != message::Form::kBinary) {
    throw InputError(fmt::format(
        "{}: this is text, not a replay log; if it is a log's text or JSON, turn it back with "
        "`xplainer convert FILE -o LOG.tfrecord`",
        raw.name()));
  }
  throw InputError(fmt::format(
      "{}: this is not a replay log, or record 0 at offset 0 has a bad checksum on its length; "
      "give a TFRecord file (plain, gzip or zlib) from `xplainer replay record` or "
      "TF_REPLAY_LOG_FILE",
      raw.name()));
}

const std::string& Call::error() const {
  return op.has_failure() ? op.failure().message() : op.run_step_response().status_error_message();
}

std::optional<std::int64_t> Call::start_us() const { return EpochMicroseconds(op.start_time_us()); }

std::optional<std::int64_t> Call::duration_us() const {
  const std::optional<std::int64_t> start = start_us();
  const std::optional<std::int64_t> end = EpochMicroseconds(op.end_time_us());
  if (!start || !end || *end < *start || op.has_new_replay_session()) return std::nullopt;
  return *end - *start;
}

LogReader::LogReader(const std::shared_ptr<const Source>& log, std::stop_token stop)
    : name_(log->name()), records_(log), stop_(std::move(stop)) {}

bool LogReader::Next(Call& call) {
  CheckStop(stop_);
  if (finished_) return false;
  const std::optional<std::string_view> payload = records_.Next();
  if (!payload) {
    Finish();
    return false;
  }
  const bool parsed = ParseOp(*payload, call.op);
  call.index = records_.index();
  if (call.index == 0 && !(parsed && OpensALog(call.op))) {
    throw InputError(fmt::format(
        "{}: this TFRecord file is not a replay log, as its first record is no ReplayOp; give a "
        "log from `xplainer replay record` or TF_REPLAY_LOG_FILE",
        name_));
  }
  if (!parsed) records_.Refuse("is not a ReplayOp");

  if (call.op.has_new_replay_session() && !call.op.new_replay_session().has_devices()) {
    native_sessions_.insert(SessionOf(call.op));
  }
  if (call.kind() == Kind::OP_NOT_SET) ++unknown_records_;
  call.size_bytes = payload->size();
  call.code = CodeOf(call.op);
  call.signature = signatures_.Observe(call.op);
  return true;
}

std::optional<int> LogReader::CodeOf(const pb::ReplayOp& op) const {
  if (op.op_case() == Kind::OP_NOT_SET) return std::nullopt;
  if (op.failure().code() != 0) return op.failure().code();
  if (op.has_new_replay_session()) return 0;
  const bool native = native_sessions_.contains(SessionOf(op));
  if (!HasResponse(op)) return native && op.has_release_callable() ? 0 : kUnnamedFailure;
  return op.has_run_step() ? CodeOfStep(op.run_step(), op.run_step_response(), native) : 0;
}

void LogReader::Finish() {
  finished_ = true;
  if (records_.cut_off()) {
    findings_.Warn(FindingCode::kTruncatedLog,
                   fmt::format("{} is cut off in record {}, at offset {}; what comes before it "
                               "was read: {}.",
                               name_, records_.index(), records_.offset(),
                               Counted(static_cast<std::size_t>(records_.index()), "record")));
  }
  if (unknown_records_ > 0) {
    findings_.Warn(FindingCode::kUnknownRecords,
                   fmt::format("{} has {} of a kind that this version does not know.", name_,
                               Counted(unknown_records_, "record")));
  }
}

}  // namespace xplainer::replay
