#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <memory_resource>
#include <string_view>
#include <vector>

#include "base/hash_map.h"

namespace xplainer {

// Keeps one copy of each string, at a stable address, and numbers them from 0.
class StringPool {
 public:
  // A copy that is not shared, for text that rarely repeats.
  std::string_view Copy(std::string_view text) {
    auto* copy = static_cast<char*>(arena_->allocate(text.size() + 1, 1));
    return {copy, text.copy(copy, text.size())};
  }

  std::uint32_t Number(std::string_view text) {
    const std::size_t hash = Hash()(text);
    const std::uint32_t known =
        numbers_.Find(hash, [&](std::uint32_t place) { return strings_[place] == text; });
    if (known != ListIndex::kNone) return known;
    const auto number = static_cast<std::uint32_t>(strings_.size());
    numbers_.Add(hash, number);
    strings_.push_back(Copy(text));
    return number;
  }

  std::string_view Keep(std::string_view text) {
    return text.empty() ? std::string_view() : strings_[Number(text)];
  }
  std::string_view operator[](std::size_t number) const { return strings_[number]; }
  std::size_t size() const { return strings_.size(); }

 private:
  std::unique_ptr<std::pmr::monotonic_buffer_resource> arena_ =
      std::make_unique<std::pmr::monotonic_buffer_resource>();
  std::vector<std::string_view> strings_;
  ListIndex numbers_;
};

}  // namespace xplainer
