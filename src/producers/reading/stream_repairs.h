#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <stop_token>
#include <string>
#include <utility>

#include "base/units.h"
#include "import/repairs.h"
#include "producers/producer.h"
#include "profile/scan.h"

namespace xplainer::producers {

// Corrects the kernels of an XSpace whose times cannot be true. Judging one takes all of its
// stream, so a reading only notes a doubt, and is done again if Find bears that out.
class StreamRepairs {
 public:
  // By an event's start and duration, what it probably took; nothing if it is to be left out.
  using OfLine = std::map<std::pair<std::int64_t, std::int64_t>, std::optional<std::int64_t>>;

  // For the first kernel of a launch, on a stream whose earlier ones run until `busy_until_ps`.
  void NoteKernel(TimeRange range, std::int64_t busy_until_ps) {
    if (busy_until_ps - range.end_ps > imports::kMostOverlapNs * kPsPerNs) [[unlikely]]
      in_doubt_ = true;
  }

  // After a reading, whose `counts` these are. Returns whether anything needs a repair.
  bool Find(const profile::Space& space, const profile::EventCounts& counts,
            const std::stop_token& stop);

  // Null if the line has none.
  const OfLine* Of(const profile::Line& line) const {
    const auto found = lines_.find(&line);
    return found == lines_.end() ? nullptr : &found->second;
  }
  // Returns whether the event is kept.
  static bool Apply(const OfLine& repairs, profile::Event& event);

  // Raises the finding, and takes the wrong times out of the range of events.
  void Report(Activity& activity) const;

 private:
  bool in_doubt_ = false;
  std::map<const profile::Line*, OfLine> lines_;
  std::string message_;
  TimeRange events_range_ = kNoTime;
};

}  // namespace xplainer::producers
