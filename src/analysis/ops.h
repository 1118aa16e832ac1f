#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string_view>
#include <tuple>
#include <vector>

#include "analysis/capture.h"
#include "analysis/grouping.h"
#include "base/string_pool.h"

namespace xplainer::analysis {

// Which ops to list, and in what order.
struct OpsQuestion {
  Grouping by = Grouping::kOp;
  Pattern scope;
  Pattern module;
  std::string sort = "self";  // One of OpOrders().
  // If it is set, the table has only so many rows, and counts the rest.
  std::optional<std::size_t> most_rows;
};

const std::vector<std::string>& OpOrders();

// Op time summed over devices and hosts.
class OpCollector {
 public:
  explicit OpCollector(Grouping by = Grouping::kOp) : OpCollector(OpsQuestion{by}) {}
  explicit OpCollector(OpsQuestion question) : question_(std::move(question)), by_(question_.by) {
    strings_.Number("");
  }

  void Add(const activity::Activity& activity);
  // The same for an empty collector. Rows that Finish is sure to leave out are only counted.
  void AddHost(const Capture& capture, const activity::Activity& activity);
  // Takes those of another host, which were collected for the same question.
  void Add(OpCollector host);
  // Adds what another collector's Finish gave.
  void Add(const Table& ops);
  // The rows that match. Shares are of all op time, whatever was left out. It is empty afterwards.
  Table Finish(std::string name, const Pattern& match, Findings& findings);

  template <class Archive>
  void serialize(Archive& archive) {
    archive(question_, by_, left_out_ps_, rows_left_out_, strings_, rows_, places_);
  }

 private:
  // A number in `strings_`, where 0 is the empty text.
  using Word = std::uint32_t;
  // A label that is its op's name, of which there may be millions.
  static constexpr Word kOwnName = UINT32_MAX;

  // What the ops of a row have in common.
  struct Traits {
    Word category = 0;
    Word scope = 0;
    Word source = 0;
    Word shape = 0;
    Word operand_shapes = 0;
    Word label = 0;
    activity::Pass pass = activity::Pass::kNone;
    Word hlo_category = 0;
  };

  struct Row {
    Group group;
    Traits traits;
    Sum count = 0;
    Sum total_ps = 0;
    Sum self_ps = 0;
  };

  Word WordOf(std::string_view text) { return text.empty() ? 0 : strings_.Number(text); }
  // Of these ops.
  std::vector<Traits> TraitsOf(const activity::Activity& activity,
                               std::span<const std::uint32_t> ops);
  // The time of the others is noted as left out.
  std::vector<std::uint32_t> ChosenSites(const activity::Activity& activity);
  void AddSites(const activity::Activity& activity, std::span<const std::uint32_t> sites);
  // The row is added if there is none. It keeps only the traits that all of its ops share.
  Row& RowOf(const Group& group, const Traits& traits);

  OpsQuestion question_;
  Grouping by_;
  Sum left_out_ps_ = 0;
  std::size_t rows_left_out_ = 0;
  StringPool strings_;
  std::vector<Row> rows_;
  ListIndex places_;
};

// The named parts of ops, such as the regions of a Pallas kernel.
class RegionCollector {
 public:
  explicit RegionCollector(Capture& capture) : capture_(capture) {}

  void Add(const activity::Activity& activity);
  // Table `regions`, with those whose own, op's or module's name matches.
  Table Finish();

 private:
  struct Totals {
    std::int64_t count = 0;
    Sum total_ps = 0;
  };

  Capture& capture_;
  // By op, module, program and region.
  std::map<std::tuple<std::string, std::string, std::optional<std::uint64_t>, std::string>, Totals>
      totals_;
};

// For the table that the default question gives.
void KeepOpsTable(const Capture& capture, const Table& ops);

// Tables `ops` and `regions`.
Report Ops(Capture& capture, const OpsQuestion& question);

}  // namespace xplainer::analysis
