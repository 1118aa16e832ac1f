// The yardstick for reading a Chrome trace: one thread of simdjson, which takes every event's name,
// category and times, and nothing else. It prints the seconds of its quickest pass over text that is
// in memory already, since loading it is mostly page faults. usage: json_floor FILE
#include <simdjson.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>

namespace {

std::size_t CountLetters(simdjson::ondemand::parser& parser, const simdjson::padded_string& text) {
  simdjson::ondemand::document trace = parser.iterate(text);
  std::size_t letters = 0;
  for (simdjson::ondemand::object event : trace["traceEvents"]) {
    for (auto field : event) {
      const auto key = field.key().value();
      if (key == "name" || key == "cat" || key == "ts" || key == "dur")
        letters += field.value().raw_json_token().value().size();
    }
  }
  return letters;
}

}  // namespace

int main(int /*count*/, char** arguments) {
  const simdjson::padded_string text = simdjson::padded_string::load(arguments[1]);
  simdjson::ondemand::parser parser;
  std::array<std::chrono::duration<double>, 4> passes{};
  std::size_t letters = 0;
  for (auto& pass : passes) {
    const auto began = std::chrono::steady_clock::now();
    letters = CountLetters(parser, text);
    pass = std::chrono::steady_clock::now() - began;
  }
  std::printf("%.4f s, %zu letters\n", std::ranges::min(passes).count(), letters);
}
