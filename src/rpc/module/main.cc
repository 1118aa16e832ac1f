// The gRPC module. It is one translation unit, because gRPC's headers are slow to compile.

#include <absl/synchronization/mutex.h>
#include <grpc/support/log.h>
#include <grpcpp/version_info.h>

// Later versions log through Abseil.
#if GRPC_CPP_VERSION_MINOR >= 65
#include <absl/log/globals.h>
#endif

#include <chrono>
#include <cstdlib>
#include <latch>
#include <memory>
#include <thread>

#include "rpc/module/client.h"
#include "rpc/module/relay.h"
#include "rpc/transport.h"

namespace xplainer::rpc {
namespace {

class GrpcProxy final : public Proxy {
 public:
  GrpcProxy(const std::string& address, const std::string& target) : board_(target) {
    grpc::ServerBuilder builder;
    builder.AddListeningPort(address, grpc::InsecureServerCredentials(), &port_);
    builder.SetMaxReceiveMessageSize(-1);
    builder.SetMaxSendMessageSize(-1);
    builder.AddChannelArgument(GRPC_ARG_MAX_METADATA_SIZE, kMostMetadataBytes);
    // Sharing a port with another server would split the calls between the two.
    builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
    // Clients may ping as often as the target would let them.
    builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0);
    builder.AddChannelArgument(GRPC_ARG_ENABLE_CHANNELZ, 0);
    builder.RegisterAsyncGenericService(&board_.service);
    board_.queue = builder.AddCompletionQueue();
    server_ = builder.BuildAndStart();
  }

  ~GrpcProxy() override {
    if (server_) server_->Shutdown(std::chrono::system_clock::now());
    ShutDownAndDrain(*board_.queue);
  }

  int port() const override { return server_ ? port_ : 0; }

  // NOLINTNEXTLINE(bugprone-exception-escape): a relay is always shared, so no bad_weak_ptr.
  void Serve(ProxyObserver& observer, std::stop_token stop) noexcept override {
    board_.observer = &observer;
    Relay::Accept(board_);
    // Shutting down waits for the calls in flight, so it cannot be done by their thread.
    std::latch stopped(1);
    const std::stop_callback on_stop(stop, [&] { stopped.count_down(); });
    const std::jthread closer([&] {
      stopped.wait();
      server_->Shutdown(std::chrono::system_clock::now() + std::chrono::seconds(1));
    });
    void* tag = nullptr;
    bool ok = false;
    while (board_.relays > 0 &&
           (PollBriefly(*board_.queue, tag, ok) || board_.queue->Next(&tag, &ok))) {
      const std::unique_ptr<Continuation> next(static_cast<Continuation*>(tag));
      (*next)(ok);
    }
  }

 private:
  Switchboard board_;
  int port_ = 0;
  std::unique_ptr<grpc::Server> server_;
};

void Silence() {
#if GRPC_CPP_VERSION_MINOR >= 65
  absl::SetMinLogLevel(absl::LogSeverityAtLeast::kFatal);
#else
  gpr_set_log_function([](gpr_log_func_args*) {});
#endif
}

class GrpcTransport final : public Transport {
 public:
  GrpcTransport() {
    // Failures reach the user as statuses, in one line.
    if (std::getenv("GRPC_VERBOSITY") == nullptr) Silence();
    // Debian builds Abseil with a check for deadlocks, which slows every lock.
    absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
    // Never undone, so that gRPC does not stop and start between channels.
    grpc_init();
  }

  std::unique_ptr<replay::Channel> Connect(const std::string& address) override {
    return std::make_unique<GrpcChannel>(address);
  }

  std::unique_ptr<Proxy> Listen(const std::string& address, const std::string& target) override {
    auto proxy = std::make_unique<GrpcProxy>(address, target);
    if (proxy->port() == 0) return nullptr;
    return proxy;
  }
};

}  // namespace
}  // namespace xplainer::rpc

xplainer::rpc::Transport* XplainerTransport() {
  static xplainer::rpc::GrpcTransport transport;
  return &transport;
}
