#include "bench/look_alikes.h"

#include <re2/re2.h>

#include <algorithm>
#include <cctype>
#include <filesystem>

#include "base/strings.h"
#include "bench/direction.h"
#include "message/form.h"

namespace xplainer::bench {
namespace {

// What a file's name says.
struct FileName {
  explicit FileName(const std::string& file) {
    static const RE2 packed(R"(\.(gz|zstd?)$)");
    static const RE2 logs(R"(\.(log|out|err)(\.\d+)?$|(^|[^a-z])(logs?|stdout|stderr)([^a-z]|$))");
    static const RE2 documents(R"(^(readme|licen[sc]e|copying|changelog|notes?|todo)(\.|$))");
    static const RE2 code(
        R"(\.(py|ipynb|sh|cc|cpp|cu|h|js|go|rs|html?|svg|e?ps|pdf|gp|diff|patch)$)");
    static const RE2 setups(
        "(^|[^a-z])(config|configuration|settings|h?params|args|env|environment|meta|metadata|"
        "manifest|requirements|info|versions?|wandb)([^a-z]|$)");
    static const RE2 results("result|bench|timing|times|perf|latenc|throughput");
    std::string name = Lower(std::filesystem::path(file).filename().string());
    RE2::Replace(&name, packed, "");
    table = name.ends_with(".csv") || name.ends_with(".tsv");
    log = !table && RE2::PartialMatch(name, logs);
    document = RE2::PartialMatch(name, documents);
    of_results = RE2::PartialMatch(name, results);
    static const RE2 prose(R"(\.(md|markdown|rst|ya?ml|toml|ini|cfg)$)");
    free_text = log || RE2::PartialMatch(name, prose) || RE2::PartialMatch(name, code);
    other = RE2::PartialMatch(name, code) ||
            (!of_results &&
             (RE2::PartialMatch(name, setups) || name.ends_with(".md") || name.ends_with(".rst")));
  }

