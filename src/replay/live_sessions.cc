#include "replay/live_sessions.h"

#include <fmt/format.h>

#include <cstdio>
#include <exception>
#include <vector>

#include "base/unicode.h"
#include "replay/tensor.h"

namespace xplainer::replay {
namespace {

// The master refuses a request id that it has seen before, but never 0.
template <class Request>
Request& Addressed(Request* request, const std::string& live_handle) {
  request->set_session_handle(live_handle);
  if constexpr (requires { request->clear_request_id(); }) request->clear_request_id();
  return *request;
}

template <class Request>
bool MapCallable(Request& request, const std::map<std::int64_t, std::int64_t>& callables) {
  const auto found = callables.find(request.handle());
  if (found != callables.end()) request.set_handle(found->second);
  return found != callables.end();
}

}  // namespace

LiveSessions::~LiveSessions() {
  try {
    CloseAll(std::min<std::chrono::nanoseconds>(kCleanUpTime, master_.Timeout()));
  } catch (const std::exception& error) {
    std::fprintf(stderr, "xplainer: cannot close the replayed sessions: %s\n",
                 Printable(error.what()).c_str());
  }
}

void LiveSessions::Announce(const std::string& recorded_handle) {
  if (IsOpen(recorded_handle)) Close({recorded_handle}, master_.Timeout());
  announced_.insert(recorded_handle);
}

LiveSessions::Session* LiveSessions::Find(const std::string& recorded_handle) {
  if (announced_.erase(recorded_handle) > 0) {
    findings_.Info(FindingCode::kNoRecordedConfig,
                   "The log does not say how its sessions were configured, as in all that "
                   "TensorFlow writes, so they were replayed with the master's defaults.");
    pb::ReplayOp op;
    op.mutable_create_session()->set_graph_def("");
    Open(recorded_handle, master_.Ask(op).op.create_session_response());
  }
  const auto found = open_.find(recorded_handle);
  return found == open_.end() ? nullptr : &found->second;
}

void LiveSessions::Open(const std::string& recorded_handle,
                        const pb::CreateSessionResponse& response) {
  if (IsOpen(recorded_handle)) Close({recorded_handle}, master_.Timeout());
  open_[recorded_handle] = {response.session_handle(), response.graph_version()};
}

bool LiveSessions::Adapt(pb::ReplayOp& op) {
  const std::string& recorded_handle = SessionOf(op);
  if (op.has_create_session()) {
    announced_.erase(recorded_handle);
    AdaptCreation(*op.mutable_create_session());
    return true;
  }
  if (recorded_handle.empty()) return op.has_reset_request() || op.has_list_devices();
  Session* session = Find(recorded_handle);
  return session != nullptr && AdaptToSession(op, *session);
}

void LiveSessions::AdaptCreation(pb::CreateSessionRequest& request) {
  request.set_target("grpc://" + master_.address());
  if (!request.config().has_cluster_def() || settings_.allow_cluster_def) return;
  if (request.config().cluster_def().job_size() > 0) {
    findings_.Warn(FindingCode::kClusterDefDropped,
                   "A session's cluster_def names hosts that the master would contact, so it was "
                   "left out; --allow-cluster-def keeps it.");
  }
  request.mutable_config()->clear_cluster_def();
}

bool LiveSessions::AdaptToSession(pb::ReplayOp& op, Session& session) {
  const std::string& live = session.handle;
  switch (op.op_case()) {
    case Kind::kExtendSession:
      Addressed(op.mutable_extend_session(), live).set_current_graph_version(session.graph_version);
      return true;
    case Kind::kPartialRunSetup:
      Addressed(op.mutable_partial_run_setup(), live);
      return true;
    case Kind::kRunStep:
      return AdaptStep(Addressed(op.mutable_run_step(), live), session);
    case Kind::kCloseSession:
      Addressed(op.mutable_close_session(), live);
      return true;
    case Kind::kListDevices:
      Addressed(op.mutable_list_devices(), live);
      return true;
    case Kind::kMakeCallable:
      AdaptOptions(
          *Addressed(op.mutable_make_callable(), live).mutable_options()->mutable_run_options());
      return true;
    case Kind::kRunCallable:
      for (pb::TensorProto& feed : *op.mutable_run_callable()->mutable_feed()) AdaptFeed(feed);
      return MapCallable(Addressed(op.mutable_run_callable(), live), session.callables);
    case Kind::kReleaseCallable:
      return MapCallable(Addressed(op.mutable_release_callable(), live), session.callables);
    default:
      return false;
  }
}

bool LiveSessions::AdaptStep(pb::RunStepRequest& request, const Session& session) {
  // This tells the step's own failures from those of the connection, and keeps their text whole.
  request.set_store_errors_in_response_body(true);
  AdaptOptions(*request.mutable_options());
  for (pb::NamedTensorProto& feed : *request.mutable_feed()) AdaptFeed(*feed.mutable_tensor());
  if (request.partial_run_handle().empty()) return true;
  const auto found = session.partial_runs.find(request.partial_run_handle());
  if (found != session.partial_runs.end()) request.set_partial_run_handle(found->second);
  return found != session.partial_runs.end();
}

void LiveSessions::AdaptOptions(pb::RunOptions& options) {
  if (settings_.profile_path) options.set_trace_level(pb::RunOptions::FULL_TRACE);
  if (!options.debug_options().empty()) {
    findings_.Warn(FindingCode::kDebugOptionsDropped,
                   "A step's debug_options name files or hosts to which the master would send "
                   "tensors, so they were left out.");
  }
  options.clear_debug_options();
}

void LiveSessions::AdaptFeed(pb::TensorProto& feed) const {
  if (string_handles_.empty()) return;
  const auto live = string_handles_.find(StringHandleIn(feed).value_or(""));
  if (live == string_handles_.end()) return;
  feed.clear_tensor_content();
  feed.clear_string_val();
  feed.add_string_val(live->second);
}

void LiveSessions::LearnStringHandles(const pb::RunStepResponse& recorded,
                                      const pb::RunStepResponse& live) {
  for (const pb::NamedTensorProto& result : live.tensor()) {
    const std::optional<std::string> live_handle = StringHandleIn(result.tensor());
    if (!live_handle) continue;
    for (const pb::NamedTensorProto& before : recorded.tensor()) {
      if (before.name() != result.name()) continue;
      if (const auto handle = StringHandleIn(before.tensor())) {
        string_handles_[*handle] = *live_handle;
      }
    }
  }
}

void LiveSessions::Learn(const std::string& recorded_handle, const Call& call,
                         const Answer& answer) {
  if (answer.code != 0) return;
  LearnStringHandles(call.op.run_step_response(), answer.op.run_step_response());
  if (call.op.has_create_session()) {
    Open(recorded_handle, answer.op.create_session_response());
    return;
  }
  if (call.op.has_reset_request()) open_.clear();
  const auto found = open_.find(recorded_handle);
  if (found == open_.end()) return;
  Session& session = found->second;
  if (call.op.has_close_session()) {
    open_.erase(found);
  } else if (call.op.has_extend_session()) {
    session.graph_version = answer.op.extend_session_response().new_graph_version();
  } else if (call.op.has_partial_run_setup_response()) {
    session.partial_runs[call.op.partial_run_setup_response().partial_run_handle()] =
        answer.op.partial_run_setup_response().partial_run_handle();
  } else if (call.op.has_make_callable_response()) {
    session.callables[call.op.make_callable_response().handle()] =
        answer.op.make_callable_response().handle();
  }
}

void LiveSessions::CloseAll(std::chrono::nanoseconds timeout) {
  std::vector<std::string> recorded_handles;
  recorded_handles.reserve(open_.size());
  for (const auto& [recorded_handle, session] : open_) recorded_handles.push_back(recorded_handle);
  announced_.clear();
  Close(recorded_handles, timeout);
}

// All at once, so that a dead master costs one timeout.
void LiveSessions::Close(const std::vector<std::string>& recorded_handles,
                         std::chrono::nanoseconds timeout) {
  std::map<std::string, std::unique_ptr<PendingCall>> closing;
  for (const std::string& recorded_handle : recorded_handles) {
    pb::ReplayOp op;
    op.mutable_close_session()->set_session_handle(open_.at(recorded_handle).handle);
    closing[op.close_session().session_handle()] = master_.Start(op, timeout);
    open_.erase(recorded_handle);
  }
  for (const auto& [handle, call] : closing) {
    const Reply reply = *AwaitReply(*call, {});
    // ABORTED means that the master no longer has the session.
    if (reply.code == 0 || reply.code == pb::CallStatus::ABORTED) continue;
    findings_.Warn(FindingCode::kSessionNotClosed,
                   fmt::format("Session {} may still be open on {}: {}", handle, master_.address(),
                               DescribeStatus(reply.code, reply.message)));
  }
}

}  // namespace xplainer::replay
