#include "analysis/programs/instructions.h"

#include <fmt/format.h>

#include <memory>
#include <set>

#include "activity/scope.h"
#include "analysis/grouping.h"
#include "analysis/steps.h"
#include "base/strings.h"
#include "hlo/copies.h"
#include "hlo/cost.h"
#include "hlo/dataflow.h"
#include "hlo/print.h"
#include "table/columns.h"
#include "xplainer/error.h"

namespace xplainer::analysis {
namespace {

using namespace column;

std::vector<Column> InstructionColumns() {
  return {Text("name"),
          Detail(Text("module")),
          Text("program_id"),
          Text("opcode"),
          Text("shape"),
          Text("operands"),
          Text("scope"),
          Detail(Text("framework")),
          Text("source"),
          Detail(Text("layout")),
          Detail(Text("computation")),
          Detail(Text("caller")),
          Detail(Real("flops", Unit::kFlops)),
          Detail(Real("bytes", Unit::kBytes))};
}

Table InstructionTable(std::string name) { return {std::move(name), InstructionColumns()}; }

void AddInstruction(const activity::Program& program, const hlo::Instruction& instruction,
                    Table& table) {
  const hlo::Module& module = *program.module;
  const hlo::Instruction& described = module.Representative(instruction);
  std::string operands;
  for (const hlo::Instruction* operand : module.Operands(instruction))
    operands.append(operands.empty() ? "" : ", ").append(operand->name);
  const std::string_view target = instruction.custom_call_target();
  const hlo::Shape shape = instruction.shape();
  const hlo::Instruction* caller = module.Caller(instruction);
  const hlo::Cost cost =
      hlo::IsControlFlow(instruction.opcode) ? hlo::Cost() : hlo::CostOf(module, instruction);
  table.AddRow({instruction.name, program.name.module, IdText(program.name.id),
                target.empty() ? std::string(instruction.opcode)
                               : fmt::format("{} {}", instruction.opcode, target),
                shape.ToString(), TextOrNull(operands),
                TextOrNull(activity::ScopeOf(described.op_name()).path),
                TextOrNull(described.op_name()), TextOrNull(module.Source(described)),
                TextOrNull(shape.layout().ToString()),
                module.computations()[instruction.computation].name,
                caller == nullptr ? Cell() : Cell(caller->name), cost.flops, cost.bytes});
}

void AddCopy(const hlo::Module& module, const hlo::Instruction& instruction, Table& table) {
  const std::optional<hlo::Copy> copy = hlo::CopyIn(module, instruction);
  if (!copy) return;
  const std::string source =
      copy->serves == nullptr ? "" : module.Source(module.Representative(*copy->serves));
  table.AddRow(
      {copy->Change(), RoundedPs(copy->to.Bytes().value_or(NAN)),
       copy->argument == nullptr ? std::nullopt : std::optional(hlo::ArgumentName(*copy->argument)),
       copy->serves == nullptr ? Cell() : Cell(copy->serves->name), TextOrNull(source)});
}

class HloCollector {
 public:
  HloCollector(Capture& capture, const HloQuery& query) : capture_(capture), query_(query) {}

  void Add(activity::Activity& activity) {
    activity.programs.LoadAll();
    activity.programs.Report(activity.host_name, capture_.findings());
    for (const activity::Program& program : activity.programs.all()) {
      const bool chosen = !query_.module || query_.module == program.name.module ||
                          query_.module == IdText(program.name.id);
      if (!chosen || !seen_.emplace(program.name.module, program.name.id).second) continue;
      const std::size_t found_before = instructions_.rows();
      if (program.module) AddInstructions(program);
      if (program.module && query_.text) AddText(program);
      if (instructions_.rows() == found_before &&
          (query_.instruction || !capture_.selection().match.Matches(program.name.module)))
        continue;
      const auto ran = std::ranges::count(activity.ops, program.name.id, &activity::Op::program_id);
      modules_.AddRow({program.name.module, IdText(program.name.id),
                       program.module ? Cell(program.module->instructions().size()) : Cell(),
                       program.module ? Cell(program.module->computations().size()) : Cell(), ran});
      has_hlo_ = has_hlo_ || program.module;
    }
  }

