#include "base/findings.h"

#include <algorithm>
#include <utility>

namespace xplainer {

void Findings::Info(FindingCode code, std::string message) {
  Add(code, Severity::kInfo, std::move(message));
}

void Findings::Warn(FindingCode code, std::string message) {
  Add(code, Severity::kWarning, std::move(message));
}

void Findings::Fail(FindingCode code, std::string message) {
  Add(code, Severity::kError, std::move(message));
}

void Findings::Add(FindingCode code, Severity severity, std::string message) {
  Add({std::string(NameOf(code)), severity, std::move(message)});
}

void Findings::Add(Finding finding) {
  if (std::ranges::find(list_, finding) == list_.end()) list_.push_back(std::move(finding));
}

void Findings::Add(const std::vector<Finding>& findings) {
  for (const Finding& finding : findings) Add(finding);
}

bool Findings::Has(FindingCode code) const {
  return std::ranges::find(list_, NameOf(code), &Finding::code) != list_.end();
}

bool Findings::HasErrors() const {
  return std::ranges::find(list_, Severity::kError, &Finding::severity) != list_.end();
}

bool HasCode(const Finding& finding, FindingCode code) { return finding.code == NameOf(code); }

bool VoidsResult(const Finding& finding) {
  return finding.severity == Severity::kError || HasCode(finding, FindingCode::kUnrecordedDevices);
}

std::string_view SeverityName(Severity severity) {
  if (severity == Severity::kInfo) return "info";
  return severity == Severity::kWarning ? "warning" : "error";
}

}  // namespace xplainer
