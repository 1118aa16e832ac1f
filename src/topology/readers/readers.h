#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/findings.h"
#include "topology/topology.h"

// One reader for each form. A reader gives nothing if the text is not in its form, and throws
// InputError if it is and has a fault. It leaves `host` empty unless the input names it.
namespace xplainer::topology {

inline constexpr std::size_t kMostDevices = std::size_t{1} << 16;
// In the forms that link every pair.
inline constexpr std::size_t kMostPairedDevices = 512;

// One input being read.
struct Reading {
  std::string file;
  Findings& findings;
  std::string device;  // --device
  std::string wrap;    // --wrap

  [[noreturn]] void Refuse(std::string_view problem) const;
  [[noreturn]] void RefuseLine(std::size_t line, std::string_view problem) const;
  void Warn(FindingCode code, std::string_view message) const;
  void CheckDeviceCount(std::size_t count, std::size_t most) const;
};

// Text as it was before a terminal, a browser or an editor had it: without colour codes, carriage
// returns and no-break spaces. Lines keep their numbers.
std::string CleanPaste(std::string text);

// Takes what stands before the line: the marks of a quote or a table, a log's time, and the label
// of pdsh or srun (`n1: `), or of mpirun, torchrun or kubectl (`[1,0]<stdout>:`).
std::string TakeHostLabel(std::string& line);

// The line, counted from 1, of the byte at `offset`.
std::size_t LineAt(std::string_view text, std::size_t offset);

// The machines of one input as one topology. Those without a name of their own are numbered.
Topology JoinMachines(std::vector<Topology> machines);

// ListDevicesResponse, NewReplaySession, DeviceAttributes or LocalLinks, as binary, text or JSON.
std::optional<Topology> ReadMessage(std::string_view bytes, const Reading& reading);
// The rest take cleaned text.
std::optional<Topology> ReadPrintedListing(std::string_view text, const Reading& reading);
std::optional<Topology> ReadEdgeMatrix(std::string_view text, const Reading& reading);
std::optional<Topology> ReadSmiMatrix(std::string_view text, const Reading& reading);
std::optional<Topology> ReadNvlinkStatus(std::string_view text, const Reading& reading);
std::optional<Topology> ReadRocmMatrices(std::string_view text, const Reading& reading);
std::optional<Topology> ReadJaxDevices(std::string_view text, const Reading& reading);
std::optional<Topology> ReadXml(std::string_view text, const Reading& reading);

// Gives a matrix's GPUs their NVLinks' states, if those were pasted beside it.
void AddPorts(std::string_view text, Topology& topology, const Reading& reading);

}  // namespace xplainer::topology
