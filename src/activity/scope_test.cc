#include "activity/scope.h"

#include <gtest/gtest.h>

namespace xplainer::activity {
namespace {

TEST(ScopeOf, LeavesOnlyTheUsersNames) {
  struct Case {
    const char* name;
    const char* path;
    Pass pass;
  };
  for (const Case& each : std::initializer_list<Case>{
           {"jit(step)/jit(main)/layer_0/mlp/dot_general", "layer_0/mlp", Pass::kNone},
           {"jit(step)/jvp(layer_0/mlp)/jit(gelu)/tanh", "layer_0/mlp", Pass::kForward},
           {"jit(step)/transpose(jvp(vmap(attention)))/mul", "attention", Pass::kBackward},
           {"jit(step)/jvp()/convert_element_type[new_dtype=a/b]", "", Pass::kForward},
           {"jit(step)/checkpoint/rematted_computation/mlp/add", "mlp", Pass::kBackward},
           {"(jit(f)/block/mlp/dot:jit(f)/block/norm/add)", "block", Pass::kNone},
           {"jit(f)/block/mlp/dot;jit(f)/block/mlp/add", "block/mlp", Pass::kNone},
           {"gradient_tape/model/dense/MatMul", "model/dense", Pass::kBackward},
           {"jit(f)/while/body/closed_call/body/ab,bc->ac/dot", "body", Pass::kNone},
           {"jit(f)/while/body/eval_jaxpr/mlp/dot", "mlp", Pass::kNone},
           {"jit(f)/mlp/cond/branch_1_fun/add", "mlp", Pass::kNone},
           {"params[0]['up']", "", Pass::kNone},
       }) {
    EXPECT_EQ(ScopeOf(each.name).path, each.path) << each.name;
    EXPECT_EQ(ScopeOf(each.name).pass, each.pass) << each.name;
  }
}

TEST(ScopeView, CutsAndFolds) {
  EXPECT_EQ(ScopeView({.depth = 2}).Apply("model/layer_12/mlp"), "model/layer_12");
  EXPECT_EQ(ScopeView({.fold = true}).Apply("h.3.attn/Block_10/conv2d/fc1/7"),
            "h.*.attn/Block_*/conv2d/fc1/*");
}

}  // namespace
}  // namespace xplainer::activity
