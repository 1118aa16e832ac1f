// Turns questions and answers into bytes and back, for the same version on another machine. A plain
// struct is packed field by field with no list to keep up; a class has a `serialize` member.
#pragma once

#include <cereal/archives/binary.hpp>
#include <cereal/types/array.hpp>
#include <cereal/types/map.hpp>
#include <cereal/types/optional.hpp>
#include <cereal/types/set.hpp>
#include <cereal/types/string.hpp>
#include <cereal/types/tuple.hpp>
#include <cereal/types/utility.hpp>
#include <cereal/types/vector.hpp>
#include <functional>
#include <sstream>
#include <string>
#include <utility>

#include "base/big_array.h"
#include "base/hash_map.h"
#include "base/pattern.h"
#include "base/string_pool.h"

namespace xplainer::cluster {

using Packer = cereal::BinaryOutputArchive;

// The views that it gives point into `texts`.
struct Unpacker : cereal::BinaryInputArchive {
  Unpacker(std::istream& bytes, StringPool& pool) : BinaryInputArchive(bytes), texts(pool) {}
  StringPool& texts;
};

template <class... Values>
std::string Packed(const Values&... values) {
  std::ostringstream bytes;
  Packer{bytes}(values...);
  return std::move(bytes).str();
}

template <class... Values>
void Unpack(std::string packed, StringPool& texts, Values&... values) {
  std::istringstream bytes(std::move(packed));
  Unpacker(bytes, texts)(values...);
}

struct AnyField {
  template <class T>
  operator T() const;  // NOLINT(google-explicit-constructor): it stands for a value of any type.
};

// The most values that it can be made of.
template <class Struct, class... Fields>
constexpr std::size_t CountFields() {
  if constexpr (requires { Struct{Fields()..., AnyField()}; }) {
    return CountFields<Struct, Fields..., AnyField>();
  } else {
    return sizeof...(Fields);
  }
}

template <class T>
concept PlainStruct = std::is_aggregate_v<T> && !std::ranges::range<T>;

}  // namespace xplainer::cluster

namespace cereal {

template <class Archive, xplainer::cluster::PlainStruct Struct>
void serialize([[maybe_unused]] Archive& archive, [[maybe_unused]] Struct& value) {
  constexpr std::size_t kFields = xplainer::cluster::CountFields<Struct>();
  static_assert(kFields <= 17 && (kFields > 0 || std::is_empty_v<Struct>));
#define XPLAINER_FIELDS(count, ...)   \
  if constexpr (kFields == (count)) { \
    auto& [__VA_ARGS__] = value;      \
    archive(__VA_ARGS__);             \
  }
  XPLAINER_FIELDS(1, a)
  XPLAINER_FIELDS(2, a, b)
  XPLAINER_FIELDS(3, a, b, c)
  XPLAINER_FIELDS(4, a, b, c, d)
  XPLAINER_FIELDS(5, a, b, c, d, e)
  XPLAINER_FIELDS(6, a, b, c, d, e, f)
  XPLAINER_FIELDS(7, a, b, c, d, e, f, g)
  XPLAINER_FIELDS(8, a, b, c, d, e, f, g, h)
  XPLAINER_FIELDS(9, a, b, c, d, e, f, g, h, i)
  XPLAINER_FIELDS(10, a, b, c, d, e, f, g, h, i, j)
  XPLAINER_FIELDS(11, a, b, c, d, e, f, g, h, i, j, k)
  XPLAINER_FIELDS(12, a, b, c, d, e, f, g, h, i, j, k, l)
  XPLAINER_FIELDS(13, a, b, c, d, e, f, g, h, i, j, k, l, m)
  XPLAINER_FIELDS(14, a, b, c, d, e, f, g, h, i, j, k, l, m, n)
  XPLAINER_FIELDS(15, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o)
  XPLAINER_FIELDS(16, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p)
  XPLAINER_FIELDS(17, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q)
#undef XPLAINER_FIELDS
}

template <class Archive, class Wide>
  requires std::same_as<Wide, __int128_t> || std::same_as<Wide, __uint128_t>
void serialize(Archive& archive, Wide& value) {
  archive(binary_data(&value, sizeof value));
}

// It stays behind, and arrives empty.
template <class Archive, class Signature>
void serialize(Archive& /*archive*/, std::function<Signature>& /*function*/) {}

inline void save(BinaryOutputArchive& archive, const std::string_view& text) {
  archive(std::string(text));
}

inline void load(BinaryInputArchive& archive, std::string_view& text) {
  std::string copy;
  archive(copy);
  text = static_cast<xplainer::cluster::Unpacker&>(archive).texts.Keep(copy);
}

inline void save(BinaryOutputArchive& archive, const xplainer::Pattern& pattern) {
  archive(pattern.expression());
}

inline void load(BinaryInputArchive& archive, xplainer::Pattern& pattern) {
  std::optional<std::string> expression;
  archive(expression);
  if (expression) pattern = xplainer::Pattern(*expression);
}

inline void save(BinaryOutputArchive& archive, const xplainer::StringPool& pool) {
  archive(pool.size());
  for (std::size_t i = 0; i < pool.size(); ++i) archive(pool[i]);
}

inline void load(BinaryInputArchive& archive, xplainer::StringPool& pool) {
  std::vector<std::string> texts;
  archive(texts);
  for (const std::string& text : texts) pool.Number(text);
}

template <class T>
void save(BinaryOutputArchive& archive, const xplainer::BigArray<T>& list) {
  archive(list.size());
  for (const T& each : list) archive(each);
}

template <class T>
void load(BinaryInputArchive& archive, xplainer::BigArray<T>& list) {
  std::vector<T> all;
  archive(all);
  list.Append(all);
}

template <class Key, class Value>
void serialize(BinaryOutputArchive& archive, xplainer::HashMap<Key, Value>& map) {
  archive(std::vector<std::pair<Key, Value>>(map.begin(), map.end()));
}

template <class Key, class Value>
void serialize(BinaryInputArchive& archive, xplainer::HashMap<Key, Value>& map) {
  std::vector<std::pair<Key, Value>> entries;
  archive(entries);
  map.clear();
  map.reserve(entries.size());
  map.insert(entries.begin(), entries.end());
}

// Cereal would take it for a standard map.
template <class Archive, class Key, class Value>
struct specialize<Archive, xplainer::HashMap<Key, Value>, specialization::non_member_serialize> {};

}  // namespace cereal
