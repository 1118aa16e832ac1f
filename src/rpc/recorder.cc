#include "rpc/recorder.h"

#include <fmt/format.h>

#include <csignal>
#include <cstdio>
#include <map>
#include <utility>

#include "base/file.h"
#include "base/findings.h"
#include "base/unicode.h"
#include "message/protobuf_versions.h"
#include "replay/methods.h"
#include "replay/tfrecord.h"
#include "rpc/transport.h"
#include "table/columns.h"
#include "wire/fields.h"
#include "xplainer/error.h"

namespace xplainer::rpc {
namespace {

using replay::Kind;

// What precedes a nested message, so that requests and responses are logged without being parsed.
std::string FieldHeader(int field, std::size_t size) {
  std::string header;
  wire::AppendHeader(static_cast<std::uint32_t>(field), size, header);
  return header;
}

double WholeMicroseconds(std::chrono::nanoseconds time) {
  return static_cast<double>(std::chrono::round<std::chrono::microseconds>(time).count());
}

// The handle, if the exchange opened a session.
std::optional<std::string> OpenedSession(const Exchange& exchange) {
  if (exchange.path != replay::PathOf(Kind::kCreateSession) || exchange.reply.code != 0) {
    return std::nullopt;
  }
  pb::CreateSessionResponse response;
  if (!response.ParseFromString(exchange.reply.body)) return std::nullopt;
  return response.session_handle();
}

class Recorder final : public ProxyObserver {
 public:
  Recorder(const Address& target, const std::string& log_path, bool force, std::stop_source halt)
      : target_(target.text()), log_(log_path, force), halt_(std::move(halt)) {}

  bool Watches(const std::string& path) override {
    if (replay::KindOfPath(path) != Kind::OP_NOT_SET) return true;
    Note(FindingCode::kUnrecordedCalls,
         fmt::format("Calls of {} pass through, but only tensorflow.MasterService is recorded.",
                     path));
    return false;
  }

  // With a cluster_def, the master finds itself in it by the address that the client dialled.
  std::optional<std::string> Rewrite(const Exchange& exchange) override {
    if (exchange.path != replay::PathOf(Kind::kCreateSession)) return std::nullopt;
    pb::CreateSessionRequest request;
    if (!request.ParseFromString(exchange.request) || !request.config().has_cluster_def()) {
      return std::nullopt;
    }
    request.set_target(std::string(kScheme) + target_);
    return request.SerializeAsString();
  }

  // Asked within the session, so that its device filters and its cluster_def apply.
  std::optional<Query> FollowUp(const Exchange& exchange) override {
    const std::optional<std::string> handle = OpenedSession(exchange);
    if (!handle) return std::nullopt;
    pb::ListDevicesRequest request;
    request.set_session_handle(*handle);
    return Query{std::string(replay::PathOf(Kind::kListDevices)), request.SerializeAsString(),
                 std::chrono::seconds(10)};
  }

  std::optional<std::string> Keep(const Exchange& exchange,
                                  const std::optional<replay::Reply>& follow_up) override {
    if (failure_) return "xplainer replay record: " + *failure_;
    if (exchange.reply.code == pb::CallStatus::UNAVAILABLE) {
      Note(FindingCode::kTargetUnavailable,
           fmt::format("{} was unavailable for a call, as its client was told.", target_));
    }
    try {
      if (follow_up) WriteMarker(exchange, *follow_up);
      WriteCall(exchange);
      return std::nullopt;
    } catch (const Error& error) {
      failure_ = error.what();
      halt_.request_stop();
      return "xplainer replay record: " + *failure_;
    }
  }

  // Said at once, as the report comes only at the end.
  void Note(FindingCode code, const std::string& message) {
    const std::size_t before = findings_.list().size();
    findings_.Warn(code, message);
    if (findings_.list().size() == before) return;
    std::fprintf(stderr, "warning %s: %s\n", findings_.list().back().code.c_str(),
                 Printable(message).c_str());
  }

  Report Finish() const {
    if (failure_) {
      throw Error(fmt::format(
          "{}; the recording ended there and holds every call that was answered; make room, or "
          "give -o another place",
          *failure_));
    }
    log_.Sync();
    Table table("recorded", {column::Text("kind"), column::Integer("count")});
    for (const auto& [kind, count] : counts_) table.AddRow({replay::KindName(kind), count});
    return {.tables = {std::move(table)}, .findings = findings_.list()};
  }

