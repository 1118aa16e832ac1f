#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/finding_codes.h"
#include "xplainer/finding.h"

namespace xplainer {

// Collects findings in the order in which they are raised, each once.
class Findings {
 public:
  void Info(FindingCode code, std::string message);
  void Warn(FindingCode code, std::string message);
  void Fail(FindingCode code, std::string message);
  void Add(FindingCode code, Severity severity, std::string message);
  // These pass on findings that were raised elsewhere, perhaps by another version.
  void Add(Finding finding);
  void Add(const std::vector<Finding>& findings);

  bool Has(FindingCode code) const;
  bool HasErrors() const;
  const std::vector<Finding>& list() const { return list_; }

  template <class Archive>
  void serialize(Archive& archive) {
    archive(list_);
  }

 private:
  std::vector<Finding> list_;
};

bool HasCode(const Finding& finding, FindingCode code);

// Whether it says that data is missing, so that no verdict or advice may rest on the result.
bool VoidsResult(const Finding& finding);

std::string_view SeverityName(Severity severity);

}  // namespace xplainer
