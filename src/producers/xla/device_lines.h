#pragma once

#include <optional>
#include <string_view>

#include "producers/producer.h"

// What the device planes of XLA's TPU and GPU tracers have in common.
namespace xplainer::producers::xla {

// Nothing for a line of no known name, which on a GPU is a stream.
std::optional<Role> RoleByName(const profile::Line& line);

// Of an event on a `Steps` line.
Marker StepMarkerOf(const profile::Plane& plane, const profile::Event& event,
                    const profile::PickedStats& stats);

// Sets its chip and its stated peaks.
void DescribeDevice(const profile::Plane& plane, Device& device);

}  // namespace xplainer::producers::xla
