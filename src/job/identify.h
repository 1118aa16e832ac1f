#pragma once

#include <cstdint>
#include <filesystem>
#include <stop_token>
#include <utility>
#include <vector>

#include "import/formats.h"
#include "job/profile_file.h"

// Finds out whose a file is and when it was captured, from a bounded part of it.
namespace xplainer::profile {

// In the order given. JSON that is no trace is left out. A file that cannot be read stays, with
// what its name says, so that opening it will say what is wrong.
std::vector<ProfileFile> Identify(const std::vector<std::filesystem::path>& paths,
                                  const std::stop_token& stop);

// By the start of its content. Null if it is no profile, or cannot be read.
const imports::Format* FormatOfFile(const Input& file);

// Reads further into the file, once.
const imports::Collectives& CollectivesOf(const ProfileFile& file);
// Whether it has any, as far as its ends show.
ProfileFile::Communicates CommunicationOf(const ProfileFile& file);

// How many bytes of a file's start, and of its end, Identify needs.
std::pair<std::size_t, std::size_t> BytesToIdentify(const std::filesystem::path& path);

// Reads both whole, unless they differ early.
bool HaveSameBytes(const ProfileFile& a, const ProfileFile& b);

}  // namespace xplainer::profile
