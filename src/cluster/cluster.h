// Both ends of --scheduler. Python carries the bytes between them (xplainer/_cluster.py).
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "analysis/capture.h"
#include "base/string_pool.h"
#include "commands/local_copies.h"
#include "job/job.h"

namespace xplainer::cluster {

// What a worker is to do with one file.
struct Order {
  std::string path;
  // Empty asks for the hosts in it.
  std::string question;
};

// On a worker. `file` is a job of the order's file alone, and `names` gives its path as the user
// knows it.
std::string Fulfil(const profile::Job& file, std::string question, const LocalCopies& names);

// On the user's machine. Answers may refer to it, so it must outlive their analysis.
class Workers : public analysis::Cluster {
 public:
  // Has each order fulfilled, and calls take(its answer) in their order.
  using Carrier =
      std::function<void(const std::vector<Order>&, const std::function<void(std::string)>& take)>;

  explicit Workers(Carrier carry) : carry_(std::move(carry)) {}

  std::vector<std::vector<profile::RemoteHost>> Open(const std::vector<Input>& files) override;
  void Ask(const analysis::Capture& capture,
           const std::function<std::any(std::size_t)>& question_for,
           const std::function<void(const analysis::HostNotes&, const std::any&)>& take) override;

 private:
  Carrier carry_;
  StringPool texts_;
};

}  // namespace xplainer::cluster
