#include "rpc/capture.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <filesystem>
#include <optional>
#include <random>
#include <thread>
#include <utility>

#include "base/file.h"
#include "base/findings.h"
#include "base/strings.h"
#include "base/units.h"
#include "rpc/transport.h"
#include "table/columns.h"
#include "xplainer/error.h"
#include "xplainer/profiler_service.pb.h"
#include "xplainer/replay_log.pb.h"

namespace xplainer::rpc {
namespace {

namespace fs = std::filesystem;

// A new run folder, which is removed again if it stays empty.
class RunFolder {
 public:
  explicit RunFolder(const std::string& log_folder) {
    const fs::path root = fs::absolute(log_folder) / "plugins" / "profile";
    std::error_code error;
    for (fs::path folder = root; !fs::exists(folder, error) && !error;
         folder = folder.parent_path()) {
      made_.push_back(folder);
    }
    fs::create_directories(root, error);
    // Run folders are named by the second, so a taken name moves on to the next.
    for (std::time_t time = std::time(nullptr); !error; ++time) {
      path_ = root / Stamp(time);
      if (fs::create_directory(path_, error)) break;
    }
    if (error) {
      throw Error(fmt::format("{}: cannot make a run folder in it: {}; give -o another folder",
                              log_folder, error.message()));
    }
    // A server remembers an id that was terminated, and would end the next capture of it at once.
    session_id_ = fmt::format("{}_{:08x}", path_.filename().string(), std::random_device()());
    made_.insert(made_.begin(), {server_path(), path_});
  }
  RunFolder(const RunFolder&) = delete;
  RunFolder& operator=(const RunFolder&) = delete;

  ~RunFolder() {
    std::error_code not_empty;
    for (const fs::path& folder : made_) fs::remove(folder, not_empty);
  }

  const fs::path& path() const { return path_; }
  const std::string& session_id() const { return session_id_; }
  // Where a server puts a profile that it does not send.
  fs::path server_path() const { return path_.parent_path() / session_id_; }

 private:
  static std::string Stamp(std::time_t time) {
    std::tm local{};
    localtime_r(&time, &local);
    std::array<char, 32> text{};
    return {text.data(), std::strftime(text.data(), text.size(), "%Y_%m_%d_%H_%M_%S", &local)};
  }

