#include "producers/pytorch/pytorch.h"

#include <algorithm>

#include "base/parallel.h"
#include "producers/planes.h"
#include "producers/pytorch/allocations.h"
#include "producers/pytorch/cpu_ops.h"
#include "producers/pytorch/event_types.h"
#include "producers/pytorch/host_states.h"
#include "producers/pytorch/streams.h"
#include "producers/reading/lost_launches.h"
#include "producers/reading/reading.h"

namespace xplainer::producers::pytorch {
namespace {

bool HasCollectives(const profile::Plane& threads) {
  return threads.HasStatNamed(imports::fact::kCollective) &&
         std::ranges::any_of(threads.event_types, [](const profile::EventType& type) {
           return type.name.starts_with("gloo:");
         });
}

class PyTorchReader : public Reader {
 public:
  explicit PyTorchReader(Reading& reading) : reading_(reading), activity_(reading.activity) {}

  std::unique_ptr<ThreadTap> Tap(const profile::Plane& threads,
                                 std::span<const HostEventType> /*types*/) override {
    if (!IsOwn(threads)) return nullptr;
    has_host_collectives_ = has_host_collectives_ || HasCollectives(threads);
    if (!reading_.timeline() && !reading_.host_ops) return nullptr;
    return std::make_unique<Threads>(*this, threads);
  }

  void ReadDevices() override {
    cpu_ops_.Finish();
    for (const DevicePlane& device : reading_.device_planes) {
      if (device.producer == &Get()) ReadStreams(reading_, device, ops_);
    }
  }

  void FinishOps() override {
    if (reading_.timeline()) states_.Finish();
    if (has_host_collectives_ && !reading_.host_ops) {
      activity_.findings.Info("host_collectives",
                              "Gloo's collectives run on the host, and are not among the GPU's "
                              "work; --device CPU shows them");
    }
  }

  void FinishTimelines() override {
    if (!reading_.timeline()) return;
    for (Device& device : activity_.devices) BackdateQueuedWork(activity_, device);
    HostTimeline& host = activity_.host;
    for (BigArray<Marker>* list : {&host.markers, &host.optimizer_calls, &host.loader_calls})
      SortByRangeStart(*list);
    std::ranges::sort(lost_launches_ps_);
    for (Device& device : activity_.devices) {
      if (!device.on_host) MarkLostLaunches(activity_, lost_launches_ps_, device);
    }
  }

 private:
  // Takes every event of the host's threads, but for the user's own step markers.
  class Threads : public ThreadTap {
   public:
    Threads(PyTorchReader& reader, const profile::Plane& plane)
        : reader_(reader), facts_(FactsOfTypes(plane)) {
      const Pattern& marker = reader.reading_.options.step_marker;
      for (std::size_t i = 0; i < facts_.size(); ++i) {
        traits_.push_back({HostStates::Heeds(facts_[i].role) || facts_[i].lost_work,
                           marker.given() && marker.Matches(plane.event_types[i].name)});
      }
    }

    bool WantsType(std::uint32_t /*type*/) const override { return true; }

    bool Decode(std::size_t slot, const profile::ChunkReader& /*reader*/,
                const profile::Event& event, const profile::PickedStats& /*stats*/) override {
      const Traits traits = traits_[event.type];
      if (traits.heeded && !event.aggregated)
        batches_[slot].spans.emplace_back(event.type, event.range());
      return !traits.chosen_marker;
    }

    void Fold(std::size_t slot, const profile::ChunkRef& chunk) override {
      for (const auto& [type, range] : batches_[slot].spans)
        reader_.Add(chunk, type, facts_[type], range);
      batches_[slot].spans.clear();
    }

   private:
    struct Traits {
      bool heeded;
      bool chosen_marker;
    };
    struct alignas(128) Batch {
      std::vector<std::pair<std::uint32_t, TimeRange>> spans;
    };

    PyTorchReader& reader_;
    const std::vector<TypeFacts> facts_;
    std::vector<Traits> traits_;
    std::vector<Batch> batches_{FoldSlots()};
  };

