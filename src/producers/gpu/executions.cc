#include "producers/gpu/executions.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "base/hash_map.h"

namespace xplainer::producers::gpu {
namespace {

// One op's kernels on one stream.
struct Share {
  std::vector<std::uint32_t> sites;
  std::int64_t executions = 0;
  std::int64_t events = 0;
  bool corrected = false;
  std::int64_t seen = 0;
};

// By device, op and stream.
using Shares = std::map<std::tuple<std::uint32_t, std::uint32_t, std::uint32_t>, Share>;

// Without a scope range, two bounds stand in for the executions: the launches of the op's rarest
// kernel, and how often the stream turned to it. Returns whether they had to.
bool Count(const Activity& activity, std::span<const KernelCounts> counts, bool alone_on_stream,
           Share& share) {
  std::int64_t rarest = kMaxPs;
  std::int64_t turns = 0;
  for (const std::uint32_t site : share.sites) {
    share.executions += activity.sites[site].executions;
    share.events += activity.sites[site].events;
    rarest = std::min(rarest, counts[site].launches);
    turns += counts[site].turns;
  }
  const KernelCounts& first = counts[share.sites.front()];
  if (first.scoped) return false;
  const std::int64_t executions =
      first.graph_op && !alone_on_stream && turns > 0 ? turns : std::max(rarest, turns);
  share.corrected = executions != share.executions;
  share.executions = executions;
  return share.sites.size() > 1 || executions < rarest;
}

// Fills `shares`, and returns whether any count had to be inferred.
bool CountOnEachStream(const Activity& activity, std::span<const KernelCounts> counts,
                       Shares& shares) {
  std::map<std::pair<std::uint32_t, std::uint32_t>, std::set<std::uint32_t>> some_ops_of_stream;
  std::vector<std::uint32_t> sites_of_op(activity.ops.size());
  for (const Site& site : activity.sites) ++sites_of_op[site.op];
  for (std::uint32_t i = 0; i < counts.size(); ++i) {
    const Site& site = activity.sites[i];
    if (!counts[i].names_op || site.events == 0) continue;
    std::set<std::uint32_t>& ops = some_ops_of_stream[{site.device, site.stream}];
    if (ops.size() < 2) ops.insert(site.op);
    // Most ops are one kernel, of which all ways of counting agree.
    const bool settled = sites_of_op[site.op] == 1 && counts[i].launches == site.executions &&
                         counts[i].turns == site.executions;
    if (!settled) shares[{site.device, site.op, site.stream}].sites.push_back(i);
  }
  bool inferred = false;
  for (auto& [key, share] : shares) {
    const auto [device, op, stream] = key;
    inferred |= Count(activity, counts, some_ops_of_stream[{device, stream}].size() < 2, share);
  }
  return inferred;
}

void Assign(Activity& activity, const Share& share, std::int64_t executions) {
  for (const std::uint32_t site : share.sites)
    activity.sites[site].executions = std::exchange(executions, 0);
}

// Spreads the beginnings evenly over the kernels of each share that was corrected.
void Respace(Activity& activity, Shares& shares) {
  std::vector<Share*> of_site(activity.sites.size());
  std::set<std::uint32_t> devices;
  for (auto& [key, share] : shares) {
    if (!share.corrected) continue;
    Assign(activity, share, share.executions);
    for (const std::uint32_t site : share.sites) of_site[site] = &share;
    devices.insert(std::get<0>(key));
  }
  for (const std::uint32_t device : devices) {
    for (Interval& op : activity.devices[device].ops) {
      Share* share = of_site[op.site];
      if (share == nullptr) continue;
      op.begins_execution =
          Sum{share->seen++} * share->executions % share->events < share->executions;
    }
  }
}

}  // namespace

std::vector<bool> SettleExecutions(Activity& activity, std::span<const KernelCounts> counts) {
  Shares shares;
  bool inferred = CountOnEachStream(activity, counts, shares);
  Respace(activity, shares);

  // Streams that run the same kernel take turns at an op. Those with different kernels share it.
  std::vector<bool> spans_streams(activity.sites.size());
  for (auto first = shares.begin(), last = first; first != shares.end(); first = last) {
    const auto [device, op, stream] = first->first;
    last = shares.lower_bound({device, op + 1, 0});
    if (std::next(first) == last) continue;
    std::map<std::string_view, std::uint32_t> streams;
    bool take_turns = false;
    auto most = first;
    for (auto each = first; each != last; ++each) {
      for (const std::uint32_t i : each->second.sites) {
        const Site& site = activity.sites[i];
        take_turns |= streams.try_emplace(site.kernel, site.stream).first->second != site.stream;
      }
      if (each->second.executions > most->second.executions) most = each;
    }
    for (auto each = first; each != last && !take_turns; ++each) {
      if (each != most) Assign(activity, each->second, 0);
      for (const std::uint32_t i : each->second.sites) spans_streams[i] = true;
      inferred = inferred || !counts[each->second.sites.front()].scoped;
    }
  }
  if (inferred) {
    activity.findings.Info(
        FindingCode::kInferredCounts,
        "the executions of ops with several kernels were counted from the order of their kernels");
  }
  return spans_streams;
}

void JoinStreams(const Activity& activity, const std::vector<bool>& spans_streams, Device& device) {
  if (std::ranges::none_of(device.sites, [&](std::uint32_t site) { return spans_streams[site]; }))
    return;
  HashMap<std::tuple<std::uint32_t, std::uint32_t>, std::int64_t> on_stream;
  HashMap<std::uint32_t, std::int64_t> begun;
  for (Interval& op : device.ops) {
    if (!spans_streams[op.site] || op.begins_execution == 0) continue;
    const Site& site = activity.sites[op.site];
    const std::int64_t count = ++on_stream[{site.op, site.stream}];
    op.begins_execution = count > begun[site.op] ? 1 : 0;
    begun[site.op] = std::max(begun[site.op], count);
  }
}

}  // namespace xplainer::producers::gpu
