#include "replay/step_stats.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <optional>
#include <set>
#include <string_view>

#include "base/strings.h"
#include "xplainer/run_metadata.pb.h"

namespace xplainer::replay {
namespace {

// The lists in which a device's nodes appear, from the most to the least exact.
enum class View : std::uint8_t { kStream, kAllStreams, kLaunches };

struct NodeList {
  Placement placement;
  View view = View::kLaunches;
  const pb::DeviceStepStats* stats = nullptr;
};

// Reads "/job:a/replica:0/task:0/device:GPU:0", "/gpu:0/stream:all" and the like.
std::optional<NodeList> ReadListName(const pb::DeviceStepStats& stats) {
  NodeList list{.stats = &stats};
  for (std::string_view part : Split(stats.device(), '/')) {
    if (part.empty()) continue;
    if (!list.placement.device.empty()) {
      const bool merged = part.starts_with("stream:all") || part.starts_with("memcpy");
      if (!merged && !part.starts_with("stream")) return std::nullopt;
      list.view = merged ? View::kAllStreams : View::kStream;
      break;
    }
    if (part.starts_with("job:") || part.starts_with("replica:") || part.starts_with("task:")) {
      list.placement.task.append("/").append(part);
    } else if (part.starts_with("device:")) {
      list.placement.device.append("/").append(part);
    } else if (part.starts_with("cpu:") || part.starts_with("gpu:")) {
      list.placement.device =
          fmt::format("/device:{}{}", part[0] == 'c' ? "CPU" : "GPU", part.substr(3));
    } else {
      return std::nullopt;
    }
  }
  if (list.placement.device.empty()) return std::nullopt;
  return list;
}

// A stream's name leaves out the task. False if several tasks have its device.
bool FindTask(NodeList& list, const std::set<Placement>& placed) {
  if (!list.placement.task.empty() || placed.empty()) return true;
  std::set<std::string> tasks;
  std::set<std::string> owners;
  for (const Placement& placement : placed) {
    tasks.insert(placement.task);
    if (placement.device == list.placement.device) owners.insert(placement.task);
  }
  const std::set<std::string>& candidates = owners.empty() ? tasks : owners;
  list.placement.task = *candidates.begin();
  return candidates.size() == 1;
}

std::vector<NodeList> ReadLists(const pb::StepStats& stats, Findings& findings) {
  std::vector<NodeList> lists;
  std::set<Placement> placed;
  for (const pb::DeviceStepStats& device : stats.dev_stats()) {
    if (device.node_stats().empty()) continue;
    if (std::optional<NodeList> list = ReadListName(device)) {
      if (!list->placement.task.empty()) placed.insert(list->placement);
      lists.push_back(std::move(*list));
    } else {
      findings.Info(FindingCode::kNotADevice,
                    fmt::format("The trace's list {} is no device's work, and is "
                                "not in the profile.",
                                device.device()));
    }
  }
  std::vector<NodeList> with_tasks;
  for (NodeList& list : lists) {
    if (FindTask(list, placed)) {
      with_tasks.push_back(std::move(list));
    } else {
      findings.Warn(FindingCode::kAmbiguousStream,
                    fmt::format("The trace does not say which task's {} its streams belong to, so "
                                "the profile has the times of launches, not of kernels.",
                                list.placement.device));
    }
  }
  return with_tasks;
}

// The label is "[notes] name = Op(inputs)".
std::string_view TypeInLabel(const pb::NodeExecStats& node) {
  // A transfer between tasks is listed like a node, but its label has another form.
  if (node.node_name() == "RecvTensor") return node.node_name();
  const std::string_view label = node.timeline_label();
  const std::size_t equals = label.find(" = ");
  const std::size_t bracket = label.find('(', equals);
  if (bracket == std::string_view::npos) return {};
  const std::string_view type = label.substr(equals + 3, bracket - equals - 3);
  return Contains(type, " ") ? std::string_view() : type;
}

// On a stream, the name is "name:Op" or "name", perhaps followed by "#arguments#" or "@@kernel".
std::string OpName(const pb::NodeExecStats& node,
                   const std::map<std::string_view, std::string_view>& types) {
  std::string_view name = node.node_name();
  name = name.substr(0, std::min(name.find('#'), name.find("@@")));
  if (Contains(name, ":")) return std::string(name);
  std::string_view type = TypeInLabel(node);
  if (const auto found = types.find(name); type.empty() && found != types.end()) {
    type = found->second;
  }
  return type.empty() ? std::string(name) : fmt::format("{}:{}", name, type);
}

// Nothing if the node has no time, or one that cannot be.
std::optional<NodeRun> TimesOf(const pb::NodeExecStats& node) {
  const bool exact = node.all_start_nanos() != 0;
  const std::int64_t unit_ns = exact ? 1 : 1000;
  const std::int64_t start = exact ? node.all_start_nanos() : node.all_start_micros();
  const std::int64_t length = exact ? std::max(node.all_end_rel_nanos(), node.op_end_rel_nanos())
                                    : std::max(node.all_end_rel_micros(), node.op_end_rel_micros());
  NodeRun run;
  if (start <= 0 || length < 0 || __builtin_add_overflow(start, length, &run.end_ns) ||
      __builtin_mul_overflow(run.end_ns, unit_ns, &run.end_ns)) {
    return std::nullopt;
  }
  run.start_ns = start * unit_ns;
  return run;
}

}  // namespace

std::map<Placement, std::vector<NodeRun>> ReadStepStats(const pb::StepStats& stats,
                                                        Findings& findings) {
  const std::vector<NodeList> lists = ReadLists(stats, findings);
  std::map<Placement, View> best;
  std::map<std::string_view, std::string_view> types;
  for (const NodeList& list : lists) {
    View& view = best.try_emplace(list.placement, list.view).first->second;
    view = std::min(view, list.view);
    if (list.view != View::kLaunches) continue;
    for (const pb::NodeExecStats& node : list.stats->node_stats()) {
      types[node.node_name()] = TypeInLabel(node);
    }
  }
  std::map<Placement, std::vector<NodeRun>> runs;
  for (const NodeList& list : lists) {
    if (list.view != best[list.placement]) {
      findings.Info(FindingCode::kCountedOnce,
                    fmt::format("{} has the times of its kernels and copies; the trace's other "
                                "lists of the same nodes are left out.",
                                list.placement.device));
      continue;
    }
    for (const pb::NodeExecStats& node : list.stats->node_stats()) {
      if (std::optional<NodeRun> run = TimesOf(node)) {
        run->name = OpName(node, types);
        runs[list.placement].push_back(std::move(*run));
      } else {
        findings.Warn(
            FindingCode::kUntimedNodes,
            fmt::format("Nodes of {} that have no valid time are left out.", list.stats->device()));
      }
    }
  }
  return runs;
}

}  // namespace xplainer::replay
