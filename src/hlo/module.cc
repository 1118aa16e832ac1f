#include "hlo/module.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/library_code.h"
#include "base/parallel.h"
#include "base/strings.h"
#include "wire/fields.h"

namespace xplainer::hlo {
namespace {

void ReadInstruction(Instruction& instruction) {
  for (const wire::Field& field : wire::Fields(instruction.bytes)) {
    switch (field.tag) {
      case wire::BytesTag(1):
        instruction.name = field.bytes;
        break;
      case wire::BytesTag(2):
        instruction.opcode = field.bytes;
        break;
      case wire::BytesTag(7):
        instruction.metadata = field.bytes;
        break;
      case wire::VarintTag(35):
        instruction.id = field.integer();
        break;
      case wire::VarintTag(38):
      case wire::BytesTag(38):
        instruction.calls = true;
        break;
      default:
        break;
    }
  }
}

// The stack frame index counts from 1.
std::string_view Numbered(const std::vector<std::string_view>& list, std::int64_t number) {
  const auto index = static_cast<std::size_t>(number) - 1;
  return index < list.size() ? list[index] : std::string_view();
}

}  // namespace

Shape Instruction::shape() const { return ReadShape(wire::FindBytes(bytes, 3)); }
std::string_view Instruction::op_name() const { return wire::FindBytes(metadata, 2); }
std::string_view Instruction::op_type() const { return wire::FindBytes(metadata, 1); }
std::string_view Instruction::fusion_kind() const { return wire::FindBytes(bytes, 11); }
std::string_view Instruction::custom_call_target() const { return wire::FindBytes(bytes, 28); }

const Instruction* Computation::root() const {
  const auto found = std::find_if(instructions.rbegin(), instructions.rend(),
                                  [&](const Instruction& each) { return each.id == root_id; });
  if (found != instructions.rend()) return &*found;
  return instructions.empty() ? nullptr : &instructions.back();
}

Module::Module(std::string_view hlo_proto)
    : bytes_(wire::FindBytes(hlo_proto, 1)), buffer_assignment_(wire::FindBytes(hlo_proto, 3)) {
  std::vector<std::string_view> computations;
  for (const wire::Field& field : wire::Fields(bytes_)) {
    if (field.tag == wire::BytesTag(1)) name_ = field.bytes;
    if (field.tag == wire::BytesTag(3)) computations.push_back(field.bytes);
    if (field.tag == wire::VarintTag(6)) entry_id_ = field.integer();
    if (field.tag == wire::BytesTag(8)) aliases_ = field.bytes;
    if (field.tag == wire::BytesTag(15)) device_assignment_ = field.bytes;
    if (field.tag == wire::BytesTag(22)) payloads_.push_back(field.bytes);
    if (field.tag == wire::BytesTag(17)) {
      files_ = wire::RepeatedBytes(field.bytes, 1);
      locations_ = wire::RepeatedBytes(field.bytes, 3);
      frames_ = wire::RepeatedBytes(field.bytes, 4);
    }
  }
  ReadComputations(computations);
  instruction_by_name_.Reserve(instructions_.size());
  for (std::uint32_t i = 0; i < instructions_.size(); ++i) {
    const std::string_view name = instructions_[i].name;
    const std::size_t hash = Hash()(name);
    if (Find(name, hash) == nullptr) instruction_by_name_.Add(hash, i);
  }
}

void Module::ReadComputations(const std::vector<std::string_view>& messages) {
  std::vector<std::size_t> ends;
  for (const std::string_view message : messages) {
    const auto index = static_cast<std::uint32_t>(computations_.size());
    Computation& computation = computations_.emplace_back();
    for (const wire::Field& field : wire::Fields(message)) {
      if (field.tag == wire::BytesTag(1)) computation.name = field.bytes;
      if (field.tag == wire::BytesTag(2))
        instructions_.push_back({.bytes = field.bytes, .computation = index});
      if (field.tag == wire::VarintTag(5)) computation.id = field.integer();
      if (field.tag == wire::VarintTag(6)) computation.root_id = field.integer();
    }
    computation_by_id_[computation.id] = index;
    ends.push_back(instructions_.size());
  }
  for (std::size_t i = 0, begin = 0; i < ends.size(); begin = ends[i++]) {
    computations_[i].instructions = std::span(instructions_).subspan(begin, ends[i] - begin);
  }
  ParallelForEach(instructions_.size(), [&](std::size_t i) { ReadInstruction(instructions_[i]); });
}

const Instruction* Module::Find(std::string_view instruction_name, std::size_t hash) const {
  const std::uint32_t found = instruction_by_name_.Find(
      hash, [&](std::uint32_t place) { return instructions_[place].name == instruction_name; });
  return found == ListIndex::kNone ? nullptr : &instructions_[found];
}

const Instruction* Module::FindById(std::int64_t id) const {
  const auto place_of = [&](std::int64_t wanted) {
    return instruction_by_id_.Find(
        Hash()(wanted), [&](std::uint32_t place) { return instructions_[place].id == wanted; });
  };
  std::call_once(ids_indexed_, [&] {
    instruction_by_id_.Reserve(instructions_.size());
    for (std::size_t i = instructions_.size(); i-- > 0;) {
      const std::int64_t own = instructions_[i].id;
      if (place_of(own) == ListIndex::kNone) instruction_by_id_.Add(Hash()(own), i);
    }
  });
  const std::uint32_t found = place_of(id);
  return found == ListIndex::kNone ? nullptr : &instructions_[found];
}

const Instruction* Module::Sibling(const Instruction& instruction, std::int64_t id) const {
  const Instruction* found = FindById(id);
  if (found != nullptr && found->computation == instruction.computation) return found;
  // Some versions leave out the computation's id, which is the high half of an instruction's.
  return FindById((instruction.id & ~std::int64_t{UINT32_MAX}) | id);
}

const Computation* Module::Entry() const {
  const auto found = computation_by_id_.find(entry_id_);
  return found == computation_by_id_.end() ? nullptr : &computations_[found->second];
}

bool Module::InEntry(const Instruction& instruction) const {
  return computations_[instruction.computation].id == entry_id_;
}

std::vector<const Instruction*> Module::Sequence(std::int64_t computation_id) const {
  std::vector<const Instruction*> sequence;
  const auto found = computation_by_id_.find(computation_id);
  if (found == computation_by_id_.end()) return sequence;
  for (const std::string_view entry : wire::RepeatedBytes(wire::FindBytes(bytes_, 7), 1)) {
    if (wire::FindInteger(entry, 1) != computation_id) continue;
    for (const std::int64_t id : wire::RepeatedIntegers(wire::FindBytes(entry, 2), 1)) {
      const Instruction* instruction = FindById(id);
      if (instruction != nullptr && instruction->computation == found->second)
        sequence.push_back(instruction);
    }
  }
  if (!sequence.empty()) return sequence;
  for (const Instruction& instruction : computations_[found->second].instructions)
    sequence.push_back(&instruction);
  return sequence;
}

std::vector<const Instruction*> Module::Operands(const Instruction& instruction) const {
  std::vector<const Instruction*> operands;
  for (const std::int64_t id : wire::RepeatedIntegers(instruction.bytes, 36)) {
    if (const Instruction* operand = Sibling(instruction, id)) operands.push_back(operand);
  }
  return operands;
}

std::vector<const Computation*> Module::Called(const Instruction& instruction) const {
  std::vector<const Computation*> called;
  if (!instruction.calls) return called;
  for (const std::int64_t id : wire::RepeatedIntegers(instruction.bytes, 38)) {
    const auto found = computation_by_id_.find(id);
    if (found != computation_by_id_.end()) called.push_back(&computations_[found->second]);
  }
  return called;
}

std::vector<const Instruction*> Module::Users(const Instruction& instruction) const {
  std::call_once(uses_indexed_, [&] {
    uses_.clear();
    for (const Instruction& user : instructions_) {
      for (const Instruction* operand : Operands(user)) uses_.emplace_back(operand, &user);
    }
    std::ranges::sort(uses_);
    uses_.erase(std::ranges::unique(uses_).begin(), uses_.end());
  });
  std::vector<const Instruction*> users;
  for (const auto& use : std::ranges::equal_range(uses_, &instruction, {},
                                                  [](const auto& each) { return each.first; })) {
    users.push_back(use.second);
  }
  return users;
}

const Instruction* Module::Caller(const Instruction& instruction) const {
  std::call_once(callers_indexed_, [&] {
    callers_.resize(computations_.size());
    for (const Instruction& caller : instructions_) {
      for (const Computation* called : Called(caller))
        callers_[static_cast<std::size_t>(called - computations_.data())] = &caller;
    }
  });
  return callers_[instruction.computation];
}

// Newer versions keep the settings that several instructions share in the module.
std::string_view Module::BackendConfig(const Instruction& instruction) const {
  const std::string_view payload = wire::FindBytes(instruction.bytes, 99);
  if (payload.empty()) return wire::FindBytes(instruction.bytes, 43);
  const auto shared = static_cast<std::size_t>(wire::FindInteger(payload, 2, -1));
  return shared < payloads_.size() ? payloads_[shared] : wire::FindBytes(payload, 1);
}

const Instruction& Module::Representative(const Instruction& instruction) const {
  const Instruction* last_named = &instruction;
  if (instruction.opcode != "fusion" || !instruction.op_name().empty()) return *last_named;
  for (const Computation* body : Called(instruction)) {
    for (const Instruction& part : body->instructions) {
      if (part.op_name().empty() || part.opcode == "parameter") continue;
      if (part.opcode == "dot" || part.opcode == "convolution") return part;
      last_named = &part;
    }
  }
  return *last_named;
}

// Calls visit(file, line) for each frame, from the innermost, until it returns true.
template <class Visit>
void Module::WalkStack(const Instruction& instruction, Visit visit) const {
  constexpr int kDeepestStack = 256;
  const std::string_view own = wire::FindBytes(instruction.metadata, 3);
  if (!own.empty() && visit(own, wire::FindInteger(instruction.metadata, 4))) return;
  std::int64_t number = wire::FindInteger(instruction.metadata, 15);
  for (int depth = 0; depth < kDeepestStack && number > 0; ++depth) {
    const std::string_view frame = Numbered(frames_, number);
    const std::string_view location = Numbered(locations_, wire::FindInteger(frame, 1));
    const std::string_view file = Numbered(files_, wire::FindInteger(location, 1));
    if (!file.empty() && visit(file, wire::FindInteger(location, 3))) return;
    number = wire::FindInteger(frame, 2);
  }
}

std::string Module::Source(const Instruction& instruction) const {
  std::pair<std::string_view, std::int64_t> found;
  WalkStack(instruction, [&](std::string_view file, std::int64_t line) {
    const bool users = !IsLibraryPath(file);
    if (users || found.first.empty()) found = {file, line};
    return users;
  });
  return found.first.empty() ? "" : fmt::format("{}:{}", found.first, found.second);
}

bool Module::CalledThrough(const Instruction& instruction, std::string_view path_part) const {
  bool found = false;
  WalkStack(instruction,
            [&](std::string_view file, std::int64_t) { return found = Contains(file, path_part); });
  return found;
}

std::int64_t Module::DeviceCount() const {
  const auto replicas = static_cast<std::int32_t>(wire::FindInteger(device_assignment_, 1));
  const auto partitions = static_cast<std::int32_t>(wire::FindInteger(device_assignment_, 2));
  return std::int64_t{std::max(replicas, 0)} * std::max(partitions, 0);
}

bool IsControlFlow(std::string_view opcode) {
  return opcode == "while" || opcode == "call" || opcode == "conditional";
}

}  // namespace xplainer::hlo
