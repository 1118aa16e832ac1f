#include "activity/programs.h"

#include <fmt/format.h>

#include "base/parallel.h"
#include "base/strings.h"
#include "wire/fields.h"

namespace xplainer::activity {

ProgramName ParseProgramName(std::string_view text) {
  const std::size_t open = text.rfind('(');
  if (open == std::string_view::npos || !text.ends_with(')')) return {text};
  const std::string_view digits = text.substr(open + 1, text.size() - open - 2);
  std::optional<std::uint64_t> id = ParseNumber<std::uint64_t>(digits);
  if (const auto negative = ParseNumber<std::int64_t>(digits); !id && negative) {
    id = static_cast<std::uint64_t>(*negative);
  }
  return {id ? text.substr(0, open) : text, id};
}

void Programs::Add(const ProgramName& name, std::string_view hlo_proto) {
  if (!name.id && hlo_proto.empty()) return;
  if (name.id && !by_id_.emplace(*name.id, programs_.size()).second && hlo_proto.empty()) return;
  by_module_.emplace(name.module, programs_.size());
  programs_.push_back({name, hlo_proto});
}

Program* Programs::WithId(const ProgramName& name) {
  const auto found = name.id ? by_id_.find(*name.id) : by_id_.end();
  if (found == by_id_.end()) return nullptr;
  Program& program = programs_[found->second];
  return name.module.empty() || name.module == program.name.module ? &program : nullptr;
}

std::vector<Program*> Programs::Named(std::string_view module) {
  std::vector<Program*> named;
  for (auto [next, end] = by_module_.equal_range(module); next != end; ++next)
    named.push_back(&programs_[next->second]);
  return named;
}

void Programs::Load(Program& program) {
  if (program.loaded || program.hlo_proto.empty()) return;
  program.loaded = true;
  try {
    program.module = std::make_unique<hlo::Module>(program.hlo_proto);
  } catch (const wire::Malformed&) {
    program.module = nullptr;
  }
}

void Programs::LoadAll() {
  ParallelFor(programs_.size(), [&](std::size_t i) { Load(programs_[i]); });
}

void Programs::Report(std::string_view host, Findings& findings) const {
  std::vector<std::string> damaged;
  for (const Program& program : programs_) {
    if (program.loaded && !program.module) damaged.emplace_back(program.name.module);
  }
  if (damaged.empty()) return;
  findings.Warn(
      FindingCode::kDamagedHlo,
      fmt::format("{}: the HLO of {} is damaged, so its ops lack scopes, shapes and sources", host,
                  Listed(damaged)));
}

}  // namespace xplainer::activity