  bool table;
  bool log;
  bool document;
  bool of_results;
  bool free_text;
  bool other;
};

bool NamesMeasure(std::string_view label) {
  static const RE2 statistic(
      "_(mean|median|avg|average|point_estimate|times|score|p50|p99|real)(_|$)");
  static const RE2 setting("_(timeout|interval|limit|start|end|created|warmup)(_|$)");
  std::string text(Trim(label));
  std::ranges::replace_if(text, [](char c) { return Contains("()[]#\"", {&c, 1}); }, ' ');
  const std::string words = AsWords(Trim(text));
  if (RE2::PartialMatch(words, setting)) return false;
  const Quantity quantity = QuantityOf(Trim(text), "");
  return RE2::PartialMatch(words, statistic) ||
         (quantity != Quantity::kUnknown && (!IsMemory(quantity) || Contains(words, "_peak")));
}

// Tables in the forms of data frames and spreadsheets, and PyTorch's pickled measurements.
bool IsBinaryTable(const FileName& name, std::string_view bytes) {
  if (bytes.starts_with("PAR1") || bytes.starts_with("ARROW1")) return true;
  if (bytes.starts_with("PK") &&
      (Contains(bytes, "xl/worksheets/") || Contains(bytes, "opendocument.spreadsheet"))) {
    return true;
  }
  const bool pickle = bytes.starts_with('\x80');
  return (pickle && Contains(bytes, "torch.utils.benchmark")) ||
         (name.of_results &&
          (pickle || bytes.starts_with("\x93NUMPY") || bytes.starts_with("SQLite format")));
}

bool IsJsonWithMeasures(const FileName& name, std::string_view text) {
  static const RE2 member(R"re("([^"]{1,80})"\s*:[\s\["]*-?\d+(\.\d)?[\d.eE+-]*"?\s*[,\]}])re",
                          RE2::Latin1);
  static const RE2 plot(R"("layout"\s*:\s*\{|vega\.github\.io)", RE2::Latin1);
  // The state of Hugging Face's Trainer is a log of its steps.
  if (RE2::PartialMatch(text, plot) || Contains(text, R"("log_history")")) return false;
  // The keys of a large file repeat, and each takes a while to judge.
  constexpr std::size_t kMostMembers = 10'000;
  re2::StringPiece rest(text.data(), text.size());
  std::string key;
  std::string fraction;
  for (std::size_t i = 0; i < kMostMembers && RE2::FindAndConsume(&rest, member, &key, &fraction);
       ++i) {
    if (NamesMeasure(key) || (name.of_results && !fraction.empty())) return true;
  }
  return false;
}

// Looks for a table of figures, or a report of them, among the lines of a text.
class FigureSearch {
 public:
  explicit FigureSearch(const FileName& name) : name_(name) {}

  bool Finds(std::string_view text) {
    static const RE2 logged(
        R"(^\W*(\d{4}[-/]\d\d[-/]\d\d|\d\d:\d\d:\d\d|[IWEF]\d{4} )|\b(INFO|DEBUG|WARN(ING)?|ERROR)\b|)"
        R"(^\W*(?i:step|epoch|iter(ation)?)[ :=]+\d|\d%\|)",
        RE2::Latin1);
    for (std::size_t begin = 0; begin < text.size();) {
      const std::size_t end = std::min(text.find_first_of("\r\n", begin), text.size());
      const std::string_view line = Trim(text.substr(begin, end - begin));
      begin = end + 1;
      if (line.empty()) continue;
      ++lines_;
      if (line.size() > kLongestLine || (!name_.table && RE2::PartialMatch(line, logged))) {
        stated_in_a_row_ = 0;
      } else if (EndsReport(line) || IsRowOfTable(line)) {
        return true;
      }
    }
    // A short report may have a single figure.
    return !name_.log && stated_ > 0 && kLinesPerFigure * stated_ >= lines_;
  }

 private:
  static constexpr std::size_t kLongestLine = 4096;
  static constexpr std::size_t kLinesPerFigure = 4;
  // A log may tell of a time or two in passing.
  static constexpr std::size_t kFiguresOfReport = 3;
  // Under a header may come a row of units, and a title for the rows that follow.
  static constexpr int kHeaderLines = 3;

  // So many columns of a table may say what a row is.
  static constexpr std::size_t kLabelColumns = 3;

  struct Tokens {
    std::size_t numbers = 0;
    std::size_t words = 0;
    bool fraction = false;
    bool unit = false;
  };

  static bool IsUnit(std::string_view word) { return QuantityOf("", word) != Quantity::kUnknown; }

  static bool TakeCell(re2::StringPiece& rest, std::string& text) {
    static const RE2 cell(R"([\s,;|]*([^\s,;|]+))", RE2::Latin1);
    return RE2::Consume(&rest, cell, &text);
  }

  static Tokens Count(std::string_view line) {
    static const RE2 number(R"([\["(]?[-+]?\d+(\.\d+)?(?:[eE][-+]?\d+)?([^\d\]")]*)[\]")]?)",
                            RE2::Latin1);
    Tokens tokens;
    re2::StringPiece rest(line.data(), line.size());
    for (std::string word, fraction, suffix; TakeCell(rest, word);) {
      if (RE2::FullMatch(word, number, &fraction, &suffix) && (suffix.empty() || IsUnit(suffix))) {
        ++tokens.numbers;
        tokens.fraction |= !fraction.empty();
        tokens.unit |= !suffix.empty();
      } else if (tokens.numbers > 0 && IsUnit(word)) {
        tokens.unit = true;
      } else {
        tokens.words += std::ranges::any_of(word, [](unsigned char c) { return std::isalpha(c); });
      }
    }
    return tokens;
  }

  // "Mean TTFT (ms): 101.3", "gemm: 1.2 ms" or "time: [1.2 ms 1.3 ms 1.4 ms]".
  bool EndsReport(std::string_view line) {
    static const RE2 statement(R"(([^:=]{1,80})[:=][\s\[]*\d[\d,]*(\.\d)?\d*\s*([^\s\],]*).*)",
                               RE2::Latin1);
    std::string label;
    std::string fraction;
    std::string unit;
    const bool stated = RE2::FullMatch(line, statement, &label, &fraction, &unit) &&
                        (IsUnit(unit) || (!fraction.empty() && NamesMeasure(label)));
    stated_ += stated;
    stated_in_a_row_ = stated ? stated_in_a_row_ + 1 : 0;
    // In a log, "Loading weights: 3.2 s" is no figure of a report.
    if (stated && name_.log && !NamesMeasure(label)) stated_in_a_row_ = 0;
    return stated_in_a_row_ >= kFiguresOfReport;
  }

  void SeeHeader(std::string_view line) {
    static const RE2 progress(R"((?i)loss|epoch|^\W*(step|iter|iteration)\b)", RE2::Latin1);
    re2::StringPiece rest(line.data(), line.size());
    for (std::string word; TakeCell(rest, word);) {
      if (NamesMeasure(word)) measured_for_ = kHeaderLines + 1;
    }
    of_progress_ = RE2::PartialMatch(line, progress);
  }

