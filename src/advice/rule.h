#pragma once

#include <fmt/format.h>

#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "activity/activity.h"
#include "advice/codes.h"
#include "advice/facts.h"
#include "advice/topics.h"
#include "base/strings.h"
#include "base/units.h"
#include "hlo/copies.h"

// A piece of advice is one file in rules/, and one line in codes.h.
namespace xplainer::advice {

using activity::Cause;
using activity::Kind;
using activity::Op;

// The least share of a step that is worth the user's time.
inline constexpr double kLeastShare = 0.04;
// The same for what every job has some of, such as gaps between its kernels.
inline constexpr double kLeastCommonShare = 0.1;
// What a remedy is taken to leave of work that can only shrink.
inline constexpr double kHalved = 0.5;

// A gain is taken to be larger than a time from here on. The simulation may miss by as much.
inline constexpr double kNotablyMore = 1.05;

// One op, or one of its kernels, on one device.
struct DeviceOp {
  const Op& op;
  const activity::Site& site;
  const activity::Device& device;
  std::optional<hlo::Copy> copy;  // If its HLO is one.
  const activity::Limit& limit;
  // Of one execution of the op, with all of its kernels.
  double mean_op_ps = 0;
  std::optional<Parallelism> purpose;  // Of a collective.

  std::string Name() const;
};

// Why an op takes longer than it must.
struct Waste {
  std::string example;
  // The share of its time that the remedy is likely to leave.
  double left = 0;
  // As in Topic.
  std::string subject;
  Facts facts = kAlways;
  // How many devices do this op together, so that each waits for the last.
  double group_size = 1;
};

// It is read as "WHAT (SIGN) for 3 ms of the mean step". For idle time, those who wait come first.
struct Evidence {
  std::string what;
  std::string sign;
  // What the user should look for, if that is not the topic's largest row.
  std::string name;
  // Those that hold besides the job's and the topic's.
  Facts facts = kAlways;
  // The share of the time that the remedy leaves, where only the whole job tells it.
  std::optional<double> left;
  // In place of the rule's remedies, where the job's settings say just what to change.
  std::string action;
};

struct Remedy {
  Facts needs;
  std::string_view text;
};

struct Rule;

// What a rule may ask about the job.
struct Job : JobFacts {
  bool has_steps = false;
  double period_ps = 0;
  // By kind of collective, the share that is spent waiting for peers, unless one rank is to blame.
  std::map<std::string, double, std::less<>> waiting;

  // The profiler's part of the idle time, where that is still in the topics.
  double profiler_idle_ps = 0;
  double traced_period_ps = 0;

  // "about 30 kernels a step", for a count over all devices.
  std::string About(double count, std::string_view what) const;
  // With more steps, those of the warm-up stand out and are not counted.
  bool IsShort() const { return counted_steps <= 2; }
  // Whether the wait for launches is more than so few of them can explain.
  bool LaunchesAreSlow(const Topic& dispatch) const;
  // The rule's last one whose needs all hold, and that the job's settings do not have already.
  std::string RemedyOf(const Rule& rule, Facts besides = kAlways) const;
};

struct Rule {
  std::string_view code;
  std::string_view meaning;  // For `xplainer help`.
  std::string_view command;  // The one that shows its evidence.
  double least_share = kLeastShare;
  // For advice about ops. Those in which it finds waste become topics with the rule's code.
  std::optional<Waste> (*find_waste)(const DeviceOp&) = nullptr;
  // For advice about idle time.
  std::optional<Cause> idle_cause;
  // The evidence, for a rule that applies to all topics of its own waste or cause.
  std::string_view what;
  // Any other sees each topic that is large enough, and returns early where it would be wrong.
  std::optional<Evidence> (*check)(const Topic&, const Job&) = nullptr;
  // From the general to the particular. If none fits, none is given.
  std::initializer_list<Remedy> remedies;
};

#define XPLAINER_DECLARE(name) extern const Rule name;
XPLAINER_RULES(XPLAINER_DECLARE)
#undef XPLAINER_DECLARE

std::span<const Code> Codes();
const Rule& RuleOf(Code code);

}  // namespace xplainer::advice
