#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "base/findings.h"
#include "merge/clock_skew.h"
#include "merge/device_ids.h"
#include "merge/rendezvous.h"

namespace xplainer::merge {

// Matches the collectives and sends of a job's hosts, and so aligns their clocks. Hosts and their
// devices are numbered from 0 as they are added.
class Meetings {
 public:
  struct Clock {
    // The first of the hosts that it is tied to, through any others. That may be itself.
    std::uint32_t reference = 0;
    Skew skew;
  };

  // Sets the group of each series, and the instance of each arrival.
  void Add(HostArrivals& host);

  // By host. One that is added later may tie two references together, and so change them.
  const std::vector<Clock>& clocks() const { return clocks_; }
  const std::vector<Rendezvous>& all() const { return all_; }
  // What had to be assumed.
  const Findings& findings() const { return findings_; }

 private:
  void FindGroups(HostArrivals& host);
  void Align(const HostArrivals& host);

  DeviceIds ids_;
  std::vector<Clock> clocks_;
  std::map<std::string, std::uint32_t> first_on_machine_;
  std::vector<Rendezvous> all_;
  HashMap<std::tuple<std::uint64_t, std::size_t>, std::size_t> places_;  // By key and group.
  std::uint32_t devices_ = 0;
  std::uint32_t next_instance_ = 0;
  Findings findings_;
};

}  // namespace xplainer::merge
