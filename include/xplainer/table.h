#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace xplainer {

// kJson is text that holds one JSON value.
enum class Type : std::uint8_t { kText, kInteger, kReal, kBoolean, kJson };

// How a number is shown to people. Machine formats hold the bare number.
enum class Unit : std::uint8_t {
  kNone,
  kPicoseconds,
  kMicroseconds,
  kSeconds,
  kBytes,
  kFraction,  // 0.25 is 25%.
  kChange,    // 0.25 is +25%.
  kBytesPerSecond,
  kFlops,
  kFlopsPerSecond,
};

struct Column {
  std::string name;
  Type type = Type::kText;
  Unit unit = Unit::kNone;
  bool detail = false;      // Left out of text and Markdown, where width is scarce.
  bool repetitive = false;  // Text with few distinct values, which Arrow holds as a dictionary.
};

// One value of a table, or null for an unknown one. It only refers to its text.
class Cell {
 public:
  // NOLINTBEGIN(google-explicit-constructor): rows are written as lists of plain values.
  Cell() = default;
  Cell(std::nullopt_t) {}
  Cell(bool value) : type_(Type::kBoolean), integer_(value ? 1 : 0) {}
  template <std::integral T>
  Cell(T value) : type_(Type::kInteger), integer_(static_cast<std::int64_t>(value)) {}
  Cell(double value) : type_(Type::kReal), real_(value) {}
  Cell(std::string_view value) : type_(Type::kText), text_(value) {}
  Cell(const std::string& value) : Cell(std::string_view(value)) {}
  Cell(const char* value) : Cell(std::string_view(value)) {}
  template <class T>
  Cell(const std::optional<T>& value) : Cell(value ? Cell(*value) : Cell()) {}
  // NOLINTEND(google-explicit-constructor)

  bool null() const { return !type_; }
  std::optional<Type> type() const { return type_; }
  bool boolean() const { return integer_ != 0; }
  std::int64_t integer() const { return integer_; }
  // An integer's value too.
  double real() const { return type_ == Type::kReal ? real_ : static_cast<double>(integer_); }
  // The bytes as the input had them, which need not be UTF-8.
  std::string_view text() const { return text_; }

 private:
  std::optional<Type> type_;
  std::int64_t integer_ = 0;
  double real_ = 0;
  std::string_view text_;
};

// A named, typed result, stored by column.
class Table {
 public:
  // Each call gives the next rows, or nothing at the end.
  using BatchReader = std::function<std::optional<Table>()>;

  Table(std::string name, std::vector<Column> columns);
  // A table too large to hold. It has no rows itself; `open` starts a new pass over them.
  Table(std::string name, std::vector<Column> columns, std::function<BatchReader()> open);

  const std::string& name() const { return name_; }
  const std::vector<Column>& columns() const { return columns_; }
  std::size_t rows() const { return rows_; }
  // Further rows that it would have, had its maker not known that only the first are shown.
  std::size_t rows_left_out() const { return rows_left_out_; }
  void LeaveOut(std::size_t rows) { rows_left_out_ = rows; }
  bool streamed() const { return static_cast<bool>(open_); }

  Cell at(std::size_t row, std::size_t column) const;
  // Throws std::out_of_range if there is no such column.
  Cell at(std::size_t row, std::string_view column) const;

  // Makes room for this many rows.
  void Reserve(std::size_t rows);
  // Takes one cell per column. A real that is not finite becomes null.
  void AddRow(std::span<const Cell> cells);
  void AddRow(std::initializer_list<Cell> cells) { AddRow(std::span(cells)); }

  // A pass over all rows, streamed or not. The table must outlive the reader.
  BatchReader Read() const;

 private:
  friend class TableStorage;

  struct Values {
    std::vector<std::uint8_t> known;  // May be empty if all are.
    // Integers, the bits of reals, or the bounds of the texts, from 0.
    std::vector<std::int64_t> words;
    std::string text;
    std::vector<std::int32_t> codes;  // In a repetitive column, each row's text.
  };

  std::string name_;
  std::vector<Column> columns_;
  std::vector<Values> values_;
  std::size_t rows_ = 0;
  std::size_t rows_left_out_ = 0;
  std::function<BatchReader()> open_;
};

}  // namespace xplainer
