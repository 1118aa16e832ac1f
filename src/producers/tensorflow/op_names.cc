#include "producers/tensorflow/op_names.h"

#include <algorithm>
#include <cctype>

#include "base/strings.h"
#include "kernels/names.h"
#include "producers/reading/name_patterns.h"

namespace xplainer::producers::tensorflow {
namespace {

std::string_view CollectiveOfType(std::string_view type) {
  if (!MatchesAny(type, "Collective*|Nccl*|Horovod*")) return {};
  // CollectiveReduce and CollectiveGather give their result to every member.
  const std::string_view kind = kernels::CollectiveKindIn(type);
  return kind == "reduce" && type != "NcclReduce" ? "all-reduce"
         : kind == "gather"                       ? "all-gather"
                                                  : kind;
}

}  // namespace

std::optional<OpName> ParseOpName(std::string_view text) {
  const std::size_t colon = text.find(':');
  if (colon == 0 || colon == std::string_view::npos || colon + 1 == text.size())
    return std::nullopt;
  const OpName op{text.substr(0, colon), text.substr(colon + 1)};
  const auto in_type = [](char c) {
    return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_';
  };
  const auto in_name = [&](char c) { return in_type(c) || Contains("./>-", {&c, 1}); };
  const bool capital =
      op.type[0] == '_' || std::isupper(static_cast<unsigned char>(op.type[0])) != 0;
  if (!capital || !std::ranges::all_of(op.type, in_type) || !std::ranges::all_of(op.name, in_name))
    return std::nullopt;
  return op;
}

OpName SplitFrameworkOp(std::string_view text) {
  if (const auto op = ParseOpName(text)) return *op;
  if (text.ends_with(':')) text.remove_suffix(1);
  return {text == "XlaModule" || text == "dummy" ? std::string_view() : text};
}

bool WaitsForInput(std::string_view type) {
  return MatchesAny(type, "*IteratorGetNext*|InfeedDequeue*");
}

bool IsFunction(std::string_view type) { return type.starts_with("__"); }

void DescribeByType(std::string_view type, activity::Op& op) {
  op.opcode = type;
  op.collective = CollectiveOfType(type);
  if (WaitsForInput(type)) op.kind = activity::Kind::kInputWait;
  if (MatchesAny(type, "RecvTensor*|MEMCPY*")) op.kind = activity::Kind::kCopy;
}

}  // namespace xplainer::producers::tensorflow
