#include <algorithm>

#include "base/strings.h"
#include "base/wildcards.h"
#include "producers/producer.h"

// What PyTorch's names add to the roles that the importer states.
namespace xplainer::producers::pytorch {
namespace {

// A prefetching thread or process hands its batches over through one of these.
bool TakesFromQueue(std::string_view frame) {
  return (frame.ends_with("): get") && MatchesAny(frame, "*queue.py(*|*queues.py(*")) ||
         (frame.ends_with("): next") && Contains(frame, "pool.py("));
}

bool IsOfPyTorch(const profile::Plane& plane) {
  return plane.View(plane.Find(imports::fact::kProducer)) == imports::fact::kPyTorch;
}

// "Torch-Compiled Region: 0/1" is the second version of frame 0.
bool IsLaterVersion(std::string_view region) {
  const std::size_t slash = region.rfind('/');
  return slash != std::string_view::npos && ParseNumber<std::int64_t>(region.substr(slash + 1)) > 0;
}

class PyTorchProducer : public Producer {
 public:
  void Classify(const profile::Plane& threads, std::span<SpanType> types) const override {
    if (!IsOfPyTorch(threads)) return;
    // On a GPU it is a stream that waits for a collective, and the host goes on.
    const bool on_cpu = !threads.HasStatNamed(imports::fact::kCorrelationId);
    for (SpanType& type : types) {
      if (type.role == Role::kLoader) type.function = "DataLoader";
      if (type.role == Role::kLibraryFrame && TakesFromQueue(type.name))
        type = {.role = Role::kLoader, .stated = true, .from_queue = true, .name = type.name};
      if (type.role == Role::kCompile) type.recompiles = IsLaterVersion(type.function);
      if (type.role == Role::kProfilerStep) type.name = "ProfilerStep";
      if (type.role == Role::kOp && on_cpu && type.name.ends_with("functional::wait_tensor")) {
        type.role = Role::kSync;
        type.function = "wait_tensor";
        type.awaits = Awaited::kCollective;
      }
    }
  }

  Framework FrameworkOn(const profile::Plane& threads) const override {
    return IsOfPyTorch(threads) ? Framework::kPyTorch : Framework::kUnknown;
  }

  std::string_view RemedyForNoOps(const profile::Space& space) const override {
    if (std::ranges::none_of(space.planes, IsOfPyTorch)) return {};
    return "give torch.profiler the activities CPU and CUDA, and run the model in its active steps";
  }
};

}  // namespace

const Producer& Get() {
  static const PyTorchProducer producer;
  return producer;
}

}  // namespace xplainer::producers::pytorch
