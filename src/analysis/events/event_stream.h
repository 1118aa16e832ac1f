#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/capture.h"

namespace xplainer::analysis {

// One event, clipped to the chosen time. Its bytes are in the file.
struct StreamedEvent {
  profile::Event event;
  std::int64_t self_ps = 0;
};

// The chosen events of one chunk.
struct EventBatch {
  std::shared_ptr<const profile::Space> space;
  profile::ChunkRef chunk;
  // The place of each event among all of the job's, which stays the same under any filter.
  std::vector<std::int64_t> ids;
  std::vector<StreamedEvent> events;
};

// Every single event with its self time, in any number of passes and in constant memory.
class EventStream {
 public:
  // Called with a batch's place among those given together, on the thread that decoded it.
  using Visitor = std::function<void(std::size_t, const EventBatch&)>;
  // Gives up to ChunksAtOnce() chunks, decoded in parallel, and none at the end. The visitor may be
  // null.
  using Reader = std::function<std::vector<EventBatch>(const Visitor&)>;

  static std::size_t ChunksAtOnce();

  // Scans the capture once, to check it and to learn the self times that reach across chunks.
  explicit EventStream(Capture& capture);

  // A new pass. It keeps what it needs alive.
  Reader Open() const;

 private:
  struct State;
  class Pass;
  std::shared_ptr<State> state_;
};

// The stats of an event's type, overridden by its own.
std::vector<profile::Stat> MergedStats(const profile::Plane& plane, const profile::Event& event);
// The same, given those of its type. Gives how many of the first stay as they were.
std::size_t AddOwnStats(const profile::Event& event, std::vector<profile::Stat>& stats);

// A stat's value as text. Bytes are hexadecimal.
std::string StatText(const profile::Plane& plane, const profile::Stat& stat);

// A stat's value as JSON. Integers that JavaScript would round are text.
void AppendStatJson(const profile::Plane& plane, const profile::Stat& stat, std::string& json);

}  // namespace xplainer::analysis
