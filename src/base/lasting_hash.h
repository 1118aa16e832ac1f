#pragma once

#include <cstdint>
#include <string_view>

namespace xplainer {

// FNV-1a. Stored files hold it, and the standard library's hash may differ from build to build.
inline std::uint64_t LastingHash(std::string_view bytes) {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : bytes) hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001b3;
  return hash;
}

}  // namespace xplainer
