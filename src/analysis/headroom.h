#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <span>
#include <string>

#include "activity/limits.h"
#include "advice/job_kind.h"
#include "merge/budget_rows.h"
#include "steps/host_steps.h"
#include "xplainer/table.h"

namespace xplainer::analysis {

// What the user says of one step of the whole job, and of its chip.
struct GivenWork {
  std::optional<double> model_flops;
  std::optional<double> items;
  std::optional<double> peak_flops;

  bool any() const { return model_flops || items || peak_flops; }
};

// How far a job is from its chip's limit, and in which categories.
class Headroom {
 public:
  // Takes one host's counted steps or, if it has no steps, its devices' whole windows. `limits` are
  // by op.
  static Headroom Measure(const activity::Activity& activity, const steps::HostSteps& steps,
                          std::span<const std::size_t> counted,
                          std::span<const activity::Limit> limits);
  void Add(const Headroom& other);

  // `waiting` is the share of each kind of collective that waits for peers.
  Table Finish(const merge::BudgetRows& rows, std::span<const double> ps,
               const std::map<std::string, double, std::less<>>& waiting) const;

  struct Utilisation {
    // Of one device. What is NaN is unknown.
    double flops_per_second = NAN;
    double mfu = NAN;
    // What it rests on, or else what it lacks.
    std::string basis;
  };

  Utilisation UtilisationOf(double period_ps, const advice::JobKind& kind,
                            const GivenWork& given) const;

  template <class Archive>
  void serialize(Archive& archive) {
    archive(by_category_, devices_, device_steps_, flops_, at_peak_rate_ps_, multiplying_ps_,
            uncounted_ps_, uncounted_in_graphs_ps_, device_.chip, device_.stated_peaks,
            device_.on_host);
  }

 private:
  // These are sums over all devices and steps.
  struct Work {
    double ps = 0;
    double ideal_ps = 0;
    // The time of the ops whose ideal is unknown.
    double unknown_ps = 0;
  };

  void AddArithmetic(const activity::Op& op, const activity::Site& site,
                     const activity::Limit& limit, double executions, double ps);

  std::map<std::string, Work, std::less<>> by_category_;
  double devices_ = 0;
  double device_steps_ = 0;
  double flops_ = 0;
  double at_peak_rate_ps_ = 0;
  // The time of the ops that may multiply, and of those among them without FLOPs, or in a graph.
  double multiplying_ps_ = 0;
  double uncounted_ps_ = 0;
  double uncounted_in_graphs_ps_ = 0;
  activity::Device device_;  // Only its chip and peaks.
};

}  // namespace xplainer::analysis
