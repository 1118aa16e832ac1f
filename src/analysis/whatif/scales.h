#pragma once

#include <string>
#include <vector>

#include "activity/activity.h"

namespace xplainer::analysis {

// The user's --scale options: which work each one names.
class Scales {
 public:
  // For each option, a bit for each sense in which its name fits some work.
  using Matches = std::vector<std::uint8_t>;

  // Each is NAME=FACTOR. Throws UsageError otherwise.
  explicit Scales(const std::vector<std::string>& options = {});

  bool empty() const { return scales_.empty(); }
  Matches Of(const activity::Activity& activity, const activity::Site& site) const;
  Matches Of(const activity::Activity& activity, const activity::HostState& state) const;

  // Learns which names fit anything of this host.
  void Survey(const activity::Activity& activity);
  // Takes what a copy has learnt of one host.
  void Add(const Scales& host);
  // Throws UsageError for a name that fits nothing, or different things in different senses.
  void Check() const;
  double FactorOf(const Matches& matches) const;

  template <class Archive>
  void serialize(Archive& archive) {
    archive(scales_);
  }

 private:
  struct Scale {
    std::string name;
    double factor = 1;
    std::uint8_t senses = UINT8_MAX;  // Those that a prefix allows.
    std::uint8_t found = 0;
    // The senses that all of the work which it fits has.
    std::uint8_t shared = UINT8_MAX;
    std::vector<std::string> nearest;
    // It stands for the function of that bare name: on this host, and on any.
    bool is_function = false;
    bool was_function = false;
    // The row of a function of that name whose time is partly that of other rows.
    std::string calling_row;
  };

  static void SurveyFunction(const activity::Activity& activity, Scale& scale);

  std::vector<Scale> scales_;
};

}  // namespace xplainer::analysis
