#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string_view>
#include <vector>

#include "producers/producer.h"

// "What is this event?", for those who show single events.
namespace xplainer::producers {

// Equal for the events of a plane that are of one type and one op; 0 if the type says all. `stats`
// were picked by stat::kNames.
std::uint64_t FingerprintOf(const profile::Plane& plane, const profile::Event& event,
                            const profile::PickedStats& stats);

// A TPU op's full name is its whole HLO text.
std::string_view ShortNameOf(const profile::EventType& type);

struct EventOnLine {
  EncodedEvent event;
  Role line;
};

struct EventOps {
  std::unique_ptr<Activity> activity;  // It has only ops.
  // For each event, unless it is no op's. Their devices and totals are not set.
  std::vector<std::optional<Site>> sites;
};

EventOps OpsOfEvents(const std::shared_ptr<const profile::Space>& space,
                     std::span<const EventOnLine> events, const std::stop_token& stop);

}  // namespace xplainer::producers
