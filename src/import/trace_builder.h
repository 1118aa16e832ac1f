#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "import/event_parser.h"
#include "import/trace.h"

namespace xplainer::imports {

inline constexpr std::size_t kMostLines = 20'000;

struct TooManyLines : std::exception {};

// Gathers pieces, which must come in the file's order, into a trace's lines.
class TraceBuilder {
 public:
  explicit TraceBuilder(Trace& trace) : trace_(trace) {}

  // Throws TooManyLines.
  void Add(const Piece& piece);
  // Pairs beginnings with ends, and sorts the lines.
  void Finish();

 private:
  // One end of an event that was written as two.
  struct Edge {
    Span span;
    std::uint32_t line;
    bool begins;
  };

  std::uint32_t KeepStats(const Piece& piece, std::uint32_t first, std::uint32_t last,
                          TraceLine& line);
  std::uint32_t NumberOfLine(const Interned& text);
  void PairEdges();

  Trace& trace_;
  std::vector<const Interned*> types_;
  std::map<std::tuple<LineKind, std::string, std::string>, std::uint32_t> line_numbers_;
  BigArray<Edge> edges_;
  std::string stats_;
  std::string stat_;
  std::int64_t skipped_frames_ = 0;
  std::int64_t repaired_ = 0;
  std::int64_t skipped_ = 0;
  std::int64_t unplaced_ = 0;
};

}  // namespace xplainer::imports
