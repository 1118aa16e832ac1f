#pragma once

#include <cstddef>
#include <functional>
#include <limits>
#include <string>

#include "xplainer/table.h"

namespace xplainer {

inline constexpr std::size_t kAllRows = std::numeric_limits<std::size_t>::max();

// Calls visit(batch, row) for the first `limit` rows. Returns whether the table has more.
bool ForEachRow(const Table& table, std::size_t limit,
                const std::function<void(const Table&, std::size_t)>& visit);

// Writes the first `limit` rows in order, after append(batch, row, text) has spelt them on any
// thread.
void WriteRows(const Table& table, std::size_t limit,
               const std::function<void(const Table&, std::size_t, std::string&)>& append,
               const std::function<void(std::string_view)>& write);

// A cell for people: in human units, unknown as an empty string, and safe to print.
std::string HumanText(const Cell& cell, const Column& column);

// A column's name for people, without the suffix that names its unit.
std::string HumanName(const Column& column);

// "12 more rows", for a table of which only `shown` are shown.
std::string RowsLeftOut(const Table& table, std::size_t shown);

}  // namespace xplainer
