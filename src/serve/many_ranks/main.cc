// Asks every question of a job of many tiny ranks, for AddressSanitizer to watch. Such a job keeps
// no host in memory once it is read, so whatever still points into one is found.
//
// usage: many_ranks pytorch|xla RANKS

#include <fmt/format.h>

#include <chrono>
#include <fstream>
#include <set>

#include "base/strings.h"
#include "export/output.h"
#include "fleet/fleet.h"
#include "job/folders.h"
#include "serve/every_question.h"
#include "table/packing.h"
#include "xplainer/xplane.pb.h"

namespace xplainer::serve {
namespace {

// Each step loads a batch, multiplies, reduces over all ranks and waits for the device.
std::string PyTorchRank(int rank, int ranks) {
  constexpr int kSteps = 3;
  constexpr int kStepUs = 1000;
  const std::string group =
      fmt::format(R"(,"Collective name":"allreduce","In msg nelems":4096,"Out msg nelems":4096,)"
                  R"("Group size":{},"dtype":"Float","Process Group Name":"0")",
                  ranks);
  const std::string shapes =
      R"(,"Input type":["c10::BFloat16","c10::BFloat16"],"Input Dims":[[64,64],[64,64]])";
  std::string events;
  for (int step = 0; step < kSteps; ++step) {
    const auto add = [&](std::string_view category, std::string_view name, int at_us, int us,
                         int call = 0, std::string_view more = {}) {
      const bool on_gpu = category == "kernel";
      events += fmt::format(
          R"({}{{"ph":"{}","cat":"{}","name":"{}","pid":{},"tid":{},"ts":{},"dur":{},)"
          R"("args":{{"correlation":{}{}}}}})",
          events.empty() ? "" : ",\n", us > 0 ? "X" : "i", category, name, on_gpu ? 0 : 100,
          on_gpu ? 7 : 100, (step + 1) * kStepUs + at_us, us, step * kStepUs + call, more);
    };
    add("user_annotation", fmt::format("ProfilerStep#{}", step), 0, kStepUs);
    add("user_annotation", "enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__", 1, 200);
    add("python_function", "model.py(3): forward", 205, 30);
    add("cpu_op", "aten::mm", 210, 10, 0, shapes);
    add("cpu_instant_event", "[memory]", 211, 0, 0,
        R"(,"Bytes":64,"Addr":1,"Total Allocated":128,"Device Type":1,"Device Id":0)");
    add("cuda_runtime", "cudaLaunchKernel", 212, 4, 1);
    add("kernel", "gemm", 220, 400 + rank % 7, 1);
    add("cpu_op", "record_param_comms", 240, 10, 0, group);
    add("cuda_runtime", "cudaLaunchKernel", 242, 4, 2);
    add("kernel", "ncclDevKernel_AllReduce_Sum_f32", 630 + rank % 7, 300 - rank % 7, 2, group);
    add("cuda_runtime", "cudaStreamSynchronize", 260, 680, 3);
  }
  return fmt::format(
      R"({{"schemaVersion":1,"deviceProperties":[{{"id":0,"name":"NVIDIA H100 80GB HBM3"}}],)"
      R"("distributedInfo":{{"backend":"nccl","rank":{},"world_size":{}}},"traceEvents":[{}]}})",
      rank, ranks, events);
}

// A fuzzer's seed, under the rank's name. Only a file that is packed is let go after each reading.
void WriteXlaRank(int rank, const std::string& path) {
  pb::XSpace space;
  std::ifstream seed(std::string(XPLAINER_SOURCE_DIR "/fuzz/profile/") + (rank % 2 ? "tpu" : "gpu"),
                     std::ios::binary);
  if (!space.ParseFromIstream(&seed)) throw Error("cannot read the seed");
  space.clear_hostnames();
  space.add_hostnames(fmt::format("host{}", rank));
  exports::Output out(path, /*gzip=*/true);
  out.Write(space.SerializeAsString());
  out.Commit();
}

std::vector<Input> WriteJob(std::string_view producer, int ranks, const std::string& folder) {
  std::filesystem::create_directory(folder);
  std::vector<Input> files;
  for (int rank = 0; rank < ranks; ++rank) {
    const std::string stem = fmt::format("{}/rank{}", folder, rank);
    if (producer == "pytorch") {
      files.push_back(WriteInput(stem + ".pt.trace.json", PyTorchRank(rank, ranks)));
    } else {
      WriteXlaRank(rank, files.emplace_back(stem + ".xplane.pb.gz").path);
    }
  }
  return files;
}

// Those that cost too much for the fuzzer, or need a whole job.
std::vector<Question> FurtherQuestions(const Input& job, const ScratchFolder& scratch) {
  const Input merged{scratch.path() + "/merged.xplane.pb"};
  const Input history{scratch.path() + "/history"};
  return {
      {"report", {job}, {{"output", scratch.path() + "/report.html"}}},
      {"sql", {job}, {}},
      {"merge", {job}, {{"output", merged.path}}},
      {"convert", {merged}, {{"output", scratch.path() + "/converted.xplane.pb"}}},
      {"bench show", {job}, {}},
      {"bench add", {history, job}, {{"commit", "abc"}}},
      {"bench compare", {history, job}, {}},
  };
}

// As the Python package runs `fleet`: each file's part is packed, and gone before the next.
bool MergeFleet(const std::vector<Input>& files) {
  const Command& command = AnyCommand("fleet");
  analysis::Fleet fleet(analysis::Grouping::kScope, Pattern());
  for (const Input& file : files)
    fleet.Add(file.path, Unpack(Pack(Execute(command, Request(command, {file}, {})))));
  const Report report = fleet.Finish();
  WriteJson(report, [](std::string_view) {});
  return report.table("hosts").rows() == files.size();
}

// A refusal ends a command early, and so would leave its faults unseen.
bool AskEverything(std::string_view producer, int ranks) {
  const ScratchFolder scratch;
  const Input job{scratch.path() + "/job"};
  const std::vector<Input> files = WriteJob(producer, ranks, job.path);
  bool all_answered = true;
  auto began = std::chrono::steady_clock::now();
  const auto note = [&](std::string_view what, bool answered) {
    const std::chrono::duration<double> took =
        std::chrono::steady_clock::now() - std::exchange(began, std::chrono::steady_clock::now());
    fmt::print("{:5.1f} s  {}{}\n", took.count(), what, answered ? "" : " FAILED");
    std::fflush(stdout);
    all_answered = all_answered && answered;
  };
  std::vector<Question> questions = EveryQuestion({job}, files.front(), scratch);
  std::ranges::move(FurtherQuestions(job, scratch), std::back_inserter(questions));
  for (const Question& question : questions) {
    const bool needs_hlo =
        question.command == "hlo" ||
        std::ranges::count(question.options, Options::value_type("as", "pgle")) > 0;
    note(question.command, Answer(question, {}) || (needs_hlo && producer == "pytorch"));
  }
  note("fleet", MergeFleet(files));
  Router router = Viewing({job});
  for (const HttpRequest& request : EveryRoute()) {
    constexpr int kOk = 200;
    note(request.path, router.Route(request).status == kOk);
  }
  return all_answered;
}

}  // namespace
}  // namespace xplainer::serve

int main(int argc, char** argv) {
  const std::optional<int> ranks = argc == 3 ? xplainer::ParseNumber<int>(argv[2]) : std::nullopt;
  return ranks && xplainer::serve::AskEverything(argv[1], *ranks) ? 0 : 1;
}
