#pragma once

#include <sys/stat.h>

#include <cstddef>
#include <ctime>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

// What POSIX lacks. Another operating system needs its own system.cc, and nothing else of the core.
namespace xplainer {

// Hands the heap's free pages back.
void ReturnFreedMemory();

// The part of this process's resident memory that is mapped from files; 0 if unknown.
std::size_t ResidentFileBytes();

// For a thread that does little each time it wakes, but must not queue behind busy ones. It gets no
// larger share of the processor.
void PreferPromptWakeUps();

// Lengthens a mapping without copying it. Gives MAP_FAILED if it cannot.
void* GrowMapping(void* data, std::size_t bytes, std::size_t new_bytes);
void PreferHugePages(void* data, std::size_t bytes);

bool SetExtendedAttribute(const std::string& path, const char* name, std::string_view value);
std::optional<std::string> ExtendedAttribute(const std::string& path, const char* name);
std::timespec ModifiedTime(const struct stat& status);

// Opens a file in `folder` that has no name, and so goes with the process. Gives -1 where the file
// system has no such files, as NFS has none.
int OpenNameless(const std::string& folder, mode_t mode);
// A path that leads to an open file. A hard link to it names a nameless one.
std::string PathOfDescriptor(int descriptor);

// Whether the folder's entries stand for a process's open files.
bool ListsDescriptors(const std::filesystem::path& folder);

// Empty if unknown.
std::string ProcessorName();

}  // namespace xplainer
