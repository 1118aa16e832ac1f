#pragma once

#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "bench/suite.h"
#include "xplainer/report.h"

// A history is a folder of TestResults files, whose names sort in the order of their adding.
namespace xplainer::bench {

struct Addition {
  std::string commit;
  std::optional<std::string> machine;  // Replaces the host name in the results.
};

// Files all the results that the commit lacks, or none. Gives the table `added`.
Report AddToHistory(const std::string& history, const std::vector<Input>& inputs,
                    const Addition& addition, const std::stop_token& stop);

// The number that AddToHistory put at the start of this file's name, if it did.
std::optional<std::uint64_t> SequenceOf(const std::string& file);

// Whether the candidate's results are among those filed, to the last digit. Neither is finished.
bool HoldsResultsOf(Suite filed, Suite candidate);

// Adds the results of a commit, or of the only one that starts so, to `base`. "latest" is the last
// commit added, or the one before if that holds the candidate's results. Where it ran on several
// machines, takes those most like the candidate's. Returns false if they are the candidate's own.
bool ReadCommit(const Input& history, const std::string& commit, const Suite& candidate,
                Suite& base, Findings& findings, const std::stop_token& stop);

// The places of a history's files, in the order of their adding.
std::vector<std::size_t> InOrderAdded(const std::vector<Origin>& origins);

}  // namespace xplainer::bench
