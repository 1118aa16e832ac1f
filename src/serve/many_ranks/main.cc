// Asks every question of a job of many tiny ranks, for AddressSanitizer to watch.
//
// usage: many_ranks pytorch|xla RANKS packed|plain
//
// Packed files (JSON, or gzip) are unpacked for each reading, and in a large job let go after it,
// so whatever still points into a host is found. Plain XSpaces are read once for all questions,
// which is several times as quick.

#include <fmt/format.h>

#include <chrono>
#include <fstream>

#include "base/parallel.h"
#include "base/strings.h"
#include "export/output.h"
#include "fleet/fleet.h"
#include "import/formats.h"
#include "job/job.h"
#include "serve/every_question.h"
#include "table/packing.h"
#include "xplainer/xplane.pb.h"

namespace xplainer::serve {
namespace {

// Each step loads a batch, multiplies, reduces over all ranks and waits for the device.
std::string PyTorchRank(int rank, int ranks) {
  constexpr int kSteps = 2;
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

// One device of a fuzzer's seed, under the rank's name.
std::string XlaRank(int rank) {
  pb::XSpace space;
  std::ifstream seed(std::string(XPLAINER_SOURCE_DIR "/fuzz/profile/") + (rank % 2 ? "tpu" : "gpu"),
                     std::ios::binary);
  if (!space.ParseFromIstream(&seed)) throw Error("cannot read the seed");
  auto& planes = *space.mutable_planes();
  const auto is_second = [](const pb::XPlane& plane) { return plane.name().ends_with("PU:1"); };
  planes.erase(std::remove_if(planes.begin(), planes.end(), is_second), planes.end());
  space.clear_hostnames();
  space.add_hostnames(fmt::format("host{}", rank));
  return space.SerializeAsString();
}

struct JobShape {
  bool pytorch;
  int ranks;
  bool packed;
};

Input WriteRank(const JobShape& shape, int rank, const std::string& folder) {
  const std::string stem = fmt::format("rank{}", rank);
  const auto bytes =
      std::make_shared<std::string>(shape.pytorch ? PyTorchRank(rank, shape.ranks) : XlaRank(rank));
  if (shape.pytorch && shape.packed)
    return WriteInput(folder + "/" + stem + ".pt.trace.json", *bytes);
  const std::string path = folder + "/" + stem + (shape.packed ? ".xplane.pb.gz" : ".xplane.pb");
  exports::Output out(path, /*gzip=*/shape.packed);
  out.Write(imports::AsXSpace(std::make_shared<Source>(stem, bytes), {stem})->bytes());
  out.Commit();
  return {path};
}

// With those that cost too much for the fuzzer.
std::vector<Question> QuestionsOf(const Input& job, const Input& folder, const Input& one_rank,
                                  const ScratchFolder& scratch) {
  constexpr std::size_t kMostRanksReadOften = 129;
  const Input merged{scratch.path() + "/merged.xplane.pb"};
  const Input history{scratch.path() + "/history"};
  std::vector<Question> questions = EveryQuestion({job}, one_rank, scratch);
  std::ranges::find(questions, "merge", &Question::command)->options = {{"output", merged.path}};
  questions.insert(questions.end(),
                   {{"report", {job}, {{"output", scratch.path() + "/report.html"}}},
                    {"sql", {job}, {}},
                    {"convert", {merged}, {{"output", scratch.path() + "/converted.xplane.pb"}}},
                    {"bench add", {history, folder}, {{"commit", "abc"}}}});
  // These read a profile as `bench add` does, and each would read all the files again.
  if (job.held->job.hosts().size() <= kMostRanksReadOften)
    questions.insert(questions.end(),
                     {{"bench show", {folder}}, {"bench compare", {history, folder}}});
  return questions;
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
bool AskEverything(const JobShape& shape) {
  const ScratchFolder scratch;
  const Input folder{scratch.path() + "/job"};
  std::filesystem::create_directory(folder.path);
  std::vector<Input> files(static_cast<std::size_t>(shape.ranks));
  for (int rank = 0; Input & file : files) file = WriteRank(shape, rank++, folder.path);
  // It is opened once, as in Python. The viewer would open a folder's name again.
  const Input job = profile::Job({folder}, {}).Held(files.front());
  if (job.held->job.hosts().size() != files.size()) throw Error("the ranks are not one job");
  bool all_answered = true;
  auto began = std::chrono::steady_clock::now();
  const auto note = [&](std::string_view what, bool answered) {
    const std::chrono::duration<double> took =
        std::chrono::steady_clock::now() - std::exchange(began, std::chrono::steady_clock::now());
    fmt::print("{:5.1f} s  {}{}\n", took.count(), what, answered ? "" : " FAILED");
    std::fflush(stdout);
    all_answered = all_answered && answered;
  };
  for (const Question& question : QuestionsOf(job, folder, files.front(), scratch)) {
    const bool needs_hlo =
        question.command == "hlo" ||
        std::ranges::count(question.options, Options::value_type("as", "pgle")) > 0;
    note(question.command, Answer(question, {}) || (needs_hlo && shape.pytorch));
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
  using namespace xplainer;
  const std::vector<std::string_view> words(argv + 1, argv + argc);
  const std::optional<int> ranks = words.size() == 3 ? ParseNumber<int>(words[1]) : std::nullopt;
  if (!ranks) return 2;
  bool answered = false;
  // The tests run side by side, and idle threads would spin.
  WithThreads(1, [&] {
    answered = serve::AskEverything({words[0] == "pytorch", *ranks, words[2] == "packed"});
  });
  return answered ? 0 : 1;
}
