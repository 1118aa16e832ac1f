#pragma once

#include <sys/types.h>

#include <string>

namespace xplainer {

// Removes a file or a folder when it is destroyed, or when the process ends in any other way: by a
// crash, or by a signal that cannot be caught. For those, a small process waits beside this one.
class Janitor {
 public:
  explicit Janitor(const std::string& path);
  Janitor(const Janitor&) = delete;
  Janitor& operator=(const Janitor&) = delete;
  ~Janitor();

 private:
  std::string path_;
  pid_t owner_;
  pid_t waiter_ = 0;  // None if there is no shell to start.
  int channel_ = -1;
};

}  // namespace xplainer
