#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/findings.h"
#include "hlo/module.h"

namespace xplainer::activity {

struct ProgramName {
  std::string_view module;
  std::optional<std::uint64_t> id;

  auto operator<=>(const ProgramName&) const = default;
};

// Reads "jit_step(12)". The id in a name is the only one that ops can be matched with.
ProgramName ParseProgramName(std::string_view text);

struct Program {
  ProgramName name;
  std::string_view hlo_proto;  // Empty if the file has none.
  // Null until Load, and after it if there is no HLO or it is damaged.
  std::unique_ptr<const hlo::Module> module;
  bool loaded = false;
};

// The compiled programs that a host's profile names. Their HLO is only indexed when needed.
class Programs {
 public:
  void Add(const ProgramName& name, std::string_view hlo_proto);

  std::vector<Program>& all() { return programs_; }
  const std::vector<Program>& all() const { return programs_; }

  // Null unless one has this id, and this name if it is given.
  Program* WithId(const ProgramName& name);
  std::vector<Program*> Named(std::string_view module);

  static void Load(Program& program);
  void LoadAll();
  // Names the programs whose HLO proved damaged.
  void Report(std::string_view host, Findings& findings) const;

 private:
  std::vector<Program> programs_;
  std::multimap<std::string_view, std::size_t> by_module_;
  std::map<std::uint64_t, std::size_t> by_id_;
};

}  // namespace xplainer::activity
