// The matrices of peer access in TensorFlow's log: "DMA: 0 1" of old, then "edge matrix:".
#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>
#include <map>
#include <vector>

#include "base/strings.h"
#include "topology/listing.h"
#include "topology/readers/readers.h"

namespace xplainer::topology {
namespace {

// Other threads may log between a heading and its columns.
constexpr std::size_t kLinesToColumns = 4;

struct EdgeMatrix {
  std::size_t line = 0;
  std::string type;
  std::optional<int> strength;
  std::vector<int> gpus;
  std::map<int, std::string> rows;  // A Y or an N for each column.
};

std::vector<int> ColumnNumbers(std::string_view text) {
  std::vector<int> numbers;
  for (const std::string_view word : Words(text)) {
    const std::optional<int> number = ParseNumber<int>(word);
    if (!number) return {};
    numbers.push_back(*number);
  }
  return numbers;
}

void AddEdgeRow(std::string_view message, std::size_t line, EdgeMatrix& matrix,
                const Reading& reading) {
  static const RE2 pattern(R"((\d{1,9}):((?:\s*[YN])*))");
  int gpu = 0;
  std::string cells;
  if (!RE2::FullMatch(message, pattern, &gpu, &cells)) return;
  std::erase_if(cells, [](char c) { return c != 'Y' && c != 'N'; });
  if (cells.empty() && matrix.rows.size() == matrix.gpus.size()) return;
  if (std::ranges::find(matrix.gpus, gpu) == matrix.gpus.end()) {
    reading.RefuseLine(line,
                       fmt::format("GPU {} has a row but no column; paste the whole matrix", gpu));
  }
  if (cells.size() != matrix.gpus.size()) {
    reading.RefuseLine(
        line, fmt::format("the row of GPU {} has {} for {}; paste the whole matrix", gpu,
                          Counted(cells.size(), "cell"), Counted(matrix.gpus.size(), "column")));
  }
  matrix.rows[gpu] = cells;
}

std::vector<EdgeMatrix> FindEdgeMatrices(std::string_view text, const Reading& reading) {
  static const RE2 heading(R"(Device interconnect (\S+) with strength (\d{1,9}) edge matrix)",
                           RE2::Latin1);
  std::vector<EdgeMatrix> matrices;
  std::size_t number = 0;
  for (const std::string_view line : Split(text, '\n')) {
    ++number;
    const std::string_view message = Trim(line.substr(line.rfind(']') + 1));
    std::string type;
    int strength = 0;
    if (RE2::PartialMatch(message, heading, &type, &strength)) {
      matrices.push_back({.line = number, .type = type, .strength = strength});
    } else if (message.starts_with("DMA:")) {
      matrices.push_back({.line = number, .type = "DMA", .gpus = ColumnNumbers(message.substr(4))});
    } else if (!matrices.empty()) {
      EdgeMatrix& matrix = matrices.back();
      if (matrix.gpus.empty() && number <= matrix.line + kLinesToColumns) {
        matrix.gpus = ColumnNumbers(message);
      }
      reading.CheckDeviceCount(matrix.gpus.size(), kMostPairedDevices);
      AddEdgeRow(message, number, matrix, reading);
    }
  }
  return matrices;
}

void CheckEdgeRows(const EdgeMatrix& matrix, const Reading& reading) {
  std::vector<std::string> missing;
  for (const int gpu : matrix.gpus) {
    if (!matrix.rows.contains(gpu)) missing.push_back(fmt::format("GPU {}", gpu));
  }
  if (missing.empty() && matrix.rows.size() == matrix.gpus.size()) return;
  reading.RefuseLine(matrix.line,
                     missing.empty()
                         ? "the matrix has two columns for one GPU; paste it again"
                         : fmt::format("the matrix has {} but no row for {}; paste all of it",
                                       Counted(matrix.gpus.size(), "column"), Listed(missing, 16)));
}

}  // namespace

std::optional<Topology> ReadEdgeMatrix(std::string_view text, const Reading& reading) {
  static const RE2 description(R"((device: (\d{1,9}), name: [^\n]*))", RE2::Latin1);
  std::vector<EdgeMatrix> matrices = FindEdgeMatrices(text, reading);
  if (matrices.empty()) return std::nullopt;
  const std::size_t first_line = matrices.front().line;
  // A session without GPUs logs an empty matrix.
  std::erase_if(matrices, [](const EdgeMatrix& matrix) { return matrix.gpus.empty(); });
  if (matrices.empty()) {
    reading.RefuseLine(first_line, "the edge matrix is empty: it is cut off, or there was no GPU");
  }
  const EdgeMatrix& matrix = matrices.back();
  for (const EdgeMatrix& other : matrices) {
    CheckEdgeRows(other, reading);
    if (other.rows == matrix.rows) continue;
    reading.Warn(
        FindingCode::kSeveralMatrices,
        fmt::format("the log's matrices differ; the last, in line {}, is used", matrix.line));
  }

  std::map<int, std::string> descriptions;
  re2::StringPiece rest(text);
  std::string described;
  for (int gpu = 0; RE2::FindAndConsume(&rest, description, &described, &gpu);) {
    descriptions[gpu] = described;
  }
  Topology topology{.form = "TensorFlow log"};
  for (std::size_t from = 0; from < matrix.gpus.size(); ++from) {
    const int gpu = matrix.gpus[from];
    Device device{
        .name = fmt::format("/device:GPU:{}", gpu), .kind = std::string(kGpu), .number = gpu};
    ReadDescription(descriptions[gpu], device);
    topology.devices.push_back(std::move(device));
    for (std::size_t to = 0; to < matrix.gpus.size(); ++to) {
      if (to == from || matrix.rows.at(gpu)[to] != 'Y') continue;
      topology.links.push_back(
          {.from = from, .to = to, .type = matrix.type, .stated_strength = matrix.strength});
    }
  }
  return topology;
}

}  // namespace xplainer::topology
