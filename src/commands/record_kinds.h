#pragma once

#include <optional>
#include <stop_token>
#include <string_view>

#include "base/file.h"
#include "commands/command.h"

namespace xplainer {

// What a file or a folder holds, if that can be told. Throws InputError if it cannot be opened.
std::optional<Record> RecordOf(const Input& input, const std::stop_token& stop);

// What a message calls the file, if it is one that cannot be made again: a profile, a replay log or
// part of a history. Only its start is read, so a cut-off one counts too. `path` has no links.
std::optional<std::string_view> KindOfRecord(const File& file, std::string_view path);

}  // namespace xplainer
