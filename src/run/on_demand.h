#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <stop_token>

#include "base/file.h"
#include "run/order.h"

// Asks a job under `run --on-demand` for a capture. Requests are files in the job's private folder,
// which is found through the descriptors of its `xplainer run`, so only its own user can make one.
namespace xplainer::run {

// The job can be found for as long as this is open.
File OfferOnDemand(const std::filesystem::path& agent_folder);

// All that the job's processes have noted, for every request too.
Notes ReadAllNotes(const std::filesystem::path& agent_folder);

struct Demand {
  // That of `xplainer run`, or of any process under it.
  std::int64_t pid = 0;
  Window window;  // What it leaves at zero is as the job was told.
  std::optional<std::filesystem::path> log_folder;
  // How long the job gets to take a step.
  std::int64_t timeout_ps = 0;
};

// Returns when all of the job's processes on this machine have saved their capture.
Captured AskForCapture(const Demand& demand, const std::stop_token& stop);

}  // namespace xplainer::run
