// The output of `nvidia-smi topo -m`, as people paste it.
#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>
#include <map>
#include <set>
#include <vector>

#include "base/strings.h"
#include "topology/readers/readers.h"

namespace xplainer::topology {
namespace {

constexpr std::string_view kSelf = "X";

struct SmiRow {
  std::size_t line = 0;
  std::vector<std::string> cells;
  std::string affinity;  // What follows the cells.
};

struct SmiMatrix {
  std::size_t line = 0;
  std::string host;
  std::vector<std::string> names;
  std::size_t affinity_columns = 0;
  bool peer_access = false;        // It is from `topo -p2p`, which reports often paste beside it.
  bool of_reads_or_writes = true;  // Unless the command above it asked about something else.
  std::map<std::string, SmiRow> rows;
  std::map<std::string, std::string> nic_models;
};

const RE2& CellPattern() {
  static const RE2 cell(R"(\s*(X|NV\d{1,6}|PIX|PXB|PHB|NODE|SYS|SOC))", RE2::Latin1);
  return cell;
}

std::optional<SmiMatrix> ParseHeader(const std::string& line) {
  static const RE2 header(R"((?:.*:\s+)?(GPU\d+(?:\s*(?:GPU\d+|[a-zN][\w.\-]*))*?))"
                          R"((\s*CPU\s+Affinity.*)?)",
                          RE2::Latin1);
  static const RE2 name(R"(\s*(GPU\d+|NIC\d+|[a-z](?:[a-z0-9_.\-]|P\d)*|\S+))", RE2::Latin1);
  static const RE2 column(R"(Affinity|NUMA\s+ID)", RE2::Latin1);
  std::string names;
  std::string affinity;
  if (!RE2::FullMatch(line, header, &names, &affinity)) return std::nullopt;
  SmiMatrix matrix;
  re2::StringPiece rest(names);
  for (std::string word; RE2::Consume(&rest, name, &word);) {
    if (RE2::FullMatch(word, CellPattern())) return std::nullopt;
    matrix.names.push_back(word);
  }
  for (rest = affinity; RE2::FindAndConsume(&rest, column);) ++matrix.affinity_columns;
  // Without an affinity column, only a run of numbered GPUs is told from prose.
  const bool sure = matrix.affinity_columns > 0 ||
                    (matrix.names.size() > 1 && matrix.names[1].starts_with("GPU"));
  return sure ? std::optional(matrix) : std::nullopt;
}

// Cells need no space between them, since narrow terminals run them together.
void ParseRow(const std::string& line, std::size_t number, SmiMatrix& matrix,
              const Reading& reading) {
  static const RE2 start(R"((GPU\d+|NIC\d+|[a-z](?:[a-z0-9_.\-]|P\d)*)(\s*[A-Z].*))", RE2::Latin1);
  static const RE2 status(R"(\s(OK|[CGT]?NS|DR|U)(\s|$))", RE2::Latin1);
  std::string name;
  std::string cells;
  if (!RE2::FullMatch(line, start, &name, &cells)) return;
  matrix.peer_access |=
      matrix.affinity_columns == 0 && matrix.rows.empty() && RE2::PartialMatch(cells, status);
  if (matrix.peer_access) {
    const std::vector<std::string_view> words = Words(cells);
    if (words.size() == matrix.names.size())
      matrix.rows.emplace(name, SmiRow{number, {words.begin(), words.end()}});
    return;
  }
  SmiRow row{.line = number};
  re2::StringPiece rest(cells);
  for (std::string cell; RE2::Consume(&rest, CellPattern(), &cell);) row.cells.push_back(cell);
  row.affinity = std::string(rest);
  const bool known = std::ranges::find(matrix.names, name) != matrix.names.end();
  const bool complete = matrix.rows.size() == matrix.names.size();
  if (row.cells.size() < 2 && (!known || complete)) return;
  if (!known) {
    reading.RefuseLine(number, fmt::format("{} has a row but no column in line {}; paste the "
                                           "whole matrix",
                                           name, matrix.line));
  }
  if (row.cells.size() != matrix.names.size()) {
    const std::vector<std::string_view> after = Words(row.affinity);
    reading.RefuseLine(
        number,
        fmt::format("the row of {} has {} for {}{}; paste all of `nvidia-smi topo -m`, unwrapped",
                    name, Counted(row.cells.size(), "link cell"),
                    Counted(matrix.names.size(), "column"),
                    after.empty() ? "" : fmt::format(", then '{}'", after.front())));
  }
  if (!matrix.rows.emplace(name, std::move(row)).second) {
    reading.RefuseLine(number, fmt::format("a second row for {}; remove one", name));
  }
}

// In "NV180-55" the last cell has swallowed a CPU's number. The opposite cell says how much.
void UnglueLastCells(SmiMatrix& matrix) {
  const SmiRow& last = matrix.rows.at(matrix.names.back());
  for (std::size_t i = 0; i + 1 < matrix.names.size(); ++i) {
    SmiRow& row = matrix.rows.at(matrix.names[i]);
    const std::string& opposite = last.cells[i];
    const bool glued = row.affinity.starts_with('-') || row.affinity.starts_with(',');
    if (glued && row.cells.back().starts_with(opposite)) {
      row.affinity.insert(0, row.cells.back().substr(opposite.size()));
      row.cells.back() = opposite;
    }
  }
}

// Returns false if the columns have run together, as in "56-111,168-2231" for CPUs and node 1.
bool ReadAffinity(std::string text, std::size_t columns, Device& device) {
  static const RE2 not_applicable("N/A");
  static const RE2 cpu_list(R"(\d+(-\d+)?(,\d+(-\d+)?)*)");
  // The CPUs are left blank where the process may use none of them.
  if (text.starts_with("\t\t") && Words(text).size() + 1 == columns) text.insert(0, "N/A");
  RE2::GlobalReplace(&text, not_applicable, " N/A ");
  const std::vector<std::string_view> words = Words(text);
  if (std::ranges::all_of(words, [](std::string_view word) { return word == "N/A"; })) return true;
  if (words.size() != columns) return false;
  if (RE2::FullMatch(words[0], cpu_list)) {
    device.cpus = words[0];
  } else if (words[0] != "N/A") {
    return false;
  }
  if (columns < 2 || words[1] == "N/A") return true;
  // On Grace the processor's node is followed by those of its GPUs' memory: "0,3-9".
  device.numa_node = ParseNumber<int>(words[1].substr(0, words[1].find(',')));
  return device.numa_node.has_value();
}

Topology SmiTopology(SmiMatrix& matrix, const Reading& reading) {
  std::vector<std::string> missing;
  std::ranges::copy_if(matrix.names, std::back_inserter(missing),
                       [&](const std::string& name) { return !matrix.rows.contains(name); });
  if (!missing.empty()) {
    reading.RefuseLine(matrix.line,
                       fmt::format("the matrix has {} but no row for {}; paste all of it",
                                   Counted(matrix.names.size(), "column"), Listed(missing, 16)));
  }
  UnglueLastCells(matrix);
  Topology topology{.form = "nvidia-smi"};
  std::vector<std::string> ambiguous;
  for (std::size_t from = 0; from < matrix.names.size(); ++from) {
    const std::string& name = matrix.names[from];
    const SmiRow& row = matrix.rows.at(name);
    const bool gpu = name.starts_with("GPU");
    Device device{.name = name,
                  .kind = std::string(gpu ? kGpu : kNic),
                  .host = matrix.host,
                  .number = gpu ? ParseNumber<int>(name.substr(3)) : std::nullopt,
                  .numbered_by_pci = gpu,
                  .model = matrix.nic_models[name]};
    if (!ReadAffinity(row.affinity, matrix.affinity_columns, device)) ambiguous.push_back(name);
    topology.devices.push_back(std::move(device));
    for (std::size_t to = 0; to < row.cells.size(); ++to) {
      if ((row.cells[to] == kSelf) != (to == from)) {
        reading.RefuseLine(row.line, fmt::format("the row of {} has {} under {}, but X belongs "
                                                 "under its own name only; paste it again",
                                                 name, row.cells[to], matrix.names[to]));
      }
      if (to != from) topology.links.push_back({.from = from, .to = to, .type = row.cells[to]});
    }
  }
  if (!ambiguous.empty()) {
    reading.Warn(FindingCode::kAmbiguousAffinity,
                 fmt::format("the affinity columns of {} have run together, are cut off or name "
                             "a range of nodes, so their NUMA nodes are unknown",
                             Listed(ambiguous, 8)));
  }
  return topology;
}

// A pair has no peer access if a matrix says so and none says otherwise.
void MarkPeerAccess(const std::vector<const SmiMatrix*>& access, Topology& machine,
                    const Reading& reading) {
  std::map<std::pair<std::string_view, std::string_view>, std::string_view> statuses;
  for (const SmiMatrix* matrix : access) {
    for (const auto& [name, row] : matrix->rows) {
      for (std::size_t to = 0; to < row.cells.size(); ++to) {
        std::string_view& status = statuses[{name, matrix->names[to]}];
        if (status != "OK" && row.cells[to] != "U") status = row.cells[to];
      }
    }
  }
  const auto off = [](std::string_view status) { return !status.empty() && status != "OK"; };
  std::vector<std::string> pairs;
  for (Link& link : machine.links) {
    const std::string& from = machine.devices[link.from].name;
    const std::string& to = machine.devices[link.to].name;
    link.no_peer_access = off(statuses[{from, to}]);
    if (link.no_peer_access && link.from < link.to && off(statuses[{to, from}]))
      pairs.push_back(fmt::format("{} with {} ({})", from, to, statuses[{from, to}]));
  }
  if (pairs.empty()) return;
  const std::string& host = machine.devices.front().host;
  reading.Warn(FindingCode::kNoPeerAccess,
               fmt::format("peer access is off{} for {}, so their traffic goes through the host's "
                           "memory, and is slower than the links suggest",
                           host.empty() ? "" : " on " + host, Listed(pairs)));
}

// A matrix of peer access belongs to the last matrix above it with its label, or else to the first.
void AddPeerAccess(const std::vector<SmiMatrix>& matrices, const std::vector<SmiMatrix>& access,
                   std::vector<Topology>& machines, const Reading& reading) {
  std::map<std::string_view, std::map<std::size_t, std::size_t>> by_host_and_line;
  for (std::size_t i = 0; i < matrices.size(); ++i)
    by_host_and_line[matrices[i].host][matrices[i].line] = i;
  std::map<std::size_t, std::vector<const SmiMatrix*>> by_machine;
  for (const SmiMatrix& matrix : access) {
    const auto host =
        matrices.size() == 1 ? by_host_and_line.begin() : by_host_and_line.find(matrix.host);
    if (host == by_host_and_line.end() || !matrix.of_reads_or_writes) continue;
    auto owner = host->second.lower_bound(matrix.line);
    if (owner != host->second.begin()) --owner;
    by_machine[owner->second].push_back(&matrix);
  }
  for (const auto& [machine, own] : by_machine) MarkPeerAccess(own, machines[machine], reading);
}

struct SmiPaste {
  std::vector<SmiMatrix> matrices;
  std::map<std::string, std::string> failures;  // The first one under each label.
};

// Where a GPU has dropped out, nvidia-smi prints an error in place of the matrix.
bool TellsOfFailure(const std::string& line) {
  static const RE2 failure(
      R"(NVIDIA-SMI has failed|Failed to (initialize NVML|run topology)|Unable to determine the |)"
      R"(No devices were found|nvidia-smi.*(not found|No such file)|^ssh: |Permission denied \(|)"
      R"(Host key verification failed)",
      RE2::Latin1);
  return RE2::PartialMatch(line, failure);
}

SmiPaste FindSmiMatrices(std::string_view text, const Reading& reading) {
  static const RE2 legend(R"((NIC\d+):\s+(\S+)\s*$)", RE2::Latin1);
  static const RE2 first_row(R"(GPU0\s+X\s)", RE2::Latin1);
  SmiPaste paste;
  std::vector<SmiMatrix>& matrices = paste.matrices;
  std::map<std::string, std::size_t> latest_by_host;
  static const RE2 peer_command(R"(-p2p\s+([a-z]+))", RE2::Latin1);
  std::string capability = "r";
  std::size_t number = 0;
  for (const std::string_view raw : Split(text, '\n')) {
    ++number;
    std::string line(raw);
    const std::string host = TakeHostLabel(line);
    if (!host.empty() && TellsOfFailure(line)) paste.failures.emplace(host, line);
    RE2::PartialMatch(line, peer_command, &capability);
    if (std::optional<SmiMatrix> header = ParseHeader(line)) {
      header->of_reads_or_writes = capability.find_first_of("rw") != std::string::npos;
      reading.CheckDeviceCount(header->names.size(), kMostPairedDevices);
      header->line = number;
      header->host = host;
      latest_by_host[host] = matrices.size();
      matrices.push_back(std::move(*header));
      continue;
    }
    if (matrices.empty()) {
      if (!RE2::PartialMatch(line, first_row)) continue;
      reading.RefuseLine(number, "a link matrix with no header above it; paste that line too");
    }
    const auto latest = latest_by_host.find(host);
    SmiMatrix& matrix = latest == latest_by_host.end() ? matrices.back() : matrices[latest->second];
    // What stood before the header was no host, as in "Topology: GPU0 GPU1".
    if (host.empty() && latest == latest_by_host.end() && matrix.rows.empty()) matrix.host.clear();
    std::string nic;
    std::string model;
    if (RE2::PartialMatch(raw, legend, &nic, &model)) matrix.nic_models[nic] = model;
    ParseRow(line, number, matrix, reading);
  }
  return paste;
}

std::vector<std::string> HostsWithoutMatrix(SmiPaste& paste, const Reading& reading) {
  constexpr std::size_t kMostQuotedBytes = 120;
  std::vector<std::string> hosts;
  for (const SmiMatrix& matrix : paste.matrices) {
    if (matrix.host.empty()) return hosts;
    paste.failures.erase(matrix.host);
  }
  std::vector<std::string> quotes;
  for (const auto& [host, words] : paste.failures) {
    hosts.push_back(host);
    quotes.push_back(fmt::format("{} ('{}')", host, words.substr(0, kMostQuotedBytes)));
  }
  if (!hosts.empty())
    reading.Warn(FindingCode::kMissingHost, "no matrix came from " + Listed(quotes));
  return hosts;
}

// nvidia-smi may name a GPU that has dropped out, and then print the matrix of the others.
std::vector<std::string> DroppedGpus(std::string_view text) {
  static const RE2 dropped(R"(Unable to determine the device handle for (?i:GPU) ?([\w:.]*\w))",
                           RE2::Latin1);
  std::set<std::string> names;
  re2::StringPiece rest(text.data(), text.size());
  for (std::string name; RE2::FindAndConsume(&rest, dropped, &name);) names.insert("GPU" + name);
  return {names.begin(), names.end()};
}

}  // namespace

std::optional<Topology> ReadSmiMatrix(std::string_view text, const Reading& reading) {
  if (!Contains(text, "GPU")) return std::nullopt;
  SmiPaste paste = FindSmiMatrices(text, reading);
  std::vector<SmiMatrix>& matrices = paste.matrices;
  if (matrices.empty()) return std::nullopt;
  std::vector<SmiMatrix> access;
  std::ranges::copy_if(matrices, std::back_inserter(access), &SmiMatrix::peer_access);
  std::erase_if(matrices, [](const SmiMatrix& matrix) { return matrix.peer_access; });
  if (matrices.empty()) {
    reading.Refuse("this matrix of peer access has no link types; give `nvidia-smi topo -m`");
  }
  // Beside a matrix, a line such as "Slow pair: GPU0 GPU1" is no header.
  const auto prose = [](const SmiMatrix& matrix) {
    return matrix.rows.empty() && matrix.affinity_columns == 0 && matrix.host.empty();
  };
  if (!std::ranges::all_of(matrices, prose)) std::erase_if(matrices, prose);
  std::vector<Topology> machines;
  machines.reserve(matrices.size());
  for (SmiMatrix& matrix : matrices) machines.push_back(SmiTopology(matrix, reading));
  AddPeerAccess(matrices, access, machines, reading);
  Topology topology = JoinMachines(std::move(machines));
  AddPorts(text, topology, reading);
  topology.absent_hosts = HostsWithoutMatrix(paste, reading);
  if (matrices.size() == 1 && topology.absent_hosts.empty()) topology.absent = DroppedGpus(text);
  return topology;
}

}  // namespace xplainer::topology
