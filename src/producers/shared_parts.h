#pragma once

#include <memory>
#include <vector>

#include "activity/activity.h"

namespace xplainer::producers {

// What several producers build together for one host, such as the catalog of XLA's ops. A part is
// made when it is first asked for, which only one thread at a time may do.
class SharedParts {
 public:
  class Part {
   public:
    virtual ~Part() = default;
    // Every event has now been read.
    virtual void Finish() {}
  };

  explicit SharedParts(activity::Activity& activity) : activity_(activity) {}

  template <class T>
  T& Get() {
    for (const auto& part : parts_) {
      if (auto* found = dynamic_cast<T*>(part.get())) return *found;
    }
    return static_cast<T&>(*parts_.emplace_back(std::make_unique<T>(activity_)));
  }

  void Finish() {
    for (const auto& part : parts_) part->Finish();
  }

 private:
  activity::Activity& activity_;
  std::vector<std::unique_ptr<Part>> parts_;
};

}  // namespace xplainer::producers
