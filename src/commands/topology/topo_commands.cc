#include "commands/topology/topo_commands.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <set>
#include <string>

#include "base/file.h"
#include "base/strings.h"
#include "commands/topology/topo_inputs.h"
#include "commands/topology/topo_tables.h"
#include "commands/topology/topo_views.h"
#include "message/write.h"
#include "table/columns.h"
#include "topology/compare.h"
#include "topology/dot.h"
#include "topology/listing.h"
#include "xplainer/devices.pb.h"
#include "xplainer/error.h"

namespace xplainer::topo {
namespace {

using topology::Difference;
using topology::Graph;
using topology::Topology;

topology::LoadOptions OptionsOf(const Request& request) {
  topology::LoadOptions options = Assumptions(request);
  options.device = request.Text("device").value_or("");
  return options;
}

// All inputs as one topology, or the host that --host names.
Topology Chosen(const Request& request, Findings& findings) {
  Topology whole = OpenAll(request.inputs(), OptionsOf(request), request.stop(), findings);
  const std::optional<std::string> wanted = request.Text("host");
  if (!wanted) return whole;
  std::vector<Topology> hosts = topology::SplitByHost(whole);
  std::erase_if(hosts, [&](const Topology& host) {
    const std::string& name = host.devices.front().host;
    return name != *wanted && !name.ends_with("/" + *wanted);
  });
  if (hosts.size() == 1) return std::move(hosts.front());
  throw UsageError(
      fmt::format("--host takes one of {}, not '{}'", Listed(whole.Hosts(), 8), *wanted));
}

[[noreturn]] void RefuseWithoutAccelerators(const Request& request) {
  throw InputError(fmt::format("{}: it has no GPU or TPU; `topo show` lists what it has",
                               request.inputs().front().path));
}

Graph AcceleratorsOf(const Topology& topology, const Request& request) {
  Graph graph(topology);
  if (graph.size() == 0) RefuseWithoutAccelerators(request);
  return graph;
}

Report Show(const Request& request) {
  Findings findings;
  return {.tables = DescriptionTables(Chosen(request, findings)), .findings = findings.list()};
}

Report Probe(const Request& request) {
  Findings findings;
  const topology::LoadOptions options{.bandwidths =
                                          topology::ParseOverrides(request.List("bandwidth"))};
  return {.tables = DescriptionTables(topology::Probe(options, findings, request.stop())),
          .findings = findings.list()};
}

Report Ring(const Request& request) {
  Findings findings;
  const Topology chosen = Chosen(request, findings);
  const Graph graph = AcceleratorsOf(chosen, request);
  const std::optional<topology::Ring> ring = topology::FindRing(graph, request.stop());
  if (!ring) {
    const bool hosts_apart = !chosen.torus && topology::Units(chosen).size() > 1;
    throw InputError(fmt::format("{}: no ring: {}; {}", request.inputs().front().path,
                                 topology::WhyNoRing(graph),
                                 hosts_apart ? "choose a host with --host"
                                             : "`topo pick` finds the devices that are linked"));
  }
  return {.tables = RingTables(graph, *ring, findings), .findings = findings.list()};
}

Report Pick(const Request& request) {
  Findings findings;
  const Topology chosen = Chosen(request, findings);
  const Graph graph = AcceleratorsOf(chosen, request);
  const std::int64_t count = *request.Integer("count");
  if (count < 1 || static_cast<std::size_t>(count) > graph.size()) {
    throw UsageError(
        fmt::format("-n takes 1 to {}, the accelerators at hand, not {}", graph.size(), count));
  }
  const topology::Pick pick =
      topology::FindPick(graph, static_cast<std::size_t>(count), request.stop());
  return {.tables = PickTables(graph, pick, findings), .findings = findings.list()};
}

topology::Nodes GivenOrder(const Graph& graph, std::string text) {
  std::ranges::replace_if(text, [](char c) { return Contains(",[]", {&c, 1}); }, ' ');
  const topology::AcceleratorFinder finder(graph.topology());
  topology::Nodes order;
  std::set<std::size_t> seen;
  for (const std::string_view word : Words(text)) {
    order.push_back(graph.node(finder.Find(word)));
    if (!seen.insert(order.back()).second)
      throw UsageError(fmt::format("--order has {} twice", word));
  }
  if (order.empty()) throw UsageError("--order takes devices, such as 0,1,3,2");
  return order;
}

Report Mesh(const Request& request) {
  if (!request.Text("shape") && !request.Text("order")) {
    throw UsageError("give --shape, such as data=4,model=2, or an --order to score");
  }
  Findings findings;
  const Topology chosen = Chosen(request, findings);
  const Graph graph = AcceleratorsOf(chosen, request);
  topology::Nodes order;
  if (const auto given = request.Text("order")) order = GivenOrder(graph, *given);
  const topology::Shape shape = topology::ParseShape(request.Text("shape").value_or("ring=-1"),
                                                     order.empty() ? graph.size() : order.size());
  if (order.empty()) order = topology::FindMesh(graph, shape, request.stop());
  return {.tables = MeshTables(graph, shape, order, findings), .findings = findings.list()};
}

// Adds the faults that no row tells of yet. Returns false if the unit may have others.
bool AddFaults(const Topology& unit, bool has_peers, std::vector<Difference>& rows,
               Findings& findings) {
  std::set<std::array<std::string, 4>> told;
  for (const Difference& row : rows) {
    told.insert({row.host, row.change, row.from, row.to});
    told.insert({row.host, row.change, row.from, ""});
  }
  topology::OwnFaults faults = topology::Faults(unit, findings);
  if (!has_peers) std::ranges::move(faults.unless_usual, std::back_inserter(faults.rows));
  for (Difference& fault : faults.rows) {
    if (!told.contains({fault.host, fault.change, fault.from, fault.to}))
      rows.push_back(std::move(fault));
  }
  // Hosts that are wired alike are built so.
  return !faults.in_doubt || has_peers;
}

bool HasAccelerators(const Topology& unit) { return !unit.Accelerators().empty(); }

// Where nothing is amiss, says how much there was to look at.
void ReportUnchecked(const std::vector<Topology>& units, const Request& request,
                     Findings& findings) {
  if (std::ranges::none_of(units, HasAccelerators)) RefuseWithoutAccelerators(request);
  std::vector<std::string> unchecked;
  for (const Topology& unit : units) {
    const auto has_ports = [](const topology::Device& gpu) { return !gpu.ports.empty(); };
    if (HasAccelerators(unit) && unit.links.empty() &&
        std::ranges::none_of(unit.devices, has_ports)) {
      unchecked.push_back(topology::UnitName(unit));
    }
  }
  if (!unchecked.empty())
    findings.Warn(FindingCode::kNoLinks, "there is no link to check on " + Listed(unchecked));
}

Report Diff(const Request& request) {
  Findings findings;
  const topology::LoadOptions options = OptionsOf(request);
  const Topology before = Open(request.inputs()[0], options, request.stop(), findings);
  const Topology after = Open(request.inputs()[1], options, request.stop(), findings);
  const std::vector<Difference> rows = topology::Compare(before, after, findings);
  return {.tables = {topology::DifferenceTable("differences", rows)},
          .findings = findings.list(),
          .outcome = rows.empty() ? Outcome::kFine : Outcome::kFailed};
}

Report Check(const Request& request) {
  Findings findings;
  std::vector<Topology> units;
  std::vector<std::string> absent_hosts;
  for (const Topology& file :
       OpenEach(request.inputs(), OptionsOf(request), request.stop(), findings)) {
    std::ranges::move(topology::Units(file), std::back_inserter(units));
    std::ranges::copy(file.absent_hosts, std::back_inserter(absent_hosts));
  }
  std::vector<std::vector<Difference>> deviations = topology::Deviations(units, findings);
  Table hosts("hosts",
              {column::Text("host"), column::Integer("accelerators"), column::Integer("links"),
               column::Integer("problems"), column::Boolean("differs")});
  std::vector<Difference> problems;
  std::vector<std::string> odd;
  bool sure = true;
  const auto equipped = std::ranges::count_if(units, HasAccelerators);
  for (std::size_t i = 0; i < units.size(); ++i) {
    const std::vector<Difference> unlike = deviations[i];
    sure &= AddFaults(units[i], equipped > 1, deviations[i], findings);
    const Topology& unit = units[i];
    for (const std::string& name :
         unit.torus ? std::vector{topology::UnitName(unit)} : unit.Hosts()) {
      const auto own = [&](std::size_t device) {
        return unit.torus || unit.devices[device].host == name;
      };
      const bool differs = std::ranges::count(unlike, name, &Difference::host) > 0;
      if (differs) odd.push_back(name);
      hosts.AddRow({name, std::ranges::count_if(unit.Accelerators(), own),
                    std::ranges::count_if(unit.links, own, &topology::Link::from),
                    std::ranges::count(deviations[i], name, &Difference::host), differs});
    }
    std::ranges::move(deviations[i], std::back_inserter(problems));
  }
  for (const std::string& name : absent_hosts) {
    problems.push_back({name, "missing_host"});
    hosts.AddRow({name, Cell(), Cell(), 1, true});
  }
  if (!odd.empty())
    findings.Warn(FindingCode::kHostDiffers, "unlike the other hosts: " + Listed(odd, 16));
  if (problems.empty()) ReportUnchecked(units, request, findings);
  const Outcome without_problems = sure ? Outcome::kFine : Outcome::kCannotTell;
  return {.tables = {topology::DifferenceTable("problems", problems), std::move(hosts)},
          .findings = findings.list(),
          .outcome = problems.empty() ? without_problems : Outcome::kFailed};
}

Report Export(const Request& request) {
  const std::string output = *request.Text("output");
  const std::string extension = std::filesystem::path(output).extension();
  const std::string as = request.Text("as").value_or(extension.empty() ? "" : extension.substr(1));
  const std::optional<message::Form> form = message::FormNamed(as);
  if (!form && as != "dot" && as != "gv") {
    throw UsageError(fmt::format("{}: the name does not say what to write; give --as", output));
  }
  Findings findings;
  const Topology chosen = Chosen(request, findings);
  OutputFile out(output);
  if (form) {
    pb::ListDevicesResponse listing;
    topology::ToListing(chosen, listing, findings);
    message::Write(
        listing, *form, request.inputs().front().path,
        [&](std::string_view piece) { out.Write(piece); }, findings);
  } else {
    out.Write(topology::ToDot(chosen));
  }
  out.Commit();
  Table exported("exported", {column::Text("output"), column::Text("as")});
  exported.AddRow({output, form ? message::FormName(*form) : "dot"});
  return {.tables = {std::move(exported)}, .findings = findings.list()};
}

enum class Hosts : std::uint8_t { kAll, kChosen };

std::vector<Option> WithReadingOptions(std::vector<Option> options, Hosts hosts = Hosts::kChosen) {
  if (hosts == Hosts::kChosen) options.push_back({.name = "host", .help = "Only this host"});
  options.push_back({.name = "device", .help = "The device at which bare LocalLinks start"});
  std::ranges::move(AssumptionOptions(), std::back_inserter(options));
  return options;
}

}  // namespace
}  // namespace xplainer::topo

