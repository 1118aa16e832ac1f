#include <algorithm>
#include <array>

#include "base/library_code.h"
#include "base/parallel.h"
#include "base/strings.h"
#include "producers/planes.h"
#include "producers/reading/name_patterns.h"
#include "producers/xla_cpu/xla_cpu.h"

// The Python tracer of JAX and TensorFlow, and the data loaders that annotate themselves.
namespace xplainer::producers::python {
namespace {

constexpr std::array kLoaderRules = {
    NameRule{Role::kLoader,
             "enumerate(DataLoader)*|DataLoader|PyDataset|*DataLoaderIter*|*MpDeviceLoader*"}};

struct FrameRule {
  Role role;
  std::string_view files;
  std::string_view functions;
};

constexpr std::array kFrameRules = {
    FrameRule{Role::kLoader, "dataloader|data_loader|parallel_loader|iterator_ops|dataset_ops",
              "__next__"},
    // A prefetching thread or process hands its batches over through one of these.
    FrameRule{Role::kLoader, "queue|queues", "get"},
    FrameRule{Role::kLoader, "pool", "next"},
    FrameRule{Role::kSync, "<|api|dispatch",
              "block_until_ready|batched_block_until_ready|try_to_block|effects_barrier"},
    FrameRule{Role::kSync, "array", "__float__|__int__|__bool__|item"},
    FrameRule{Role::kBlockingCopy, "api", "device_get|_device_get"},
    FrameRule{Role::kBlockingCopy, "array", "_value|__array__|tolist"},
    FrameRule{Role::kBlockingCopy, "ops", "numpy|_numpy"},
    FrameRule{Role::kTransfer, "api", "device_put"},
};

// A frame is "$file.py:line function", or "$module function" for a built-in one, whose file is "<".
void ClassifyFrame(std::string_view name, SpanType& type) {
  type = {.role = Role::kLibraryFrame, .is_frame = true, .name = name.substr(1)};
  const std::string_view function = LastWord(name);
  const std::size_t suffix = name.find(".py:");
  const std::string_view file = suffix == std::string_view::npos ? "<" : name.substr(1, suffix - 1);
  const auto* rule = std::ranges::find_if(kFrameRules, [&](const FrameRule& each) {
    return MatchesAny(file, each.files) && MatchesAny(function, each.functions);
  });
  if (rule != kFrameRules.end()) {
    type.role = rule->role;
    type.from_queue = rule->role == Role::kLoader && MatchesAny(file, "queue|queues|pool");
    if (type.role == Role::kSync || type.role == Role::kBlockingCopy) type.function = function;
  } else if (name == "$gc collect") {
    type = {.role = Role::kUserFrame, .is_frame = true, .name = kGarbageCollection};
  } else if (IsLibraryModule(file)) {
    type.calls_back = CallsBack(file);
  } else {
    type.role = Role::kUserFrame;
    type.file = file;
  }
}

// JAX's runtime calls the user's code back. Where an op stands for that, all inside is the op's.
SpanType CallbackFrame(bool is_op) {
  return {.role = is_op ? Role::kInternal : Role::kAnnotation,
          .stated = true,
          .is_frame = true,
          .opaque = is_op,
          .name = kHostCallback};
}

class PythonProducer : public Producer {
 public:
  void Classify(const profile::Plane& threads, std::span<SpanType> types) const override {
    const bool callbacks_are_ops = xla_cpu::HasOps(threads);
    ParallelForEach(types.size(), [&](std::size_t i) {
      const std::string_view name = threads.event_types[i].name;
      if (name.starts_with('$') && types[i].unclaimed()) ClassifyFrame(name, types[i]);
      if (name.starts_with("$callback.py:") && name.ends_with(" _wrapped_callback"))
        types[i] = CallbackFrame(callbacks_are_ops);
      if (MatchesAny(name, "*MultiProcessingDataLoader*|*MpDeviceLoader*|*::Prefetch"))
        types[i].from_queue = true;
      // `xplainer run` makes these two.
      if (MatchesAny(name, "DataLoader|PyDataset")) types[i].function = name;
    });
    ClassifyByName(threads, kLoaderRules, types);
  }

  // Older profiles do not state their settings, but the frames give this tracer away.
  void ReadSettings(const profile::Space& space, Settings& settings,
                    Findings& /*findings*/) const override {
    for (const profile::Plane& plane : space.planes) {
      if (IsThreadPlane(plane) && HasTypeMatching(plane, "$*"))
        settings["python_frames"].insert("yes");
    }
  }
};

}  // namespace

const Producer& Get() {
  static const PythonProducer producer;
  return producer;
}

}  // namespace xplainer::producers::python