  void Add(const profile::ChunkRef& chunk, std::uint32_t type, const TypeFacts& facts,
           TimeRange range) {
    if (reading_.host_ops && facts.is_op()) cpu_ops_.Add(chunk, type, facts, range);
    if (!reading_.timeline()) return;
    const std::string_view name = chunk.plane->event_types[type].name;
    if (HostStates::Heeds(facts.role)) states_.Add(*chunk.line, name, facts, range);
    HostTimeline& host = activity_.host;
    if (facts.role == Role::kProfilerStep)
      host.markers.push_back({range, "ProfilerStep", facts.step_number});
    if (facts.role == Role::kProgramStep)
      host.markers.push_back({range, "step", facts.step_number, MarkerSource::kFramework});
    if (facts.role == Role::kOptimizerStep) host.optimizer_calls.push_back({range, name});
    if (facts.role == Role::kLoader) host.loader_calls.push_back({range, name});
    if (facts.role == Role::kLostLaunch || facts.lost_work)
      lost_launches_ps_.push_back(range.start_ps);
  }

  Reading& reading_;
  Activity& activity_;
  Ops ops_{activity_};
  CpuOps cpu_ops_{reading_, ops_};
  HostStates states_{activity_};
  std::vector<std::int64_t> lost_launches_ps_;
  bool has_host_collectives_ = false;
};

Role RoleOf(const profile::Plane& plane, const profile::EventType& type) {
  return imports::RoleNamed(plane.View(plane.Find(type, imports::fact::kRole)));
}

class PyTorchProducer : public Producer {
 public:
  std::optional<std::vector<LineRole>> LinesOf(const profile::Plane& device) const override {
    if (!IsOwn(device)) return std::nullopt;
    std::vector<LineRole> roles;
    roles.reserve(device.lines.size());
    for (const profile::Line& line : device.lines) {
      roles.push_back(line.label().starts_with(imports::kStreamLine) ? LineRole::kKernels
                                                                     : LineRole::kIgnored);
    }
    return roles;
  }

  void Classify(const profile::Plane& threads, std::span<HostEventType> types) const override {
    if (!IsOwn(threads)) return;
    ParallelForEach(types.size(), [&](std::size_t i) {
      const Role role = RoleOf(threads, threads.event_types[i]);
      const bool marks = role == Role::kProfilerStep || role == Role::kProgramStep;
      const bool op = role == Role::kOp || role == Role::kRegion;
      types[i].role = marks ? HostRole::kFrameworkStep
                      : op  ? HostRole::kFrameworkOp
                            : HostRole::kRuntime;
    });
  }

  Framework FrameworkOn(const profile::Plane& threads) const override {
    return IsOwn(threads) ? Framework::kPyTorch : Framework::kUnknown;
  }

  bool RanOpsOn(const profile::Plane& threads) const override {
    return IsOwn(threads) && std::ranges::any_of(threads.event_types, [&](const auto& type) {
             return RoleOf(threads, type) == Role::kOp;
           });
  }

  std::string_view RemedyForNoOps(const profile::Space& space) const override {
    if (std::ranges::none_of(space.planes, IsOwn)) return {};
    return "give torch.profiler the activities CPU and CUDA, and run the model in its active steps";
  }

  std::optional<Site> Identify(const EncodedEvent& event, LineRole line,
                               xla::OpCatalog& catalog) const override {
    if (!IsOwn(*event.plane)) return std::nullopt;
    const TypeFacts facts(*event.plane, event.plane->event_types[event.type]);
    if (!facts.is_op() && (!facts.is_device_work() || line != LineRole::kKernels))
      return std::nullopt;
    return Ops(catalog.activity()).SiteOf(*event.plane, event.type, facts);
  }

  std::unique_ptr<Reader> NewReader(Reading& reading) const override {
    if (std::ranges::none_of(reading.space.planes, IsOwn)) return nullptr;
    return std::make_unique<PyTorchReader>(reading);
  }

  void ReadAllocations(const profile::Space& space, const std::stop_token& stop,
                       Allocations& allocations) const override {
    pytorch::ReadAllocations(space, stop, allocations);
  }

  void ReadSettings(const profile::Space& space, Settings& settings,
                    Findings& /*findings*/) const override {
    for (const profile::Plane& plane : space.planes) {
      for (const profile::Stat& stat : plane.stats) {
        const std::string_view name = plane.NameOf(stat);
        if (name.starts_with(imports::fact::kSetting)) {
          settings[std::string(name.substr(imports::fact::kSetting.size()))].insert(
              plane.Text(stat));
        } else if (name == imports::fact::kWorldSize) {
          settings["world_size"].insert(plane.Text(stat));
        } else if (name == imports::fact::kRank) {
          settings["ranks"].insert(plane.Text(stat));
        }
      }
    }
  }
};

}  // namespace

const Producer& Get() {
  static const PyTorchProducer producer;
  return producer;
}

}  // namespace xplainer::producers::pytorch
