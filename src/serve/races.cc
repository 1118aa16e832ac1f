// Asks every question on several threads, for ThreadSanitizer to watch.

#include <fmt/format.h>

#include <cstdint>
#include <fstream>
#include <set>
#include <thread>

#include "base/parallel.h"
#include "serve/every_question.h"
#include "xplainer/xplane.pb.h"

namespace xplainer::serve {
namespace {

constexpr int kThreads = 4;
constexpr std::size_t kProfileBytes =
    300'000;  // Up to twice this, so that a line has several chunks.

// Repeats a fuzzer's seed in time.
std::string Enlarged(const std::string& seed) {
  pb::XSpace space;
  std::ifstream file(XPLAINER_SOURCE_DIR "/fuzz/profile/" + seed, std::ios::binary);
  if (!space.ParseFromIstream(&file)) throw Error("cannot read the seed " + seed);
  std::int64_t length_ps = 0;
  for (const pb::XPlane& plane : space.planes()) {
    for (const pb::XLine& line : plane.lines()) {
      for (const pb::XEvent& event : line.events())
        length_ps = std::max(length_ps, event.offset_ps() + event.duration_ps());
    }
  }
  for (; space.ByteSizeLong() < kProfileBytes; length_ps *= 2) {
    for (pb::XPlane& plane : *space.mutable_planes()) {
      for (pb::XLine& line : *plane.mutable_lines()) {
        const pb::XLine so_far = line;
        for (pb::XEvent event : so_far.events()) {
          event.set_offset_ps(event.offset_ps() + length_ps);
          *line.add_events() = std::move(event);
        }
      }
    }
  }
  return space.SerializeAsString();
}

void BrowseSideBySide(const std::vector<Input>& hosts) {
  Router router = Viewing(hosts);
  std::vector<std::jthread> browsers;
  for (int i = 0; i < 2; ++i) {
    browsers.emplace_back([&] {
      for (const HttpRequest& request : EveryRoute())
        WithThreads(kThreads, [&] { router.Route(request); });
    });
  }
}

// A refusal ends a command early, so a profile that most refuse would leave races unseen.
bool AskEverything(const std::string& seed) {
  const ScratchFolder scratch;
  const std::string bytes = Enlarged(seed);
  std::vector<Input> hosts = {WriteInput(scratch.path() + "/a.xplane.pb", bytes)};
  if (seed == "tpu") hosts.push_back(WriteInput(scratch.path() + "/b.xplane.pb", bytes));
  const std::set<std::string> may_refuse = {"check", "diff", "export", "hlo"};
  bool answered = true;
  for (const Question& question : EveryQuestion(hosts, hosts.back(), scratch)) {
    if (Answer(question, {{"threads", std::to_string(kThreads)}})) continue;
    fmt::print("{} refused the {} profile\n", question.command, seed);
    answered = answered && may_refuse.contains(question.command);
  }
  BrowseSideBySide(hosts);
  return answered;
}

}  // namespace
}  // namespace xplainer::serve

int main(int argc, char** argv) {
  return argc == 2 && xplainer::serve::AskEverything(argv[1]) ? 0 : 1;
}
