#pragma once

#include <string_view>

// Which Python files are Python's own or a framework's, and so no place to send a user to. Other
// packages, such as a library of models, count as the user's.
namespace xplainer {

// The path is whole, or starts after a folder of Python's search path.
bool IsLibraryPath(std::string_view path);

// The same by a file's last name without ".py", which is all that some tracers keep.
bool IsLibraryModule(std::string_view name);

// Whether a library's module mostly calls its caller's code, as a decorator or a thread does.
bool CallsBack(std::string_view module);

}  // namespace xplainer