namespace xplainer {

void AddTopoCommands(std::vector<Command>& commands) {
  using topo::WithReadingOptions;
  const Arguments files = {.name = "FILE",
                           .help =
                               "`nvidia-smi topo -m`, NCCL or hwloc XML, a TPU's jax.devices(), "
                               "or TensorFlow's device listing or log"};
  commands.push_back(
      {.name = "topo show",
       .summary = "Show devices, their links and islands, and what is nearest each GPU",
       .example = "topo.txt",
       .arguments = files,
       .options = WithReadingOptions({}),
       .run = topo::Show,
       .show = topo::ShowDescription,
       .record = Record::kTopology,
       .tables = {"devices", "links", "islands", "nearest"}});
  commands.push_back({.name = "topo probe",
                      .summary = "Show this machine's topology",
                      .example = "--format json",
                      .arguments = {.least = 0, .most = 0},
                      .options = {topo::AssumptionOptions().front()},
                      .run = topo::Probe,
                      .show = topo::ShowDescription,
                      .tables = {"devices", "links", "islands", "nearest"}});
  commands.push_back({.name = "topo ring",
                      .summary = "Find the ring of accelerators whose weakest link is strongest",
                      .example = "topo.txt",
                      .arguments = files,
                      .options = WithReadingOptions({}),
                      .run = topo::Ring,
                      .show = topo::ShowChoice,
                      .record = Record::kTopology,
                      .tables = {"ring", "score", "environment"}});
  commands.push_back({.name = "topo pick",
                      .summary = "Choose the best-connected accelerators",
                      .example = "topo.txt -n 4",
                      .arguments = files,
                      .options = WithReadingOptions({{.name = "count",
                                                      .type = OptionType::kInteger,
                                                      .help = "How many to choose",
                                                      .letter = 'n',
                                                      .required = true}}),
                      .run = topo::Pick,
                      .show = topo::ShowChoice,
                      .record = Record::kTopology,
                      .tables = {"pick", "score", "environment"}});
  commands.push_back(
      {.name = "topo mesh",
       .summary = "Order the accelerators for a JAX mesh, or score your own order",
       .example = "devices.txt --shape data=4,model=2",
       .arguments = files,
       .options = WithReadingOptions(
           {{.name = "shape", .help = "The axes and their sizes; the last gets the best links"},
            {.name = "order", .help = "Your own order to score, by number or name: 0,1,3,2"}}),
       .run = topo::Mesh,
       .show = topo::ShowMesh,
       .record = Record::kTopology,
       .tables = {"mesh", "axes", "edges", "environment"}});
  commands.push_back({.name = "topo diff",
                      .summary = "List what the second topology has lost, gained or changed",
                      .example = "before.txt after.txt",
                      .arguments = {.name = files.name, .help = files.help, .least = 2, .most = 2},
                      .options = WithReadingOptions({}, topo::Hosts::kAll),
                      .run = topo::Diff,
                      .show = topo::ShowDifferences,
                      .record = Record::kTopology,
                      .tables = {"differences"}});
  commands.push_back({.name = "topo check",
                      .summary = "Find bad links, and the host that differs from the rest",
                      .example = "hosts/*.txt",
                      .arguments = files,
                      .options = WithReadingOptions({}, topo::Hosts::kAll),
                      .run = topo::Check,
                      .show = topo::ShowProblems,
                      .record = Record::kTopology,
                      .tables = {"problems", "hosts"}});
  commands.push_back(
      {.name = "topo export",
       .summary = "Write a ListDevicesResponse, or a Graphviz drawing",
       .example = "topo.txt --as pbtxt -o devices.pbtxt",
       .arguments = files,
       .options = WithReadingOptions(
           {{.name = "as",
             .help = "The form to write (default: by the file's extension)",
             .choices = {"pb", "pbtxt", "json", "dot"}},
            {.name = "output", .help = "The file to write", .letter = 'o', .required = true}}),
       .run = topo::Export,
       .record = Record::kTopology,
       .tables = {"exported"}});
}

}  // namespace xplainer
