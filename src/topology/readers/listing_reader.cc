// TensorFlow's device messages, and the list that list_local_devices() prints.
#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <map>
#include <tuple>
#include <vector>

#include "base/strings.h"
#include "message/read.h"
#include "topology/listing.h"
#include "topology/readers/readers.h"
#include "xplainer/devices.pb.h"
#include "xplainer/error.h"

namespace xplainer::topology {
namespace {

// What TensorFlow gives every CPU device, whatever the machine has.
constexpr std::int64_t kNominalCpuBytes = std::int64_t{256} << 20;

enum class Peers : std::uint8_t { kListed, kImplied };

Device ListedDevice(const pb::DeviceAttributes& attributes) {
  static const RE2 name(R"((.*?)/?(?:device:)?([A-Za-z_]*):?(\d{1,9}))");
  Device device{.name = attributes.name(), .kind = attributes.device_type()};
  std::string kind;
  int number = 0;
  if (RE2::FullMatch(device.name, name, &device.host, &kind, &number)) device.number = number;
  if (device.kind.empty()) {
    std::ranges::transform(kind, std::back_inserter(device.kind),
                           [](unsigned char c) { return static_cast<char>(std::toupper(c)); });
  }
  if (device.kind.empty()) device.kind = kGpu;
  // Such a task is just the machine on which the listing was made.
  if (device.host == "/job:localhost/replica:0/task:0") device.host.clear();
  const pb::DeviceLocality& locality = attributes.locality();
  if (locality.numa_node() > 0) {
    device.numa_node = locality.numa_node();
  } else if (locality.bus_id() > 0 && locality.numa_node() == 0) {
    device.numa_node = locality.bus_id() - 1;
  }
  if (attributes.memory_limit() > 0) device.memory_bytes = attributes.memory_limit();
  ReadDescription(attributes.physical_device_desc(), device);
  return device;
}

class ListingReader {
 public:
  ListingReader(const Reading& reading, Peers peers) : reading_(reading), peers_(peers) {}

  Topology Read(const pb::ListDevicesResponse& listing) {
    std::vector<const pb::DeviceAttributes*> listed;
    for (const auto* devices : {&listing.local_device(), &listing.remote_device()}) {
      for (const pb::DeviceAttributes& attributes : *devices) {
        Add(ListedDevice(attributes));
        listed.push_back(&attributes);
      }
    }
    if (listed.empty()) reading_.Refuse("it lists no devices");
    for (std::size_t from = 0; from < listed.size(); ++from) {
      for (const pb::InterconnectLink& link : listed[from]->locality().links().link()) {
        AddLink(from, link);
      }
    }
    if (topology_.devices.size() == listed.size()) {
      topology_.listing = std::make_shared<pb::ListDevicesResponse>(listing);
    } else {
      reading_.Warn(FindingCode::kPartialTopology,
                    fmt::format("it holds only the links that start at {}; those of its peers "
                                "are unknown",
                                topology_.devices.front().name));
    }
    return std::move(topology_);
  }

 private:
  std::size_t Add(Device device) {
    const std::size_t position = topology_.devices.size();
    reading_.CheckDeviceCount(position + 1, kMostDevices);
    if (device.name.empty()) reading_.Refuse(fmt::format("device {} has no name", position + 1));
    if (device.number &&
        !by_number_.emplace(std::tuple(device.host, device.kind, *device.number), position)
             .second) {
      reading_.Refuse(
          fmt::format("it lists {} twice; give each listing as a file of its own", device.name));
    }
    if (device.kind == kCpu && device.memory_bytes == kNominalCpuBytes) {
      reading_.findings.Info(
          FindingCode::kNominalMemory,
          "TensorFlow states 256 MiB for every CPU device, whatever the machine has");
    }
    topology_.devices.push_back(std::move(device));
    return position;
  }

  void AddLink(std::size_t from, const pb::InterconnectLink& link) {
    const Device source = topology_.devices[from];
    const std::string name = fmt::format("{}{}", WithoutEndDigits(source.name), link.device_id());
    const auto peer = by_number_.find({source.host, source.kind, link.device_id()});
    if (peer == by_number_.end() && (peers_ == Peers::kListed || link.device_id() < 0)) {
      reading_.Refuse(fmt::format(
          "{} has a link to {}, which is not listed; give the whole listing", source.name, name));
    }
    const std::size_t to = peer != by_number_.end() ? peer->second
                                                    : Add({.name = name,
                                                           .kind = source.kind,
                                                           .host = source.host,
                                                           .number = link.device_id(),
                                                           .implied = true});
    if (to == from) {
      reading_.Warn(FindingCode::kSelfLink,
                    fmt::format("the link from {} to itself is left out", name));
      return;
    }
    topology_.links.push_back(
        {.from = from, .to = to, .type = link.type(), .stated_strength = link.strength()});
  }

