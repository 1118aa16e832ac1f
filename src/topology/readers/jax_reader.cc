// The printed jax.devices() of a TPU slice. It has coordinates, from which the links follow.
#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>
#include <map>
#include <set>
#include <vector>

#include "base/strings.h"
#include "topology/readers/readers.h"
#include "xplainer/error.h"

namespace xplainer::topology {
namespace {

constexpr std::string_view kAxisLetters = " xyz";
constexpr int kMostCoresOnChip = 4;

// Takes one device from the start of `rest`, as repr() or str() writes it.
std::optional<Device> TakeTpu(re2::StringPiece& rest) {
  static const RE2 long_form(
      R"(TpuDevice\(id=(\d+),\s*(?:process_index|host_id|task)=(\d+),\s*)"
      R"(coords=[(\[](\d{1,4}),\s*(\d{1,4})(?:,\s*(\d{1,4}))?[)\]],\s*core_on_chip=(\d{1,4}))"
      R"((?:,\s*slice_index=(\d{1,4}))?[^()]*\)(?:,\s*slice_id=(\d{1,4}))?)",
      RE2::Latin1);
  static const RE2 short_form(
      R"(TPU_(\d+)\((?:process|host)=(\d+),\s*\((\d{1,4}),\s*(\d{1,4}),\s*(\d{1,4}),\s*(\d{1,4})\))"
      R"((?:,\s*slice=(\d{1,4}))?\)(?:,\s*slice_id=(\d{1,4}))?)",
      RE2::Latin1);
  int id = 0;
  int process = 0;
  Place place{};
  std::string z;
  std::string slice;
  std::string outer_slice;
  if (!RE2::Consume(&rest, rest.starts_with("TPU_") ? short_form : long_form, &id, &process,
                    &place[1], &place[2], &z, &place[kCoreAxis], &slice, &outer_slice)) {
    return std::nullopt;
  }
  place[3] = ParseNumber<int>(z).value_or(0);
  place[kSliceAxis] = ParseNumber<int>(slice.empty() ? outer_slice : slice).value_or(0);
  return Device{.name = fmt::format("TPU_{}", id),
                .kind = std::string(kTpu),
                .host = fmt::format("process {}", process),
                .number = id,
                .place = place};
}

// The line of the byte that would be at `offset` if the text had no line ends.
std::size_t LineOfUnwrapped(std::string_view wrapped, std::size_t offset) {
  std::size_t line = 0;
  for (const std::string_view part : Split(wrapped, '\n')) {
    ++line;
    if (offset < part.size()) break;
    offset -= part.size();
  }
  return line;
}

std::vector<Device> FindTpus(std::string_view wrapped, const Reading& reading) {
  static const RE2 opening(R"((TpuDevice\(|TPU_\d+\())", RE2::Latin1);
  // The list is one long line, which a terminal breaks anywhere.
  std::string unwrapped(wrapped);
  std::erase(unwrapped, '\n');
  const std::string_view text = unwrapped;
  std::vector<Device> devices;
  std::map<int, Place> places;
  std::set<Place> taken;
  re2::StringPiece rest(text);
  std::size_t first = 0;
  std::size_t end = 0;
  for (re2::StringPiece start; RE2::FindAndConsume(&rest, opening, &start);) {
    const auto offset = static_cast<std::size_t>(start.data() - text.data());
    if (devices.empty()) first = offset;
    rest = text.substr(offset);
    std::optional<Device> device = TakeTpu(rest);
    if (!device || (*device->place)[kCoreAxis] >= kMostCoresOnChip) {
      reading.RefuseLine(
          LineOfUnwrapped(wrapped, offset),
          "a TPU device is cut off or has no coordinates; paste all of jax.devices()");
    }
    end = text.size() - rest.size();
    // Each process of a job prints the same list.
    const auto [known, added] = places.emplace(*device->number, *device->place);
    if (added ? !taken.insert(*device->place).second : known->second != *device->place) {
      reading.RefuseLine(LineOfUnwrapped(wrapped, offset),
                         fmt::format("{} has the id or the place of an earlier device; give one "
                                     "slice's list",
                                     device->name));
    }
    if (added) devices.push_back(std::move(*device));
    reading.CheckDeviceCount(devices.size(), kMostDevices);
  }
  if (Trim(text.substr(0, first)).ends_with('[') && !Contains(text.substr(end), "]")) {
    reading.RefuseLine(LineOfUnwrapped(wrapped, end - 1),
                       "the list of devices has no closing ]; paste all of it");
  }
  return devices;
}

// Moves the places to start at 0, and returns how far they reach.
Place Normalise(std::vector<Device>& devices) {
  Place extent{};
  for (std::size_t axis = 0; axis < extent.size(); ++axis) {
    const auto along = [&](const Device& device) { return (*device.place)[axis]; };
    const int least = along(*std::ranges::min_element(devices, {}, along));
    for (Device& device : devices) (*device.place)[axis] -= least;
    extent[axis] = along(*std::ranges::max_element(devices, {}, along)) + 1;
  }
  return extent;
}

// Three-dimensional slices wrap when made of whole 4x4x4 cubes, and flat ones along an axis as
// long as the pod: 16 chips, or 32.
std::string UsualWrap(const Place& extent) {
  if (extent[3] > 1) {
    return extent[1] % 4 == 0 && extent[2] % 4 == 0 && extent[3] % 4 == 0 ? "xyz" : "";
  }
  const int pod = std::max(extent[1], extent[2]) > 16 ? 32 : 16;
  return std::string(extent[1] == pod ? "x" : "") + (extent[2] == pod ? "y" : "");
}

Torus TorusOf(const Place& extent, const Reading& reading) {
  std::string axes = reading.wrap == "none" ? "" : reading.wrap;
  if (reading.wrap.empty()) {
    axes = UsualWrap(extent);
    reading.findings.Info(
        FindingCode::kAssumedWrap,
        fmt::format("a {}x{}x{} slice is taken to wrap around along {}; --wrap sets the axes",
                    extent[1], extent[2], extent[3], axes.empty() ? "no axis" : axes));
  }
  if (axes.find_first_not_of("xyz,") != std::string::npos) {
    throw UsageError(fmt::format("--wrap takes axes such as xy, or none, not '{}'", reading.wrap));
  }
  Torus torus{.extent = extent};
  for (std::size_t axis = 1; axis < kCoreAxis; ++axis) {
    torus.wraps[axis] = extent[axis] > 2 && Contains(axes, kAxisLetters.substr(axis, 1));
  }
  return torus;
}

void LinkNeighbours(Topology& topology) {
  const Torus& torus = *topology.torus;
  std::map<Place, std::size_t> by_place;
  for (const Device& device : topology.devices) by_place.emplace(*device.place, by_place.size());
  for (std::size_t from = 0; from < topology.devices.size(); ++from) {
    const Place& home = *topology.devices[from].place;
    const auto link_to_chip = [&](Place chip, const char* type) {
      for (chip[kCoreAxis] = 0; chip[kCoreAxis] < torus.extent[kCoreAxis]; ++chip[kCoreAxis]) {
        const auto peer = by_place.find(chip);
        if (peer == by_place.end() || peer->second == from) continue;
        topology.links.push_back({.from = from, .to = peer->second, .type = type});
      }
    };
    link_to_chip(home, "SAME_CHIP");
    for (std::size_t axis = 1; axis < kCoreAxis; ++axis) {
      for (const int step : {-1, 1}) {
        Place chip = home;
        chip[axis] += step;
        if (torus.wraps[axis]) chip[axis] = (chip[axis] + torus.extent[axis]) % torus.extent[axis];
        link_to_chip(chip, "ICI");
      }
    }
  }
}

// The places of the box that no device has. A sparse list has too many to name them all.
void FindGaps(Topology& topology, const Reading& reading) {
  constexpr std::size_t kMostNamed = 256;
  std::set<Place> taken;
  for (const Device& device : topology.devices) taken.insert(*device.place);
  Place place{};
  while (place[kSliceAxis] < topology.torus->extent[kSliceAxis] &&
         topology.absent.size() < kMostNamed) {
    if (!taken.contains(place)) {
      topology.absent.push_back(fmt::format("core {} of chip ({},{},{}) in slice {}",
                                            place[kCoreAxis], place[1], place[2], place[3],
                                            place[kSliceAxis]));
    }
    std::size_t axis = kCoreAxis;
    while (++place[axis] == topology.torus->extent[axis] && axis > kSliceAxis) place[axis--] = 0;
  }
  if (topology.absent.empty()) return;
  reading.Warn(FindingCode::kMissingDevice,
               fmt::format("the slice has gaps, the first at {}", topology.absent.front()));
}

}  // namespace

std::optional<Topology> ReadJaxDevices(std::string_view text, const Reading& reading) {
  static const RE2 without_places(R"((Cuda|Gpu|Rocm|Cpu)Device\(id=|\[(cuda|gpu|rocm)\(id=)",
                                  RE2::Latin1);
  Topology topology{.form = "jax.devices()", .devices = FindTpus(text, reading)};
  if (topology.devices.empty()) {
    if (!RE2::PartialMatch(text, without_places)) return std::nullopt;
    reading.Refuse(
        "jax.devices() tells the wiring only of TPUs; for GPUs give `nvidia-smi topo -m`");
  }
  topology.torus = TorusOf(Normalise(topology.devices), reading);
  LinkNeighbours(topology);
  FindGaps(topology, reading);
  return topology;
}

}  // namespace xplainer::topology
