#include "producers/xla/op_catalog.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/library_code.h"
#include "base/parallel.h"
#include "base/strings.h"
#include "producers/xla/describe.h"
#include "producers/xla/passes.h"
#include "wire/fields.h"

namespace xplainer::producers::xla {

namespace {

// Of "regs:32 grid:64,2,1 block:128,1,1", or 0.
std::uint32_t BlocksIn(std::string_view details) {
  constexpr std::string_view kGrid = "grid:";
  const std::size_t at = details.find(kGrid);
  if (at == std::string_view::npos) return 0;
  details.remove_prefix(at + kGrid.size());
  double blocks = 1;
  for (const std::string_view size : Split(details.substr(0, details.find(' ')), ','))
    blocks *= ParseNumber<std::uint32_t>(size).value_or(0);
  return static_cast<std::uint32_t>(std::min<double>(blocks, UINT32_MAX));
}

}  // namespace

OpStats::OpStats(const EncodedEvent& event) {
  const profile::EventType& type = event.plane->event_types[event.type];
  event_name = type.name;
  const auto read = [&](std::string_view message, std::uint32_t stats_field) {
    for (const wire::Field& field : wire::Fields(message)) {
      if (field.tag == wire::BytesTag(stats_field))
        Note(*event.plane, profile::ReadStat(field.bytes));
    }
  };
  constexpr std::uint32_t kStatsOfType = 5;
  constexpr std::uint32_t kStatsOfEvent = 4;
  // An event's own stats override those of its type.
  read(type.bytes, kStatsOfType);
  read(event.bytes, kStatsOfEvent);
}

void OpStats::Note(const profile::Plane& plane, const profile::Stat& stat) {
  const std::string_view name = plane.NameOf(stat);
  const std::string_view text = plane.View(stat);
  if (name == "hlo_op") hlo_op = text.substr(Contains(text, "::") ? text.rfind("::") + 2 : 0);
  if (name == "hlo_module") program.module = ParseProgramName(text).module;
  if (name == "program_id") program.id = plane.Integer(stat);
  if (name == "tf_op") framework = tensorflow::SplitFrameworkOp(text);
  if (name == "level 0" && framework.name.empty())
    framework = tensorflow::ParseOpName(text).value_or(tensorflow::OpName());
  if (name == "name" && text != "XlaModule") path = text;
  if (name == "hlo_category") category = text;
  if (name == "source" && (source.empty() || !IsLibraryPath(text))) source = text;
  if (name == "source_stack" && (source.empty() || IsLibraryPath(source))) {
    // Its lines are "file:line:column", from the innermost.
    for (const std::string_view frame : Split(text, '\n')) {
      if (frame.empty() || IsLibraryPath(frame)) continue;
      source =
          frame.substr(0, std::ranges::count(frame, ':') > 1 ? frame.rfind(':') : frame.size());
      break;
    }
  }
  if (name == "shape_with_layout") shape = text;
  if (name == "device_ordinal") ordinal = plane.Integer(stat).value_or(0);
  copies = copies || name == "memcpy_details";
  if (name != "kernel_details") return;
  blocks = BlocksIn(text);
  is_kernel = true;
}

Program* OpCatalog::Guess(const ProgramName& name) const {
  if (Program* program = activity_.programs.WithId(name)) return program;
  const std::vector<Program*> named = activity_.programs.Named(name.module);
  return named.size() == 1 ? named.front() : nullptr;
}

std::uint32_t OpCatalog::Intern(std::string_view name, ProgramName program) {
  // An event may give only one of the two.
  if (program.module.empty() == program.id.has_value()) {
    if (const Program* known = Guess(program)) program = known->name;
  }
  const std::size_t hash = Hash()(std::tuple(name, program.id.value_or(0)));
  const std::uint32_t known = numbers_.Find(hash, [&](std::uint32_t place) {
    const Op& other = op(place);
    return other.name == name && other.module == program.module && other.program_id == program.id;
  });
  if (known != ListIndex::kNone) return known;
  const auto number = static_cast<std::uint32_t>(activity_.ops.size());
  if (number == 0) numbers_.Reserve(activity_.ops.capacity());
  numbers_.Add(hash, number);
  activity_.ops.push_back({name, program.module, program.id});
  if (latest_ == nullptr || latest_->name.id != program.id ||
      latest_->name.module != program.module)
    latest_ = &groups_.try_emplace({program.id, program.module}, Group{program}).first->second;
  latest_->ops.push_back(number);
  return number;
}

std::uint32_t OpCatalog::InProgram(std::string_view name, const OpStats& stats) {
  const std::uint32_t number = Intern(name, stats.program);
  if (op(number).framework.empty() && name != kUnattributed) {
    op(number).framework = !stats.framework.name.empty() ? stats.framework.name
                           : Contains(stats.path, "/")   ? stats.path
                                                         : std::string_view();
  }
  return number;
}

std::uint32_t OpCatalog::OfFramework(const OpStats& stats) {
  const tensorflow::OpName& name = stats.framework;
  const std::uint32_t number = Intern(name.name.empty() ? stats.event_name : name.name, {});
  op(number).framework = name.name.empty() && Contains(stats.path, "/") ? stats.path : name.name;
  if (!name.type.empty()) tensorflow::DescribeByType(name.type, op(number));
  return number;
}

std::size_t OpCatalog::Fit(const Group& group, Program& program) const {
  Programs::Load(program);
  if (!program.module) return 0;
  return static_cast<std::size_t>(std::ranges::count_if(group.ops, [&](std::uint32_t number) {
    return program.module->Find(op(number).name) != nullptr;
  }));
}

// A program from the compilation cache keeps, in its events, the id of the process that compiled
// it. The profile's HLO has this process's.
void OpCatalog::JoinByName(Group& group, const std::vector<Program*>& taken) {
  std::size_t best_fit = group.program == nullptr ? 0 : Fit(group, *group.program);
  std::vector<Program*> best;
  for (Program* program : activity_.programs.Named(group.name.module)) {
    if (program == group.program || std::ranges::binary_search(taken, program)) continue;
    const std::size_t fit = Fit(group, *program);
    if (fit > best_fit) best.clear();
    if (fit > best_fit || (fit == best_fit && !best.empty())) best.push_back(program);
    best_fit = std::max(best_fit, fit);
  }
  // Copies and kernels that no instruction is named for make up the rest.
  if (best.empty() || 2 * best_fit <= group.ops.size()) return;
  group.program = best.size() == 1 ? best.front() : nullptr;
  if (group.program != nullptr) return;
  activity_.findings.Warn(
      FindingCode::kAmbiguousProgram,
      fmt::format("{}: {} ran under an id that the profile's HLO lacks, as a program from the "
                  "compilation cache does, and {} of that name fit it, so its ops lack scopes, "
                  "shapes and sources; capture once without the cache",
                  activity_.host_name, group.name.module, Counted(best.size(), "program")));
}

void OpCatalog::JoinPrograms() {
  std::vector<Program*> used;
  for (auto& [key, group] : groups_) {
    group.program = activity_.programs.WithId(group.name);
    if (group.program != nullptr) used.push_back(group.program);
  }
  std::ranges::sort(used);
  used.erase(std::ranges::unique(used).begin(), used.end());
  ParallelFor(used.size(), [&](std::size_t i) { Programs::Load(*used[i]); });

  std::vector<Group*> doubtful;
  std::vector<Program*> taken;
  for (auto& [key, group] : groups_) {
    // The old id may by chance be that of another program of the same name.
    const bool sure = group.program != nullptr &&
                      (activity_.programs.Named(group.name.module).size() <= 1 ||
                       !group.program->module || Fit(group, *group.program) == group.ops.size());
    sure ? taken.push_back(group.program) : doubtful.push_back(&group);
  }
  std::ranges::sort(taken);
  for (Group* group : doubtful) JoinByName(*group, taken);
  // So that all tables give it the same id.
  for (const Group* group : doubtful) {
    if (group->program != nullptr && group->name.id) group->program->name.id = group->name.id;
  }
}

void OpCatalog::Finish() {
  JoinPrograms();
  for (const auto& entry : groups_) {
    const Group& group = entry.second;
    ParallelForEach(group.ops.size(), [&](std::size_t i) {
      Op& each = op(group.ops[i]);
      if (group.program != nullptr) each.program = group.program->module.get();
      Describe(each);
    });
    CompletePasses(activity_.ops, group.ops);
  }
  activity_.programs.Report(activity_.host_name, activity_.findings);
}

}  // namespace xplainer::producers::xla
