// The module xplainer._core. Its types are in python/xplainer/_core.pyi.
#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <chrono>
#include <future>
#include <set>

#include "base/janitor.h"
#include "base/mapping.h"
#include "base/parallel.h"
#include "base/unicode.h"
#include "base/urls.h"
#include "cluster/cluster.h"
#include "commands/local_copies.h"
#include "commands/outputs.h"
#include "commands/present.h"
#include "commands/profile/profile_options.h"
#include "commands/profile/python_commands.h"
#include "commands/registry.h"
#include "fleet/fleet.h"
#include "job/folders.h"
#include "native/tables.h"
#include "table/packing.h"
#include "xplainer/error.h"

namespace xplainer::python {
namespace {

namespace nb = nanobind;

// Its tables are shared with the streams that are made from them.
struct SharedReport {
  std::shared_ptr<const Report> report;
};

SharedReport Shared(Report report) { return {std::make_shared<const Report>(std::move(report))}; }

// Paths and options cross as bytes, since they need not be UTF-8.
using BytePairs = std::vector<std::pair<nb::bytes, nb::bytes>>;

std::string FromBytes(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }
nb::bytes ToBytes(std::string_view bytes) { return nb::bytes(bytes.data(), bytes.size()); }

template <class Container>
Container FromPairs(const BytePairs& pairs) {
  Container all;
  for (const auto& [first, second] : pairs)
    all.insert(all.end(), {FromBytes(first), FromBytes(second)});
  return all;
}

LocalCopies CopiesOf(const BytePairs& copies) {
  return {FromPairs<decltype(LocalCopies::urls)>(copies)};
}

const Command& CommandNamed(std::string_view name) {
  static const std::vector<Command> own = [] {
    std::vector<Command> commands;
    AddPythonCommands(commands);
    return commands;
  }();
  const auto found = std::ranges::find(own, name, &Command::name);
  return found != own.end() ? *found : FindCommand(name);
}

// Runs `work(stop)` on a thread of its own, while this one gives up the GIL and watches for Ctrl-C.
template <class Work>
auto Interruptibly(Work work) {
  constexpr std::chrono::milliseconds kSignalCheck(50);
  std::stop_source source;
  auto result = std::async(std::launch::async, work, source.get_token());
  const auto finished = [&] {
    const nb::gil_scoped_release unlocked;
    return result.wait_for(kSignalCheck) == std::future_status::ready;
  };
  while (!finished()) {
    if (PyErr_CheckSignals() == 0) continue;
    source.request_stop();
    while (!finished()) {
    }
    throw nb::python_error();
  }
  return result.get();
}

// carry(orders) gives an iterator over their answers, which gives None now and then while it waits.
void Carry(const nb::object& carry, const std::vector<cluster::Order>& orders,
           const std::function<void(std::string)>& take, const std::stop_token& stop) {
  const nb::gil_scoped_acquire locked;
  BytePairs pairs;
  for (const auto& [path, question] : orders) pairs.emplace_back(ToBytes(path), ToBytes(question));
  for (const nb::handle answer : carry(pairs)) {
    CheckStop(stop);
    if (answer.is_none()) continue;
    std::string packed = FromBytes(nb::borrow<nb::bytes>(answer));
    const nb::gil_scoped_release unlocked;
    take(std::move(packed));
  }
}

SharedReport RunNamed(const std::string& name, const std::vector<Input>& inputs,
                      const BytePairs& options, const BytePairs& copies,
                      const std::vector<std::pair<std::string, std::vector<Input>>>& runs,
                      const nb::object& carry) {
  const Command& command = CommandNamed(name);
  return Interruptibly([&, given = FromPairs<Options>(options),
                        local = CopiesOf(copies)](const std::stop_token& stop) {
    Request request(command, inputs, given, stop);
    for (const auto& [option, files] : runs) request.AddRun(option, files);
    cluster::Workers workers(
        [&](const auto& orders, const auto& take) { Carry(carry, orders, take, stop); });
    if (!carry.is_none()) request.UseCluster(workers);
    return Shared(local.Named([&] { return Execute(command, request); }));
  });
}

// A file that a worker holds open between its orders.
class WorkersFile {
 public:
  WorkersFile(const Input& file, const std::optional<Input>& names_from, bool salvage, int threads,
              const BytePairs& copies)
      : names_(CopiesOf(copies)), threads_(threads) {
    const nb::gil_scoped_release unlocked;
    names_.Named([&] {
      WithThreads(threads, [&] {
        job_.emplace(
            std::vector{file},
            profile::JobOptions{
                .salvage = salvage,
                .captured = names_from ? profile::ReadNamesFrom(*names_from, {}) : nullptr});
      });
      return Report();
    });
  }

