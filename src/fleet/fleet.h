#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "analysis/job_steps.h"
#include "analysis/ops.h"
#include "stats/estimate.h"

namespace xplainer::analysis {

// The reduce of `fleet`. Files are added in the order given, so the result does not depend on
// where or when each was read.
class Fleet {
 public:
  Fleet(Grouping by, Pattern match) : match_(std::move(match)), ops_(by) {}

  // Takes what FleetPart gave.
  void Add(const std::string& file, const Report& part);
  // `message` names the file.
  void AddUnreadable(std::string message);
  Findings& findings() { return findings_; }

  // Tables `hosts`, `budget`, `ops` and `file_findings`. Throws if no host was read.
  Report Finish();

 private:
  struct Host {
    std::string file;
    std::int64_t devices = 0;
    std::int64_t steps = 0;
    std::optional<stats::Estimate> step_ps;
    // Hosts that wait for each other share one period, and differ only in this part of it.
    std::optional<stats::Estimate> own_ps;
    std::string missing_data;  // The code of its file's first error.
  };

  struct Raised {
    Finding first;
    std::string file;
    std::size_t files = 0;
  };

  void AddBudgets(const Table& budgets, std::size_t first_host);
  void AddFindings(const std::string& file, const std::vector<Finding>& findings);
  Table HostsTable();

  Pattern match_;
  std::vector<Host> hosts_;
  std::vector<profile::HostName> names_;
  // Each host's mean step stands as one step.
  JobSteps budgets_;
  OpCollector ops_;
  std::vector<std::string> unreadable_;
  std::map<std::string, Raised> raised_;  // By code.
  Table file_findings_{"file_findings", {{"file"}, {"code"}, {"severity"}, {"message"}}};
  Findings findings_;
};

}  // namespace xplainer::analysis
