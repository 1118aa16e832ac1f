#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "base/findings.h"
#include "commands/command.h"

// What the viewer's inputs are, and what may be asked of them.
namespace xplainer::serve {

// Inputs that are looked at together.
struct Subject {
  std::string title;
  Record record = Record::kProfile;
  std::vector<Input> inputs;
  // The analyses that take them. None writes a file or starts a program.
  std::vector<const Command*> commands;
  // Two profiles taken as the hosts of one job, where they may as well be two runs.
  bool alternative = false;
  // Of a diff, the places of the subjects that are its base's runs, and its candidate's.
  std::array<std::vector<std::size_t>, 2> sides;
  struct Folder {
    std::string path;
    // Whether it stands for all its repeats, as a side of a diff does.
    bool each_run = false;
    std::vector<std::string> files;
  };
  // The first subject has the folders of profiles that were given, and the files that they had.
  std::vector<Folder> folders;
};

// Tells the inputs apart by content. A log folder is pinned to one run, whose files stay open.
// Throws InputError for an input of no known kind.
std::vector<Subject> FindSubjects(const Request& request, Findings& findings);

// Whether one of the subject's folders now leads to other files, as it does after a new capture.
bool HasOtherFiles(const Subject& subject, const std::optional<std::string>& run);

// Whether a page may set the option. One that names a file never passes.
bool IsOffered(const Option& option);

}  // namespace xplainer::serve
