#include "advice/rule.h"

namespace xplainer::advice {
namespace {

std::string DescribeCompile(const JobFacts::Compile& compile) {
  if (compile.ps == 0) return "";
  const std::string function = compile.function.empty() ? "a function" : compile.function;
  return compile.repeated ? function + ", compiled again; " + compile.reason
                          : function + ", compiled for the first time";
}

std::optional<Evidence> CheckRecompile(const Topic& topic, const Job& job) {
  if (topic.cause != Cause::kCompile) return {};
  return Evidence{"devices wait for the compiler", DescribeCompile(job.compile)};
}

}  // namespace

const Rule kRecompile = {
    .code = "recompile",
    .meaning = "The devices wait while a function is compiled in the middle of the run.",
    .command = "compiles",
    .check = CheckRecompile,
    .remedies = {{kAlways,
                  "keep shapes and static arguments constant, or pad to a few sizes; `xplainer "
                  "compiles` lists each compile"},
                 {kJax,
                  "pad that argument to a few fixed sizes, and keep static arguments constant; "
                  "`xplainer compiles` lists each compile"},
                 {kPyTorch,
                  "pad to a few sizes, or call torch._dynamo.mark_dynamic on the dimension that "
                  "varies; TORCH_LOGS=recompiles names the guard"},
                 {kTensorFlow,
                  "give tf.function an input_signature or reduce_retracing=True, and pass tensors "
                  "for numbers"}},
};

}  // namespace xplainer::advice