  nb::bytes Fulfil(const nb::bytes& question) const {
    std::string packed = FromBytes(question);
    {
      const nb::gil_scoped_release unlocked;
      const CutWatch inputs;
      WithThreads(threads_, [&] { packed = cluster::Fulfil(*job_, std::move(packed), names_); });
      inputs.Check();
    }
    return ToBytes(packed);
  }

 private:
  LocalCopies names_;
  int threads_;
  std::optional<profile::Job> job_;
};

std::optional<std::string> RunName(const std::optional<nb::bytes>& run) {
  return run ? std::optional(FromBytes(*run)) : std::nullopt;
}

std::pair<std::vector<Input>, SharedReport> FindFiles(const std::vector<Input>& inputs,
                                                      const std::optional<nb::bytes>& run,
                                                      const BytePairs& copies) {
  std::vector<Input> files;
  Report report = CopiesOf(copies).Named([&] {
    Findings findings;
    files = profile::FindProfiles(inputs, RunName(run), findings);
    return Report{.findings = findings.list()};
  });
  return {std::move(files), Shared(std::move(report))};
}

std::vector<std::tuple<nb::bytes, std::size_t, std::size_t>> EndsToSketch(const nb::bytes& folder) {
  std::vector<std::tuple<nb::bytes, std::size_t, std::size_t>> ends;
  for (const profile::FileEnds& file : profile::EndsToSketch(FromBytes(folder)))
    ends.emplace_back(ToBytes(file.path), file.head_bytes, file.tail_bytes);
  return ends;
}

using Paths = std::vector<nb::bytes>;

std::pair<Paths, Paths> FilesNeeded(const nb::bytes& folder, const std::optional<nb::bytes>& run,
                                    bool each_run, const BytePairs& copies) {
  std::pair<Paths, Paths> paths;
  CopiesOf(copies).Named([&] {
    const auto needed = profile::FilesNeeded(FromBytes(folder), RunName(run), each_run);
    for (const std::string& path : needed.chosen) paths.first.push_back(ToBytes(path));
    for (const std::string& path : needed.unclear) paths.second.push_back(ToBytes(path));
    return Report();
  });
  return paths;
}

// One input that stands for the open files, the names of their hosts, and how many files they are.
using OpenedJob = std::tuple<Input, std::vector<std::string>, std::size_t>;

OpenedJob OpenJob(const std::vector<Input>& inputs, const std::optional<nb::bytes>& run,
                  bool salvage, const BytePairs& copies) {
  const LocalCopies local = CopiesOf(copies);
  return Interruptibly([&, name = RunName(run)](const std::stop_token& stop) {
    OpenedJob opened;
    local.Named([&] {
      const profile::Job job(inputs, {.run = name, .salvage = salvage, .stop = stop});
      std::vector<std::string> names;
      std::set<const Source*> files;
      for (const profile::Job::Host& host : job.hosts()) {
        names.push_back(ValidUtf8(host.name));
        files.insert(host.stored.get());
      }
      opened = {job.Held(job.hosts().at(0).file), std::move(names), files.size()};
      return Report();
    });
    return opened;
  });
}

void Translate(const std::exception_ptr& thrown, void* /*payload*/) {
  const auto raise = [](const char* type, const std::exception& error) {
    PyErr_SetString(nb::module_::import_("xplainer._errors").attr(type).ptr(),
                    Printable(WithoutUrlSecrets(error.what())).c_str());
  };
  try {
    std::rethrow_exception(thrown);
  } catch (const UsageError& error) {
    raise("UsageError", error);
  } catch (const InputError& error) {
    raise("InputError", error);
  } catch (const Error& error) {
    raise("Error", error);
  }
}

std::string AsText(const SharedReport& self, const std::optional<std::string>& command) {
  const nb::gil_scoped_release unlocked;
  std::string text;
  Page page({}, [&](std::string_view more) { text += more; });
  command ? CommandNamed(*command).show(*self.report, page) : ShowTables(*self.report, page);
  page.Findings(self.report->findings);
  return text;
}

void PresentReport(const SharedReport& self, const std::string& name, const BytePairs& options) {
  const Command& command = CommandNamed(name);
  auto given = FromPairs<Options>(options);
  const Presentation presentation = TakePresentation(command, given);
  Report report = *self.report;
  for (Table& table : report.tables) table = CheckingSignals(std::move(table));
  OutputFile out(presentation.output);
  Present(command, presentation, std::move(report), out);
}

void BindReport(nb::module_& module) {
  nb::class_<SharedReport>(module, "Report")
      .def("__init__",
           [](SharedReport* self, const std::vector<TableHandle>& tables,
              const std::vector<std::tuple<std::string, int, std::string>>& findings, int outcome) {
             Report report{.outcome = static_cast<Outcome>(outcome)};
             for (const TableHandle& handle : tables) report.tables.push_back(*handle.table);
             for (const auto& [code, severity, message] : findings)
               report.findings.push_back({code, static_cast<Severity>(severity), message});
             new (self) SharedReport(Shared(std::move(report)));
           })
      .def_prop_ro("tables",
                   [](const SharedReport& self) {
                     std::vector<TableHandle> tables;
                     tables.reserve(self.report->tables.size());
                     for (const Table& table : self.report->tables)
                       tables.push_back({{self.report, &table}});
                     return tables;
                   })
      .def_prop_ro(
          "findings",
          [](const SharedReport& self) {
            nb::list findings;
            for (const auto& [code, severity, message] : self.report->findings)
              findings.append(nb::make_tuple(code, static_cast<int>(severity), ValidUtf8(message)));
            return findings;
          })
      .def_prop_ro("outcome",
                   [](const SharedReport& self) { return static_cast<int>(self.report->outcome); })
      .def("text", AsText, nb::arg().none())
      .def("present", PresentReport)
      .def("__getstate__", [](const SharedReport& self) { return ToBytes(Pack(*self.report)); })
      .def("__setstate__", [](SharedReport* self, const nb::bytes& packed) {
        new (self) SharedReport(Shared(Unpack({packed.c_str(), packed.size()})));
      });
}

void BindFleet(nb::module_& module) {
  using analysis::Fleet;
  nb::class_<Fleet>(module, "Fleet")
      .def("__init__",
           [](Fleet* self, const BytePairs& options) {
             const Request request(CommandNamed("fleet"), {{}}, FromPairs<Options>(options));
             new (self) Fleet(GroupingOf(request), request.Regex("match"));
           })
      .def("add",
           [](Fleet& self, const nb::bytes& file, const SharedReport& part) {
             self.Add(ShownUrl(FromBytes(file)), *part.report);
           })
      .def("add_unreadable",
           [](Fleet& self, const nb::bytes& message) {
             self.AddUnreadable(WithoutUrlSecrets(FromBytes(message)));
           })
      .def("finish", [](Fleet& self) { return Shared(self.Finish()); });
}

void BindOutputs(nb::module_& module) {
  // Python says when a claim ends, since a traceback can keep any object alive.
  struct Claim {
    std::unique_ptr<OutputClaim> claim;
  };
  nb::class_<Claim>(module, "OutputClaim")
      .def("__init__",
           [](Claim* self, const nb::bytes& path, bool force) {
             new (self) Claim{ClaimResultFile(FromBytes(path), force)};
           })
      .def("close", [](Claim& self) { self.claim.reset(); });
  struct Removal {
    std::optional<Janitor> janitor;
  };
  nb::class_<Removal>(module, "Janitor")
      .def("__init__",
           [](Removal* self, const nb::bytes& path) {
             (new (self) Removal)->janitor.emplace(FromBytes(path));
           })
      .def("close", [](Removal& self) { self.janitor.reset(); });
  module.def("check_input",
             [](const nb::bytes& path) { OutputClaim::CheckInput(VersionOf(FromBytes(path))); });
}

void BindAnalyses(nb::module_& module) {
  nb::class_<Option>(module, "Option")
      .def_ro("name", &Option::name)
      .def_ro("help", &Option::help)
      .def_ro("fallback", &Option::fallback)
      .def_ro("required", &Option::required)
      .def_ro("names_input", &Option::names_input);
  nb::class_<Command>(module, "Command")
      .def_ro("name", &Command::name)
      .def_ro("summary", &Command::summary)
      .def_ro("options", &Command::options)
      .def_ro("tables", &Command::tables);
  module.def("analyses", [] {
    std::vector<Command> analyses;
    std::ranges::copy_if(CoreCommands(), std::back_inserter(analyses), [](const Command& command) {
      return IsAnalysis(command, Record::kProfile);
    });
    return analyses;
  });
}

void BindCommands(nb::module_& module) {
  nb::class_<Input>(module, "Input")
      .def(
          "__init__",
          [](Input* self, const nb::bytes& path, const std::optional<nb::bytes>& content) {
            new (self)
                Input{FromBytes(path),
                      content ? std::make_shared<const std::string>(FromBytes(*content)) : nullptr};
          },
          nb::arg("path"), nb::arg("content") = nb::none())
      .def_prop_ro("path", [](const Input& self) { return ToBytes(self.path); });
  module.def("run", RunNamed, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(),
             nb::arg("carry") = nb::none());
  nb::class_<WorkersFile>(module, "WorkersFile")
      .def(nb::init<const Input&, const std::optional<Input>&, bool, int, const BytePairs&>(),
           nb::arg(), nb::arg().none(), nb::arg(), nb::arg(), nb::arg())
      .def("fulfil", &WorkersFile::Fulfil);
  module.def("ends_to_sketch", EndsToSketch);
  module.def("files_needed", FilesNeeded, nb::arg(), nb::arg().none(), nb::arg(), nb::arg());
  module.def("find_profiles", FindFiles, nb::arg(), nb::arg().none(), nb::arg());
  module.def("open_job", OpenJob, nb::arg(), nb::arg().none(), nb::arg(), nb::arg());
  module.def("changed_on_disk",
             [](const Input& input) { return input.held && input.held->job.ChangedOnDisk(); });
  module.def("without_url_secrets",
             [](const nb::bytes& text) { return ToBytes(WithoutUrlSecrets(FromBytes(text))); });
  module.def("is_url", [](const nb::bytes& input) { return IsUrl(FromBytes(input)); });
  module.def("shown_url", [](const nb::bytes& url) { return ToBytes(ShownUrl(FromBytes(url))); });
  module.def("printable", [](const nb::bytes& text) { return Printable(FromBytes(text)); });
  module.def("option_names", [](const std::string& name) {
    std::vector<std::string> names = {"threads"};
    for (const Option& option : CommandNamed(name).options) names.push_back(option.name);
    return names;
  });
}

}  // namespace
}  // namespace xplainer::python

NB_MODULE(_core, module) {
  using namespace xplainer::python;
  module.attr("version") = XPLAINER_VERSION;
  // Objects that are alive at exit are no fault of the user's.
  nanobind::set_leak_warnings(false);
  nanobind::register_exception_translator(Translate);
  BindTable(module);
  BindReport(module);
  BindFleet(module);
  BindOutputs(module);
  BindAnalyses(module);
  BindCommands(module);
}
