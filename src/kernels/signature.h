#pragma once

#include <string>
#include <string_view>

namespace xplainer::kernels {

// A kernel's name, taken apart. A name that is no C++ function's is all `function`.
struct Signature {
  // With its namespaces: "vllm::rms_norm_kernel".
  std::string function;
  // Its template arguments and parameters.
  std::string arguments;
};

Signature SignatureOf(std::string_view kernel);

// Demangled, and without its return type, namespaces and parameters. A generic kernel keeps the
// template argument that says what it does: "elementwise_kernel<CUDAFunctor_add>". Any other name
// stays as it is.
std::string ReadableName(std::string_view kernel);

}  // namespace xplainer::kernels
