#include "hlo/collective.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/strings.h"
#include "hlo/attributes.h"
#include "wire/fields.h"

namespace xplainer::hlo {
namespace {

constexpr int kLongestAsyncChain = 8;
constexpr int kDeepestWrapper = 3;
constexpr std::string_view kTransferType = "_xla_megascale_transfer_type";
constexpr std::string_view kRendezvous = "_xla_host_transfer_rendezvous";

// An operation's start gives a tuple of its operand, its result and bookkeeping.
std::optional<double> ResultBytes(std::string_view opcode, const Shape& shape) {
  if (shape.members.empty()) return shape.Bytes();
  if (opcode.starts_with("send") || opcode.starts_with("recv")) return shape.members[0].Bytes();
  const bool repeats_operand = opcode.ends_with("-start") && opcode != "all-reduce-start";
  return repeats_operand && shape.members.size() > 1 ? shape.members[1].Bytes() : shape.Bytes();
}

// From "ALL_REDUCE" or "ONE_TO_ONE".
std::string_view KindOfTransferType(std::string_view type) {
  if (type.empty()) return {};
  if (type == "BROADCAST") return "collective-broadcast";
  const std::string_view kind = CollectiveKindInName(Lower(type));
  return kind.empty() ? "send-recv" : kind;
}

// Looks for the collective inside a fusion or an asynchronous call.
class WrapperSearch {
 public:
  explicit WrapperSearch(const Module& module) : module_(module) {}

  const Instruction* In(const Instruction& wrapper) {
    Visit(wrapper, 0);
    // A matmul that carries a step of a collective along is there to hide it.
    return multiplies_ ? nullptr : found_;
  }

 private:
  void Visit(const Instruction& wrapper, int depth) {
    const std::vector<const Computation*> called = module_.Called(wrapper);
    if (called.empty()) return;
    // Only one inner wrapper is followed, so that shared computations cannot multiply the work.
    const Instruction* inner = nullptr;
    for (const Instruction& part : called.front()->instructions) {
      multiplies_ = multiplies_ || part.opcode == "dot" || part.opcode == "convolution";
      if (!CollectiveKind(part.opcode).empty() && !IsHostTransfer(part)) found_ = &part;
      if (part.opcode == "call" || part.opcode == "fusion") inner = &part;
    }
    if (found_ == nullptr && inner != nullptr && depth < kDeepestWrapper) Visit(*inner, depth + 1);
  }

