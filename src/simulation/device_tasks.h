#pragma once

#include <functional>

#include "simulation/host_tasks.h"
#include "simulation/streams.h"

namespace xplainer::simulation {

// Gives each slice its tasks. A collective's or an asynchronous copy's transfer is one of its own.
void AddDeviceTasks(const HostPart& part, DeviceStreams& device);

// Makes each slice wait for its stream, its launch and other streams. Where launches are not known,
// the gaps of the main stream are the host's tasks.
void LinkDeviceTasks(const HostPart& part, const DeviceStreams& device, HostTasks& host);

}  // namespace xplainer::simulation