  const Reading& reading_;
  Peers peers_;
  Topology topology_{.form = "TensorFlow listing"};
  std::map<std::tuple<std::string, std::string, int>, std::size_t> by_number_;
};

std::string SourceOfLinks(const Reading& reading) {
  if (reading.device.empty()) {
    reading.Refuse("bare LocalLinks do not say where they start; name it, as in --device GPU:0");
  }
  if (ParseNumber<int>(reading.device)) return "/device:GPU:" + reading.device;
  if (WithoutEndDigits(reading.device) == reading.device) {
    throw UsageError(fmt::format(
        "--device takes a name that ends in a number, such as GPU:0, not '{}'", reading.device));
  }
  return reading.device;
}

// Where the last printed device ends: at the list's bracket, or else with the last line of a proto.
std::size_t EndOfPrinted(std::string_view text, std::size_t start, bool bracketed,
                         const Reading& reading) {
  static const RE2 to_bracket(R"((?:"(?:[^"\\\n]|\\.)*"|[^"\]])*\])", RE2::Latin1);
  static const RE2 fields(R"((?:\s*(?:\}|\w+\s*\{|[a-z_]+:\s*(?:"(?:[^"\\\n]|\\.)*"|[\w\-]+)))*)",
                          RE2::Latin1);
  re2::StringPiece rest(text.substr(start));
  if (!RE2::Consume(&rest, bracketed ? to_bracket : fields)) {
    reading.RefuseLine(LineAt(text, text.size()),
                       "the list of devices has no closing ]; paste all of it");
  }
  return text.size() - rest.size() - (bracketed ? 1 : 0);
}

void ParsePrinted(std::string_view text, std::size_t start, std::size_t end, const Reading& reading,
                  pb::DeviceAttributes& attributes) {
  std::string_view part = Trim(text.substr(start, end - start));
  if (part.ends_with(',')) part.remove_suffix(1);
  Findings raised;
  try {
    message::Parse(part, reading.file, attributes, raised);
    if (raised.list().empty()) return;
  } catch (const InputError&) {
    attributes.Clear();
  }
  // Again, with the lines before it, so that a message has the file's line number.
  message::Parse(std::string(LineAt(text, start) - 1, '\n').append(part), reading.file, attributes,
                 reading.findings, message::UnknownNames::kSkip);
}

}  // namespace

void ReadDescription(std::string_view description, Device& device) {
  static const RE2 model(R"(name: ([^,]+))", RE2::Latin1);
  static const RE2 address(R"(pci bus id: ([0-9a-fA-F]+:[0-9a-fA-F:.]+))", RE2::Latin1);
  static const RE2 capability(R"(compute capability: (\d+)\.(\d))", RE2::Latin1);
  RE2::PartialMatch(description, model, &device.model);
  RE2::PartialMatch(description, address, &device.pci_address);
  device.pci_address = Lower(device.pci_address);
  std::string major;
  std::string minor;
  if (RE2::PartialMatch(description, capability, &major, &minor)) {
    device.generation = "sm" + major + minor;
  }
}

Topology FromListing(const pb::ListDevicesResponse& listing, std::string_view file,
                     Findings& findings) {
  const Reading reading{.file = std::string(file), .findings = findings};
  return ListingReader(reading, Peers::kListed).Read(listing);
}

std::optional<Topology> ReadMessage(std::string_view bytes, const Reading& reading) {
  pb::ListDevicesResponse listing;
  pb::NewReplaySession session;
  pb::DeviceAttributes device;
  pb::LocalLinks links;
  const std::array<google::protobuf::Message*, 4> messages = {&listing, &links, &session, &device};
  std::array<const google::protobuf::Descriptor*, messages.size()> types{};
  std::ranges::transform(messages, types.begin(), &google::protobuf::Message::GetDescriptor);
  const std::vector<std::size_t> fits = message::BestFits(bytes, types);
  if (fits.empty()) return std::nullopt;
  google::protobuf::Message* parsed = messages.at(fits.front());
  message::Parse(bytes, reading.file, *parsed, reading.findings, message::UnknownNames::kSkip);
  if (parsed == &session) listing = session.devices();
  if (parsed == &links) {
    device.set_name(SourceOfLinks(reading));
    *device.mutable_locality()->mutable_links() = links;
  }
  const bool lone = parsed == &links || parsed == &device;
  if (lone) *listing.add_local_device() = device;
  return ListingReader(reading, lone ? Peers::kImplied : Peers::kListed).Read(listing);
}

std::optional<Topology> ReadPrintedListing(std::string_view text, const Reading& reading) {
  static const RE2 opening(R"re((name:\s*"[^"\n]*")\s*device_type:)re", RE2::Latin1);
  static const RE2 nested(R"((local|remote)_device\s*:?\s*[{<\[])", RE2::Latin1);
  std::vector<std::size_t> starts;
  re2::StringPiece rest(text);
  for (re2::StringPiece name; RE2::FindAndConsume(&rest, opening, &name);) {
    starts.push_back(static_cast<std::size_t>(name.data() - text.data()));
  }
  if (starts.empty() || RE2::PartialMatch(text, nested)) return std::nullopt;
  reading.CheckDeviceCount(starts.size(), kMostDevices);
  const std::string_view before = Trim(text.substr(0, starts.front()));
  const bool bracketed = before.ends_with('[');
  // That is a lone DeviceAttributes, whose fields may come in any order.
  if (starts.size() == 1 && before.empty()) return std::nullopt;
  starts.push_back(EndOfPrinted(text, starts.back(), bracketed, reading));
  pb::ListDevicesResponse listing;
  for (std::size_t i = 0; i + 1 < starts.size(); ++i) {
    ParsePrinted(text, starts[i], starts[i + 1], reading, *listing.add_local_device());
  }
  const bool lone = !bracketed && listing.local_device_size() == 1;
  return ListingReader(reading, lone ? Peers::kImplied : Peers::kListed).Read(listing);
}

}  // namespace xplainer::topology