 private:
  void WriteMarker(const Exchange& exchange, const replay::Reply& listing) {
    pb::ReplayOp op;
    pb::NewReplaySession& marker = *op.mutable_new_replay_session();
    marker.set_session_handle(*OpenedSession(exchange));
    if (listing.code != 0 || !marker.mutable_devices()->ParseFromString(listing.body)) {
      marker.clear_devices();
      Note(FindingCode::kNoRecordedDevices,
           fmt::format("{} did not list a session's devices: {}", target_,
                       replay::DescribeStatus(listing.code, listing.message)));
    }
    op.set_start_time_us(WholeMicroseconds(exchange.start.time_since_epoch()));
    op.set_end_time_us(op.start_time_us());
    log_.Append({op.SerializeAsString()});
    ++counts_[Kind::kNewReplaySession];
  }

  void WriteCall(const Exchange& exchange) {
    const Kind kind = replay::KindOfPath(exchange.path);
    const replay::Reply& reply = exchange.reply;
    pb::ReplayOp rest;
    rest.set_start_time_us(WholeMicroseconds(exchange.start.time_since_epoch()));
    rest.set_end_time_us(rest.start_time_us() + WholeMicroseconds(reply.elapsed));
    std::string_view request = exchange.request;
    std::string response_header;
    std::string_view response;
    if (reply.code == 0) {
      response = reply.body;
      response_header = FieldHeader(kind + replay::kResponseFieldOffset, response.size());
    } else {
      rest.mutable_failure()->set_code(static_cast<pb::CallStatus::Code>(reply.code));
      rest.mutable_failure()->set_message(ValidUtf8(reply.message));
      // A request that is no message would make the whole log unreadable.
      if (!pb::ReplayOp().ParseFromString(FieldHeader(kind, request.size()).append(request))) {
        request = {};
      }
    }
    log_.Append({FieldHeader(kind, request.size()), request, response_header, response,
                 rest.SerializeAsString()});
    ++counts_[kind];
  }

  std::string target_;
  replay::RecordWriter log_;
  std::stop_source halt_;
  std::optional<std::string> failure_;
  std::map<Kind, std::int64_t> counts_;
  Findings findings_;
};

void RefuseLoop(const Address& listen, const Address& target) {
  const bool everywhere = listen.host == "0.0.0.0" || listen.host == "[::]";
  const bool by_name = listen.host == "localhost" || target.host == "localhost";
  const bool same_host = listen.host == target.host ||
                         (target.loopback() && (everywhere || (by_name && listen.loopback())));
  if (same_host && listen.port == target.port) {
    throw UsageError(fmt::format(
        "--listen and --target are both {}, so the proxy would call itself; give --listen another "
        "port",
        target.text()));
  }
}

}  // namespace

Report Record(Address listen, const Address& target, const std::string& log_path, bool force,
              const std::stop_token& stop) {
  RefuseLoop(listen, target);
  // These become failed writes, which the client and the user are told of.
  std::signal(SIGXFSZ, SIG_IGN);
  std::signal(SIGPIPE, SIG_IGN);
  const message::QuietProtobuf silencer;
  const std::unique_ptr<Proxy> proxy = LoadTransport().Listen(listen.text(), target.text());
  if (!proxy) {
    throw Error(fmt::format(
        "{}: cannot listen there, as the port is taken or the host is not this machine; port 0 "
        "picks a free one",
        listen.text()));
  }
  listen.port = static_cast<std::uint16_t>(proxy->port());

  // Only now, so that a proxy that cannot start leaves an older log alone.
  std::stop_source halt;
  const std::stop_callback on_stop(stop, [&] { halt.request_stop(); });
  Recorder recorder(target, log_path, force, halt);
  if (!listen.loopback()) {
    recorder.Note(FindingCode::kOpenToNetwork,
                  fmt::format("Anyone who can reach {} can run graphs on {}: there is no "
                              "authentication.",
                              listen.text(), target.text()));
  }
  OutputFile out("-");
  out.Write(fmt::format("{}{}\n", kScheme, listen.text()));
  out.Commit();
  proxy->Serve(recorder, halt.get_token());
  return recorder.Finish();
}

}  // namespace xplainer::rpc
