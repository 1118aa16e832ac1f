#pragma once

#include <functional>
#include <stop_token>
#include <string>
#include <vector>

#include "base/findings.h"
#include "base/source.h"
#include "bench/entry.h"
#include "xplainer/input.h"

namespace xplainer::bench {

// Takes what files of results hold, one file after another.
class ResultSink {
 public:
  virtual ~ResultSink() = default;

  virtual void AddEntry(const pb::BenchmarkEntry& entry) = 0;
  // Follows the file's entries with all else that it says. `header` has no entries.
  virtual void EndFile(const std::string& file, const pb::TestResults& header) = 0;
};

// Reads a file of any format, or all in a folder and below it in the order of their names. A
// profile counts as one result. Throws InputError.
void ReadResults(const Input& input, ResultSink& sink, Findings& findings,
                 const std::stop_token& stop);

// Ranks of one job that were given one by one become one input, so that they are not repeats.
std::vector<Input> WithRanksJoined(std::vector<Input> inputs, const std::stop_token& stop);

// Reads a file that is in one of the formats other than TensorFlow's, or returns false.
bool ReadOtherFormat(const Source& source, pb::TestResults& results, Findings& findings);

// Gives each file to `visit` as one message, which it may take.
class WholeResults : public ResultSink {
 public:
  using Visitor = std::function<void(const std::string& file, pb::TestResults& results)>;

  explicit WholeResults(Visitor visit);
  ~WholeResults() override;

  void AddEntry(const pb::BenchmarkEntry& entry) override;
  void EndFile(const std::string& file, const pb::TestResults& header) override;

 private:
  Visitor visit_;
  std::unique_ptr<pb::TestResults> results_;
};

// The reverse of WholeResults. It takes the entries out of `results`.
void Feed(const std::string& file, pb::TestResults& results, ResultSink& sink);

// Writes new files in the binary form, by their paths: all of them, or none.
void SaveResults(const std::vector<std::pair<std::string, const pb::TestResults*>>& files,
                 Findings& findings);

}  // namespace xplainer::bench