  const Module& module_;
  const Instruction* found_ = nullptr;
  bool multiplies_ = false;
};

Collective Described(std::string_view opcode, std::string_view kind, const Shape& shape,
                     ReplicaGroups replicas, bool unknown_peers) {
  Collective described{.payload_bytes = ResultBytes(opcode, shape),
                       .groups = std::move(replicas.groups),
                       .axis = unknown_peers ? "dcn" : std::move(replicas.axis),
                       .ragged = kind == "ragged-all-to-all",
                       .unknown_peers = unknown_peers};
  if (IsPointToPoint(kind)) {
    described.group_size = 2;
  } else if (!described.groups.empty() && !described.groups.front().empty()) {
    described.group_size = std::ssize(described.groups.front());
  }
  return described;
}

}  // namespace

std::string_view CollectiveKind(std::string_view text) {
  static constexpr std::array<std::string_view, 9> kKinds = {"all-reduce",
                                                             "all-gather",
                                                             "reduce-scatter",
                                                             "all-to-all",
                                                             "ragged-all-to-all",
                                                             "collective-permute",
                                                             "collective-broadcast",
                                                             "send",
                                                             "recv"};
  if (text.starts_with("all-reduce-scatter")) return "reduce-scatter";
  for (const std::string_view kind : kKinds) {
    if (text.starts_with(kind) && Contains("-. ", text.substr(kind.size(), 1))) return kind;
  }
  return {};
}

std::string_view CollectiveKindInName(std::string_view name) {
  std::string stem(name.substr(0, name.find('.')));
  std::ranges::replace(stem, '_', '-');
  if (stem.starts_with("psum-scatter")) return "reduce-scatter";
  if (stem.starts_with("psum") || stem == "pmax" || stem == "pmin") return "all-reduce";
  return stem.starts_with("ppermute") ? "collective-permute" : CollectiveKind(stem);
}

std::string_view CollectiveKind(const Instruction& collective) {
  return IsHostTransfer(collective) ? MegascaleTransferOf(collective).kind
                                    : CollectiveKind(collective.opcode);
}

bool IsHostTransfer(const Instruction& instruction) {
  return wire::FindInteger(instruction.bytes, 47) != 0;
}

MegascaleTransfer MegascaleTransferOf(const Instruction& instruction) {
  const std::string_view kind = KindOfTransferType(FrontendAttribute(instruction, kTransferType));
  if (kind.empty() || !IsHostTransfer(instruction)) return {};
  return {kind, FrontendAttribute(instruction, kRendezvous)};
}

MegascaleTransfer MegascaleTransferOf(std::string_view instruction_text) {
  if (!Contains(instruction_text, "is_host_transfer=true")) return {};
  const std::string_view kind = KindOfTransferType(ValueOf(instruction_text, kTransferType));
  if (kind.empty()) return {};
  return {kind, ValueOf(instruction_text, kRendezvous)};
}

const Instruction* CollectiveIn(const Module& module, const Instruction& instruction) {
  const Instruction* start = &instruction;
  for (int i = 0; i < kLongestAsyncChain &&
                  (start->opcode.ends_with("-done") || start->opcode == "async-update");
       ++i) {
    const std::vector<const Instruction*> operands = module.Operands(*start);
    if (operands.empty() || operands.front()->opcode == "get-tuple-element") break;
    start = operands.front();
  }
  if (!CollectiveKind(start->opcode).empty())
    return CollectiveKind(*start).empty() ? nullptr : start;
  if (start->opcode != "fusion" && start->opcode != "async-start") return nullptr;
  return WrapperSearch(module).In(*start);
}

Collective DescribeCollective(const Module& module, const Instruction& collective) {
  const std::string_view kind = CollectiveKind(collective);
  Collective described = Described(collective.opcode, kind, collective.shape(),
                                   ReadReplicaGroups(collective), IsHostTransfer(collective));
  if (described.unknown_peers) return described;
  described.device_groups = AssignedGroups(module, collective, described.groups);
  if (IsPointToPoint(kind)) return described;
  if (!described.device_groups.empty()) {
    described.group_size = std::ssize(described.device_groups.front());
  } else if (!described.group_size && module.DeviceCount() > 0) {
    described.group_size = module.DeviceCount();
  }
  return described;
}

Collective DescribeCollective(const InstructionText& collective) {
  const std::string_view unknown_peers = MegascaleTransferOf(collective.rest).kind;
  std::string_view kind = unknown_peers.empty() ? CollectiveKind(collective.opcode) : unknown_peers;
  if (kind.empty()) kind = CollectiveKindInName(collective.name);
  return Described(collective.opcode, kind, collective.shape, ParseReplicaGroups(collective.rest),
                   !unknown_peers.empty());
}

bool IsPointToPoint(std::string_view kind) {
  return kind == "collective-permute" || kind == "send" || kind == "recv" || kind == "send-recv";
}

double AlgorithmBytes(std::string_view kind, double payload_bytes, double group_size) {
  return kind == "reduce-scatter" ? payload_bytes * group_size : payload_bytes;
}

double BusBytes(std::string_view kind, double payload_bytes, double group_size) {
  if (IsPointToPoint(kind) || kind == "collective-broadcast" || kind == "reduce")
    return payload_bytes;
  return (kind == "all-reduce" ? 2 : 1) * AlgorithmBytes(kind, payload_bytes, group_size) *
         (group_size - 1) / group_size;
}

}  // namespace xplainer::hlo
