#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "base/pattern.h"
#include "table/page.h"
#include "xplainer/input.h"
#include "xplainer/report.h"
#include "xplainer/run.h"

namespace xplainer {

enum class OptionType : std::uint8_t {
  kFlag,
  kText,
  kList,  // Text, any number of times.
  kInteger,
  kReal,
  kFraction,  // "3%" or "0.03".
  kDuration,  // "1.5s".
  kPattern,
};

struct Option {
  std::string name;  // Without the dashes.
  OptionType type = OptionType::kText;
  std::string help;
  std::string fallback;  // The value when none is given; empty for none.
  std::vector<std::string> choices;
  char letter = 0;  // The short form, if any.
  bool required = false;
  bool greedy = false;        // A list that takes all the values that follow: --base A B C.
  bool names_input = false;   // Its values are files to read, and so may be URLs.
  bool names_output = false;  // Its values are files to write. "output" is, without saying so.
  bool in_viewer = true;      // A page may set it, unless it names a file.
};

inline bool WritesFile(const Option& option) {
  return option.names_output || option.name == "output";
}

// What a command asks its question of.
enum class Record : std::uint8_t {
  kProfile,
  kDiff,  // The profiles of two runs.
  kTopology,
  kReplayLog,
  kResults,
  kComparison,  // The results of two runs.
  kHistory
};

// What a command takes besides options.
struct Arguments {
  static constexpr std::size_t kAny = std::numeric_limits<std::size_t>::max();

  std::string name = "INPUT";
  std::string help;
  std::size_t least = 1;
  std::size_t most = kAny;
  // Those from this one on are files to read, and so may be URLs.
  std::size_t first_input = 0;
};

class Request;
namespace analysis {
class Cluster;
}

// One entry of the list that drives the command line, the Python package and the viewer.
struct Command {
  std::string name;  // "ops", or "topo ring".
  std::string summary;
  std::string example;  // What follows `xplainer NAME `.
  Arguments arguments;
  // A command with an option "output" writes that file itself. For the others, -o takes the report.
  std::vector<Option> options;
  std::function<Report(const Request&)> run;
  // Lays the tables out for people; the findings follow by themselves.
  std::function<void(const Report&, Page&)> show = ShowTables;
  // It answers a stop request by finishing its work, which may take a while.
  bool finishes_on_stop = false;
  // Whether the Python package must run this request.
  std::function<bool(const Request&)> needs_python;
  // The viewer offers it for inputs of this record, unless it writes a file. A profile's is a
  // method in Python and has tables in SQL too. None for a command that starts programs or calls
  // servers.
  std::optional<Record> record;
  // The names of its tables, the main one first.
  std::vector<std::string> tables;
  // Those that only some options or inputs bring.
  std::vector<std::string> optional_tables;
};

// A command's checked inputs and options. Getters give nothing for an option with no value.
class Request {
 public:
  // Throws UsageError for an unknown, missing or malformed option, or a wrong count of inputs.
  Request(const Command& command, std::vector<Input> inputs, const Options& options,
          std::stop_token stop = {});

  const std::vector<Input>& inputs() const { return inputs_; }
  const std::stop_token& stop() const { return stop_; }

  // The same request on other inputs.
  Request WithInputs(std::vector<Input> inputs) const;

  // The runs that a list option names. Each value is one, unless a caller that has several files
  // or bytes for a run has added it.
  std::vector<std::vector<Input>> Runs(std::string_view name) const;
  void AddRun(const std::string& name, std::vector<Input> files);
  // The machines behind --scheduler, which only Python can reach. They must outlive the command.
  void UseCluster(analysis::Cluster& cluster) { cluster_ = &cluster; }
  analysis::Cluster* cluster() const { return cluster_; }
  // Set if only the command's own view will see its report, so that it may leave out the rest.
  void ShowOnly(std::optional<std::size_t> rows) { rows_shown_ = rows; }
  std::optional<std::size_t> rows_shown() const { return rows_shown_; }

  // Whether its command has this option.
  bool Takes(std::string_view name) const { return values_.contains(name); }
  bool Flag(std::string_view name) const;
  std::optional<std::string> Text(std::string_view name) const;
  const std::vector<std::string>& List(std::string_view name) const;
  std::optional<std::int64_t> Integer(std::string_view name) const;
  std::optional<double> Real(std::string_view name) const;
  std::optional<double> Fraction(std::string_view name) const;
  std::optional<std::int64_t> DurationPs(std::string_view name) const;
  Pattern Regex(std::string_view name) const;

 private:
  std::vector<Input> inputs_;
  std::map<std::string, std::vector<std::string>, std::less<>> values_;
  std::multimap<std::string, std::vector<Input>, std::less<>> runs_;
  std::stop_token stop_;
  analysis::Cluster* cluster_ = nullptr;
  std::optional<std::size_t> rows_shown_;
};

// Whether it answers a question about this record, and does nothing else.
bool IsAnalysis(const Command& command, Record record);

// The options that every command has: --threads and --force.
const std::vector<Option>& CommonOptions();

// Runs the command, and later its streamed tables, on the threads that the request asks for.
// Throws UsageError rather than lose a file that an option names as an output.
Report Execute(const Command& command, const Request& request);

}  // namespace xplainer