  bool IsRowOfTable(std::string_view line) {
    const Tokens tokens = Count(line);
    if (tokens.numbers == 0 && tokens.words > 0) SeeHeader(line);
    const bool measured = measured_for_ > 0;
    if (measured && tokens.words > 0) --measured_for_;
    const bool figures = tokens.numbers > 0 && (name_.table || tokens.numbers >= tokens.words);
    if (!figures || of_progress_) return false;
    if (measured && (name_.table || tokens.numbers > tokens.words || !name_.log)) return true;
    if (name_.log || !(tokens.fraction || tokens.unit)) return false;
    return name_.of_results || tokens.unit ||
           (tokens.numbers + (name_.table ? kLabelColumns : 0) > tokens.words && ++bare_rows_ > 1);
  }

  const FileName& name_;
  std::size_t lines_ = 0;
  std::size_t stated_ = 0;
  std::size_t stated_in_a_row_ = 0;
  std::size_t bare_rows_ = 0;
  int measured_for_ = 0;  // For how many more lines a header's measure holds.
  bool of_progress_ = false;
};

// What a command of xplainer printed, where its opening tells.
bool StartsOwnReport(std::string_view bytes) {
  static const RE2 opening(R"(^(\{"tables": \{\r?\n|name,metric,base,candidate,change,low,high,|)"
                           R"([#* ]*\d+ (results?: \d+ [a-z]|hosts?, \d+ devices?)))",
                           RE2::Latin1);
  return RE2::PartialMatch(bytes, opening);
}

// The same by its end, or by its columns of picoseconds.
bool SeemsOwnReport(std::string_view text) {
  static const RE2 report(
      R"(^[a-z_,]*\b(span|window|total|self|start|period|duration|base)_ps[,\r\n]|\nNext: `?xplainer |)"
      R"(\nFindings\r?\n(info|warning|error) [a-z_]+: |\n- \*\*(info|warning|error)\*\* `)",
      RE2::Latin1);
  return RE2::PartialMatch(text, report);
}

}  // namespace

bool NeverHoldsResults(const std::string& file, std::string_view bytes) {
  static const RE2 level(R"re("(level|levelname|severity)"\s*:\s*"(?i:debug|info|warn|error))re",
                         RE2::Latin1);
  constexpr std::size_t kFirstRecordBytes = 1024;
  const FileName name(file);
  return name.document || StartsOwnReport(bytes) || (name.log && Trim(bytes).empty()) ||
         (bytes.starts_with('{') && RE2::PartialMatch(bytes.substr(0, kFirstRecordBytes), level));
}

bool IsFreeText(const std::string& file, std::string_view bytes) {
  return FileName(file).free_text && !message::HasControlBytes(bytes) &&
         !Trim(bytes).starts_with('{') && !Contains(bytes, "entry {") &&
         !Contains(bytes, "goarch:");
}

bool LooksLikeResults(const std::string& file, std::string_view bytes) {
  // Results stand at the start of a file, or at the end of a long log.
  constexpr std::size_t kEndBytes = std::size_t{1} << 17;
  static const RE2 xml(R"((?i)<benchmark)", RE2::Latin1);
  const FileName name(file);
  if (name.other) return false;
  const std::string_view head = bytes.substr(0, kEndBytes);
  const bool wide = head.starts_with("\xff\xfe") || head.starts_with("\xfe\xff");
  if (!wide && message::HasControlBytes(head)) return IsBinaryTable(name, bytes);
  std::string text(head);
  if (bytes.size() > head.size())
    text.append("\n").append(bytes.substr(std::max(head.size(), bytes.size() - kEndBytes)));
  if (wide) std::erase(text.erase(0, 2), '\0');
  const std::string_view start = Trim(text);
  if (start.starts_with("#!") || SeemsOwnReport(start)) return false;
  if (start.starts_with('<')) return RE2::PartialMatch(start, xml);
  if (start.starts_with('{') || (start.starts_with('[') && Trim(start.substr(1)).starts_with('{')))
    return !name.log && IsJsonWithMeasures(name, start);
  return FigureSearch(name).Finds(start);
}

bool MayWellBeEmpty(const std::string& file) {
  static const RE2 of_trouble("error|fail|warning|skip|regression");
  return RE2::PartialMatch(Lower(std::filesystem::path(file).filename().string()), of_trouble);
}

std::string RunPattern(const std::string& file) {
  const std::filesystem::path path(file);
  std::string name = path.filename();
  std::erase_if(name, [](unsigned char c) { return std::isdigit(c); });
  return path.parent_path() / name;
}

}  // namespace xplainer::bench