  fs::path path_;
  std::string session_id_;
  std::vector<fs::path> made_;  // Innermost first.
};

struct HostResult {
  std::optional<std::string> file;
  std::optional<std::uintmax_t> size_bytes;
  std::optional<std::string> error;
  bool empty = false;
  bool ended_early = false;
};

// "localhost_9012", as TensorFlow's own client names a host's file.
std::string FileStem(const Address& host) {
  std::string stem = host.text();
  std::erase_if(stem, [](char c) { return c == '[' || c == ']'; });
  std::ranges::replace(stem, ':', '_');
  return stem;
}

std::string ProfileRequestFor(const Address& host, const CaptureSettings& settings,
                              const RunFolder& run) {
  pb::ProfileRequest request;
  request.set_duration_ms(static_cast<std::uint64_t>(settings.duration.count()));
  request.set_repository_root(run.path().parent_path());
  request.set_session_id(run.session_id());
  request.set_host_name(FileStem(host));
  request.set_emit_xspace(true);
  pb::ProfileOptions& options = *request.mutable_opts();
  options.set_version(1);
  options.set_duration_ms(request.duration_ms());
  options.set_include_dataset_ops(true);
  options.set_host_tracer_level(2);
  options.set_device_tracer_level(1);
  options.set_python_tracer_level(settings.trace_python ? 1 : 0);
  options.set_enable_hlo_proto(true);
  return request.SerializeAsString();
}

std::string ExplainFailure(const replay::Reply& reply, const CaptureSettings& settings) {
  const std::string status = replay::DescribeStatus(reply.code, reply.message);
  switch (reply.code) {
    case pb::CallStatus::DEADLINE_EXCEEDED:
      return fmt::format(
          "no profile came within {} of the capture's end; check the job, or raise --timeout",
          FormatSeconds(std::chrono::duration<double>(settings.timeout).count()));
    case pb::CallStatus::UNAVAILABLE:
    case pb::CallStatus::UNIMPLEMENTED:
      return status +
             "; check that the job is running, and has called jax.profiler.start_server or "
             "tf.profiler.experimental.server.start with this port";
    default:
      return status + "; check that no other capture of this job is running";
  }
}

replay::Reply FetchProfile(const Address& host, const CaptureSettings& settings,
                           const RunFolder& run, const std::stop_token& stop, HostResult& result) {
  const auto channel = LoadTransport().Connect(host.text());
  const auto began = std::chrono::steady_clock::now();
  const auto profile =
      channel->Start("/tensorflow.ProfilerService/Profile", ProfileRequestFor(host, settings, run),
                     settings.duration + settings.timeout);
  if (auto reply = replay::AwaitReply(*profile, stop)) return std::move(*reply);

  result.ended_early = std::chrono::steady_clock::now() - began < settings.duration;
  pb::TerminateRequest request;
  request.set_session_id(run.session_id());
  const auto terminate = channel->Start("/tensorflow.ProfilerService/Terminate",
                                        request.SerializeAsString(), settings.timeout);
  return profile->Wait(settings.timeout).value_or(replay::Reply{pb::CallStatus::DEADLINE_EXCEEDED});
}

pb::ProfileResponse DecodeProfile(const replay::Reply& reply, const CaptureSettings& settings) {
  if (reply.code != 0) throw Error(ExplainFailure(reply, settings));
  pb::ProfileResponse response;
  if (!response.ParseFromString(reply.body)) {
    throw Error("its answer is not a profiler's; check the address");
  }
  return response;
}

void CaptureHost(const Address& host, const CaptureSettings& settings, const RunFolder& run,
                 const std::stop_token& stop, HostResult& result) {
  const pb::ProfileResponse response =
      DecodeProfile(FetchProfile(host, settings, run, stop, result), settings);
  result.empty = response.empty_trace();
  const fs::path file = run.path() / (FileStem(host) + ".xplane.pb");
  if (!response.xspace().empty()) {
    OutputFile out(file);
    out.Write(response.xspace());
    out.Commit();
  } else if (const fs::path written = run.server_path() / file.filename(); fs::exists(written)) {
    fs::rename(written, file);
  } else if (response.empty_trace() || response.has_xspace()) {
    throw Error("it recorded nothing; capture while the job is at work, or for longer");
  } else {
    throw Error(fmt::format(
        "it did not send its profile, as TensorFlow 2.19 and older do not, but wrote "
        "{} on its own machine; copy that file, or give -o a folder that both can reach",
        written.string()));
  }
  result.size_bytes = fs::file_size(file);
  result.file = fs::path(settings.log_folder) / "plugins" / "profile" / run.path().filename() /
                file.filename();
}

Report CaptureReport(const std::vector<Address>& hosts, const std::vector<HostResult>& results) {
  Table table("hosts", {column::Text("host"), column::Text("status"), column::Bytes("size_bytes"),
                        column::Text("file"), column::Detail(column::Text("error"))});
  Findings findings;
  std::vector<std::string> errors;
  for (std::size_t i = 0; i < hosts.size(); ++i) {
    const HostResult& result = results[i];
    const std::string host = hosts[i].text();
    table.AddRow(
        {host, result.error ? "failed" : "captured", result.size_bytes, result.file, result.error});
    if (result.error) {
      findings.Fail(FindingCode::kHostFailed, errors.emplace_back(host + ": " + *result.error));
      continue;
    }
    if (result.empty) {
      findings.Warn(FindingCode::kEmptyTrace,
                    host + " recorded no events; capture while the job is at work.");
    }
    if (result.ended_early) {
      findings.Info(FindingCode::kEndedEarly,
                    "The capture was interrupted, and holds what came before.");
    }
  }
  if (errors.size() == hosts.size()) throw Error(Listed(errors, 3));
  return {.tables = {std::move(table)},
          .findings = findings.list(),
          .outcome = errors.empty() ? Outcome::kFine : Outcome::kFailed};
}

}  // namespace

Report Capture(const CaptureSettings& settings, const std::stop_token& stop) {
  LoadTransport();
  const RunFolder run(settings.log_folder);
  std::vector<HostResult> results(settings.hosts.size());
  {
    // A thread for each host, which mostly waits, so that each file is saved as it arrives.
    std::vector<std::jthread> threads;
    threads.reserve(results.size());
    for (std::size_t i = 0; i < results.size(); ++i) {
      threads.emplace_back([&, i] {
        try {
          CaptureHost(settings.hosts[i], settings, run, stop, results[i]);
        } catch (const std::exception& error) {
          results[i].error = error.what();
        }
      });
    }
  }
  return CaptureReport(settings.hosts, results);
}

}  // namespace xplainer::rpc
