#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/big_array.h"

namespace xplainer::steps {

// The time that one row of a budget takes in one step.
struct Part {
  std::uint32_t row;
  double ps;
};

// In order of row.
using Parts = std::vector<Part>;

// Adds up time by row, at a cost that follows the rows that have any.
class RowSums {
 public:
  explicit RowSums(std::size_t rows) : ps_(rows) {}

  // `ps` must be positive.
  void Add(std::uint32_t row, double ps) {
    if (ps_[row] == 0) rows_.push_back(row);
    ps_[row] += ps;
  }
  void Add(std::span<const Part> parts) {
    for (const Part& part : parts) Add(part.row, part.ps);
  }

  // Both append the sums to `parts`, and start again from nothing.
  void MoveInAnyOrder(Parts& parts);
  void MoveInOrder(Parts& parts);

 private:
  std::vector<double> ps_;
  std::vector<std::uint32_t> rows_;
};

// The parts of many steps, in one block of memory.
class PartStore {
 public:
  struct Place {
    std::size_t first = 0;
    std::size_t count = 0;
  };

  std::span<Part> operator[](Place place) const {
    return {parts_.begin() + place.first, place.count};
  }

  // Adds to the parts at `place`, which moves if they gain a row. Both are in order of row.
  void Add(std::span<const Part> more, Place& place);

  // Whether most of it was left behind by places that moved.
  bool wasteful() const { return 2 * unused_ > parts_.size(); }

  template <class Archive>
  void serialize(Archive& archive) {
    archive(parts_, unused_);
  }

 private:
  BigArray<Part> parts_;
  std::size_t unused_ = 0;
  Parts merged_;
};

}  // namespace xplainer::steps
