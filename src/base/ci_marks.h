#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace xplainer {

// How each kind of output can spell a '#'.
inline constexpr std::string_view kHashInText = "\\x23";
inline constexpr std::string_view kHashInJson = "\\u0023";
inline constexpr std::string_view kHashInTextProto = "\\043";

// GitHub heeds "##[", Azure "##vso[" and TeamCity "##teamcity[" anywhere in a line. From `start`
// on, this gives the second '#' of any such mark the spelling `hash`.
void DisarmCiMarks(std::string& text, std::string_view hash, std::size_t start = 0);

}  // namespace xplainer
