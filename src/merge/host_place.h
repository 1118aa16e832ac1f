#pragma once

#include <cstdint>
#include <optional>
#include <string>

// Joins the results of a job's hosts. It alone aligns their clocks, matches their collectives and
// sends, and decides the job's steps and its stragglers.
namespace xplainer::merge {

// Where a host stands in its job.
struct HostPlace {
  std::string name;
  // The rank that its profile states.
  std::optional<std::int64_t> rank;
  // Its place in the order of the hosts' names, and their number.
  std::int64_t order = 0;
  std::int64_t hosts = 1;
  // The machine on whose clock its devices' times are. Empty if that is not known.
  std::string machine;
  // Its times count from the same instant as those of other hosts, but for the skew of their
  // clocks.
  bool wall_clock = false;
  // The user has left some of its devices out.
  bool filtered = false;
};

}  // namespace xplainer::merge
