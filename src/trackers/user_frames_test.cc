#include "trackers/user_frames.h"

#include <gtest/gtest.h>

#include <initializer_list>
#include <string>

#include "base/library_code.h"

namespace xplainer::trackers {
namespace {

// Of files that each call the next, the last that is the user's.
std::string_view InnermostOfUser(std::initializer_list<std::string_view> files) {
  UserFrames frames;
  UserFrames::Caller caller;
  std::string_view innermost;
  for (const std::string_view file : files) {
    const SpanType frame{.role = IsLibraryModule(file) ? Role::kLibraryFrame : Role::kUserFrame,
                         .calls_back = CallsBack(file),
                         .file = file};
    if (frames.Enter(frame, caller)) innermost = file;
  }
  return innermost;
}

TEST(UserFrames, WhatALibraryCallsIsALibrarys) {
  EXPECT_EQ(InnermostOfUser({"train", "saving", "checkpointer", "handlers", "future"}), "saving");
  EXPECT_EQ(InnermostOfUser({"train", "checkpointer", "contextlib", "future"}), "train");
}

TEST(UserFrames, ALibraryMayCallBack) {
  EXPECT_EQ(InnermostOfUser({"runpy", "pjit", "train"}), "train");
  EXPECT_EQ(InnermostOfUser({"train", "contextlib", "evaluate"}), "evaluate");
  EXPECT_EQ(InnermostOfUser({"train", "pickle", "train", "state"}), "state");
}

TEST(UserFrames, APathTellsFrameworksFromModelsAndScripts) {
  for (const char* path : {"/venv/lib/python3.11/site-packages/torch/nn/modules/module.py",
                           "torch/optim/adam.py", "/usr/lib/python3.11/queue.py", "threading.py",
                           "/src/jax/_src/api.py", "<frozen runpy>", "/tmp/torchinductor_me/c.py"})
    EXPECT_TRUE(IsLibraryPath(path)) << path;
  for (const char* path : {"/venv/lib/python3.11/site-packages/transformers/trainer.py", "core.py",
                           "/home/me/torch/train.py", "<ipython-input-3>", "<stdin>"})
    EXPECT_FALSE(IsLibraryPath(path)) << path;
}

}  // namespace
}  // namespace xplainer::trackers