  Report Finish() {
    if (query_.module && seen_.empty())
      throw UsageError(
          fmt::format("there is no module '{}'; `xplainer hlo` lists them", *query_.module));
    if (query_.instruction && instructions_.rows() == 0 && text_.rows() == 0) {
      throw UsageError(
          fmt::format("no module with HLO has an instruction '{}'; --match searches by pattern",
                      *query_.instruction));
    }
    if (!has_hlo_ && text_.rows() == 0 && !capture_.selection().match.given()) {
      capture_.findings().Info(FindingCode::kNoHlo,
                               "the profile holds no HLO; only jitted functions have any, and the "
                               "capture needs enable_hlo_proto");
    }
    if (query_.text)
      return capture_.Finish(std::move(modules_), std::move(instructions_), std::move(text_));
    if (instructions_.rows() == 1) {
      return capture_.Finish(std::move(modules_), std::move(instructions_), std::move(operands_),
                             std::move(users_), std::move(body_), std::move(copy_));
    }
    if (instructions_.rows() > 1) {
      capture_.findings().Info(
          FindingCode::kSeveralInstructions,
          fmt::format("{} match; --instruction and --module choose one to show in full",
                      Counted(instructions_.rows(), "instruction")));
    }
    return capture_.Finish(std::move(modules_), std::move(instructions_));
  }

 private:
  bool Chooses(std::string_view name) const {
    const Pattern& match = capture_.selection().match;
    return query_.instruction ? name == *query_.instruction : match.given() && match.Matches(name);
  }

  void AddText(const activity::Program& program) {
    const hlo::Module& module = *program.module;
    const hlo::LineWriter write = [&](const std::string& line) {
      text_.AddRow({line, program.name.module, IdText(program.name.id)});
    };
    const auto start = [&] {
      if (text_.rows() > 0) write("");
      write(fmt::format("// {}({})", program.name.module, IdText(program.name.id).value_or("")));
    };
    if (!query_.instruction && !capture_.selection().match.given()) {
      if (text_.rows() > 0) write("");
      PrintModule(module, write);
      return;
    }
    for (const hlo::Instruction& instruction : module.instructions()) {
      if (!Chooses(instruction.name)) continue;
      start();
      PrintInstruction(module, instruction, write);
    }
    for (const hlo::Computation& computation : module.computations()) {
      if (computation.name != query_.instruction) continue;
      start();
      PrintComputation(module, computation, write);
    }
  }

  void AddInstructions(const activity::Program& program) {
    for (const hlo::Instruction& instruction : program.module->instructions()) {
      if (!Chooses(instruction.name)) continue;
      AddInstruction(program, instruction, instructions_);
      if (instructions_.rows() > 1) continue;
      AddCopy(*program.module, instruction, copy_);
      for (const hlo::Instruction* operand : program.module->Operands(instruction))
        AddInstruction(program, *operand, operands_);
      for (const hlo::Instruction* user : program.module->Users(instruction))
        AddInstruction(program, *user, users_);
      for (const hlo::Computation* called : program.module->Called(instruction)) {
        for (const hlo::Instruction& part : called->instructions)
          AddInstruction(program, part, body_);
      }
    }
  }

  Capture& capture_;
  const HloQuery& query_;
  std::set<std::pair<std::string, std::optional<std::uint64_t>>> seen_;
  bool has_hlo_ = false;
  Table modules_{"modules",
                 {Text("name"), Text("program_id"), Integer("instructions"),
                  Integer("computations"), Integer("ops_run")}};
  Table instructions_ = InstructionTable("instructions");
  Table operands_ = InstructionTable("operands");
  Table users_ = InstructionTable("users");
  Table body_ = InstructionTable("body");
  Table copy_{
      "copy",
      {Text("change"), Bytes("size_bytes"), Text("argument"), Text("serves"), Text("source")}};
  Table text_{"text", {Text("line"), Text("module"), Text("program_id")}};
};

}  // namespace

Table AllInstructions(const Capture& capture) {
  const auto make = [capture] {
    Table table = InstructionTable("instructions");
    std::set<std::pair<std::string, std::optional<std::uint64_t>>> seen;
    Capture(capture).ForEachHost(activity::Detail::kTotals, [&](activity::Activity& activity) {
      activity.programs.LoadAll();
      for (const activity::Program& program : activity.programs.all()) {
        if (!program.module || !seen.emplace(program.name.module, program.name.id).second) continue;
        for (const hlo::Instruction& instruction : program.module->instructions()) {
          if (capture.selection().match.Matches(instruction.name))
            AddInstruction(program, instruction, table);
        }
      }
    });
    return table;
  };
  return {"instructions", InstructionColumns(), [make]() -> Table::BatchReader {
            return [make, done = false]() mutable -> std::optional<Table> {
              if (std::exchange(done, true)) return std::nullopt;
              return make();
            };
          }};
}

Report Hlo(Capture& capture, HloQuery query) {
  // Names are taken as XLA prints them, and a module's as the profile does: "jit_step(12)".
  if (query.instruction && query.instruction->starts_with('%')) query.instruction->erase(0, 1);
  if (query.module) {
    if (const auto id = IdText(activity::ParseProgramName(*query.module).id)) query.module = id;
  }
  HloCollector collector(capture, query);
  capture.ForEachHost(activity::Detail::kTotals,
                      [&](activity::Activity& activity) { collector.Add(activity); });
  return collector.Finish();
}

}  // namespace xplainer::analysis
