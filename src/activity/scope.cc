#include "activity/scope.h"

#include <algorithm>
#include <cctype>
#include <optional>
#include <utility>
#include <vector>

#include "base/strings.h"

namespace xplainer::activity {
namespace {

using Parts = std::vector<std::string_view>;

constexpr int kDeepestWrapper = 32;

// Calls visit(piece, is_last) for each piece between separators that lie outside any brackets.
template <class Visit>
void SplitOutsideBrackets(std::string_view text, std::string_view separators, Visit visit) {
  int depth = 0;
  std::size_t begin = 0;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '(' || c == '[') {
      ++depth;
    } else if (c == ')' || c == ']') {
      depth = std::max(depth - 1, 0);
    } else if (depth == 0 && (c == separators.front() || c == separators.back())) {
      visit(text.substr(begin, i - begin), false);
      begin = i + 1;
    }
  }
  visit(text.substr(begin), true);
}

bool IsOneOf(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

// A name that the framework put into the path. "body" is one only straight after "while".
bool IsWrapper(std::string_view part, std::string_view previous) {
  if (previous == "while" && IsOneOf(part, {"body", "cond"})) return true;
  const bool einsum = part.find("->") != std::string_view::npos;
  return einsum || (part.starts_with("branch_") && part.ends_with("_fun")) ||
         part.starts_with("custom_jvp_call") || part.starts_with("custom_vjp_call") ||
         IsOneOf(part, {"", "while", "scan", "cond", "body_fun", "cond_fun", "body_pred",
                        "checkpoint", "remat", "remat2", "closed_call", "core_call", "eval_jaxpr",
                        "pjit", "shard_map", "StatefulPartitionedCall", "PartitionedCall"});
}

// `latest` is the part before, which this one then becomes.
void AddPart(std::string_view part, int depth, Parts& parts, Pass& pass, std::string_view& latest) {
  const std::string_view previous = std::exchange(latest, part);
  const std::size_t open = part.find('(');
  const std::string_view wrapper = part.substr(0, open);
  if (open == std::string_view::npos || !part.ends_with(')') || depth > kDeepestWrapper) {
    if (IsOneOf(part, {"gradient_tape", "gradients", "rematted_computation"})) {
      pass = Pass::kBackward;
    } else if (!IsWrapper(part, previous)) {
      parts.push_back(part);
    }
    return;
  }
  if (IsOneOf(wrapper, {"jit", "pjit", "pmap", "xmap"})) return;
  if (!IsOneOf(wrapper, {"jvp", "transpose", "vmap", "remat", "checkpoint", "custom_jvp",
                         "custom_vjp", "linearize"})) {
    parts.push_back(part);
    return;
  }
  if (wrapper == "transpose") pass = Pass::kBackward;
  if (wrapper == "jvp" && pass == Pass::kNone) pass = Pass::kForward;
  SplitOutsideBrackets(
      part.substr(open + 1, part.size() - open - 2), "/",
      [&](std::string_view inner, bool) { AddPart(inner, depth + 1, parts, pass, latest); });
}

}  // namespace

Scope ScopeOf(std::string_view framework_name) {
  Scope scope;
  std::optional<Parts> shared;
  const bool combined = framework_name.starts_with('(') && framework_name.ends_with(')');
  if (combined) framework_name = framework_name.substr(1, framework_name.size() - 2);
  SplitOutsideBrackets(framework_name, combined ? ":" : ";", [&](std::string_view path, bool) {
    Parts parts;
    std::string_view latest;
    SplitOutsideBrackets(path, "/", [&](std::string_view part, bool is_primitive) {
      if (!is_primitive) AddPart(part, 0, parts, scope.pass, latest);
    });
    if (parts.empty()) return;
    if (shared) parts.erase(std::ranges::mismatch(parts, *shared).in1, parts.end());
    shared = std::move(parts);
  });
  for (const std::string_view part : shared.value_or(Parts())) {
    scope.path.append(scope.path.empty() ? "" : "/").append(part);
  }
  return scope;
}

std::string ScopeView::Apply(std::string_view scope) const {
  std::string shown;
  std::int64_t parts = 0;
  SplitOutsideBrackets(scope, "/", [&](std::string_view part, bool) {
    if (depth > 0 && ++parts > depth) return;
    shown.append(shown.empty() ? "" : "/");
    // Digits that stand apart number siblings: "layer_7" and "h.7.mlp", but not "conv2d" or "fc1".
    for (std::size_t i = 0; i < part.size();) {
      const std::size_t end = std::min(part.find_first_not_of("0123456789", i), part.size());
      const auto apart = [&](std::size_t at) {
        return at >= part.size() || std::isalpha(static_cast<unsigned char>(part[at])) == 0;
      };
      const bool folds = fold && end > i && (i == 0 || apart(i - 1)) && apart(end);
      const std::size_t size = std::max<std::size_t>(end - i, 1);
      shown.append(folds ? "*" : part.substr(i, size));
      i += size;
    }
  });
  return shown;
}

}  // namespace xplainer::activity
