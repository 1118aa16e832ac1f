#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "activity/activity.h"

// Says what a step would take if some of its work took another time. docs/whatif.md has the model.
namespace xplainer::simulation {

// Work that is scaled as one. The caller numbers it, from 1.
using Label = std::uint32_t;
inline constexpr Label kUnlabelled = 0;
inline constexpr std::uint32_t kNone = UINT32_MAX;

// How the caller names one host's work.
struct Labels {
  std::function<Label(std::uint32_t site)> of_site;
  std::function<Label(const activity::HostState&)> of_state;
};

enum class LaneKind : std::uint8_t { kHost, kDevice, kLoader };

// A thread, a stream or a loader, which does its tasks one after another.
struct Lane {
  LaneKind kind;
  std::string host;
  std::string name;
  // Numbers the job's devices, and apart from them its hosts.
  std::uint32_t rank;
  // When it had done what precedes its block.
  std::int64_t ready_ps = -kFarthestPs;
  // How far its host's clock is ahead of the job's.
  std::int64_t skew_ps = 0;
};

struct Task {
  TimeRange recorded;
  double ps;
  Label label;
  std::uint32_t lane;
  std::int32_t step;  // Counted from its block's first.
};

// A task can start `lag_ps` after another has ended.
struct Dependency {
  // kNone stands for the last task that `lane` has up to `step`, which precedes the block.
  std::uint32_t from;
  std::uint32_t to;
  double lag_ps = 0;
  Label label = kUnlabelled;  // Of the lag.
  // It makes a device wait for its communication.
  bool exposes = false;
  std::uint32_t lane = 0;
  std::int32_t step = 0;
};

// One device's part in a collective.
struct Member {
  std::uint32_t arrival;
  std::uint32_t transfer;
  std::uint32_t site;
  // Equal for those that met.
  std::uint32_t instance = kNone;
};

// Some steps in a row, which are simulated as if they repeated for ever.
struct Block {
  // Those that every host has. Earlier and later tasks are left out.
  std::int32_t first_step = 0;
  std::int32_t last_step = 0;
  std::vector<std::int64_t> numbers;  // By step.
  // How many of the job's steps it stands for.
  double weight = 0;
  // It is the only step of several hosts. Nothing brought them into line, so it is played once, and
  // each starts when it did.
  bool lone = false;

  std::vector<Lane> lanes;
  std::vector<Task> tasks;
  std::vector<Dependency> dependencies;
  std::vector<Member> members;

  std::uint32_t Add(const Task& task) {
    tasks.push_back(task);
    return static_cast<std::uint32_t>(tasks.size() - 1);
  }
};

// What the graph had to guess.
struct Guesses {
  bool inferred_waits = false;
  bool unknown_launches = false;
  // The most time in a step that any host spends in sends and receives that name no peer.
  double peerless_ps = 0;
  // The ranks meet only in collectives on the host, which are not among their devices' work.
  bool meet_on_host = false;
};

}  // namespace xplainer::simulation
