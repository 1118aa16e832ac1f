#include "analysis/ops.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/big_memory.h"
#include "base/parallel.h"
#include "base/parallel_sort.h"
#include "base/strings.h"
#include "table/columns.h"
#include "wire/fields.h"

namespace xplainer::analysis {
namespace {

using namespace column;

// "a/b" for "a/b/c" and "a/b/d".
std::string_view SharedScope(std::string_view a, std::string_view b) {
  const auto same = static_cast<std::size_t>(std::ranges::mismatch(a, b).in1 - a.begin());
  const auto ends = [&](std::string_view scope) {
    return same == scope.size() || scope[same] == '/';
  };
  if (ends(a) && ends(b)) return a.substr(0, same);
  const std::size_t slash = a.substr(0, same).rfind('/');
  return slash == std::string_view::npos ? std::string_view() : a.substr(0, slash);
}

std::size_t HashOf(const Group& group) {
  return Hash()(std::tuple(group.name, group.program_id.value_or(0)));
}

// The groups of a host's sites, with no more than it takes to rank them.
struct Ranking {
  struct Entry {
    Sum self_ps = 0;
    std::uint32_t first_site = 0;
  };

  Ranking(const activity::Activity& activity, Grouping by, std::span<const std::uint32_t> sites)
      : of_site(sites.size()) {
    const auto group_of = [&](std::uint32_t site) {
      return GroupOf(by, activity.ops[activity.sites[site].op], activity.sites[site]);
    };
    std::vector<std::size_t> hashes(sites.size());
    ParallelForEach(sites.size(), [&](std::size_t i) { hashes[i] = HashOf(group_of(sites[i])); });
    ListIndex places;
    places.Reserve(activity.ops.size());
    ReserveLarge(groups, sites.size());
    for (std::size_t i = 0; i < sites.size(); ++i) {
      places.Expect(hashes[std::min(i + ListIndex::kAhead, sites.size() - 1)]);
      of_site[i] = places.Find(hashes[i], [&](std::uint32_t place) {
        return group_of(groups[place].first_site) == group_of(sites[i]);
      });
      if (of_site[i] == ListIndex::kNone) {
        of_site[i] = static_cast<std::uint32_t>(groups.size());
        places.Add(hashes[i], groups.size());
        groups.push_back({0, sites[i]});
      }
      groups[of_site[i]].self_ps += activity.sites[sites[i]].self_ps;
    }
  }

  std::vector<Entry> groups;
  std::vector<std::uint32_t> of_site;  // By place among the given sites.
};

struct Shapes {
  std::string result;
  std::string operands;
};

Shapes ShapesOf(const activity::Op& op) try {
  return {ShapeOf(op), OperandShapesOf(op)};
} catch (const wire::Malformed&) {
  return {};
}

struct DistinctOps {
  std::vector<std::uint32_t> ops;
  std::vector<std::uint32_t> places;  // By op, its place in `ops`.
};

DistinctOps OpsOfSites(const activity::Activity& activity, std::span<const std::uint32_t> sites) {
  DistinctOps found{.places = std::vector(activity.ops.size(), ListIndex::kNone)};
  for (const std::uint32_t site : sites) {
    const std::uint32_t op = activity.sites[site].op;
    if (found.places[op] != ListIndex::kNone) continue;
    found.places[op] = static_cast<std::uint32_t>(found.ops.size());
    found.ops.push_back(op);
  }
  return found;
}

}  // namespace

const std::vector<std::string>& OpOrders() {
  static const std::vector<std::string> orders = {"self", "total", "mean", "count", "name"};
  return orders;
}

OpCollector::Row& OpCollector::RowOf(const Group& group, const Traits& traits) {
  const std::size_t hash = HashOf(group);
  const std::uint32_t known = places_.Find(hash, [&](std::uint32_t place) {
    return rows_[place].group == group &&
           (by_ != Grouping::kScope || rows_[place].traits.pass == traits.pass);
  });
  if (known == ListIndex::kNone) {
    places_.Add(hash, rows_.size());
    return rows_.emplace_back(
        Row{{strings_.Copy(group.name), strings_.Keep(group.module), group.program_id}, traits});
  }
  Traits& shared = rows_[known].traits;
  if (shared.pass != traits.pass) shared.pass = activity::Pass::kNone;
  if (shared.scope != traits.scope)
    shared.scope = WordOf(SharedScope(strings_[shared.scope], strings_[traits.scope]));
  for (const auto word :
       {&Traits::source, &Traits::shape, &Traits::operand_shapes, &Traits::label}) {
    if (shared.*word != traits.*word) shared.*word = 0;
  }
  return rows_[known];
}

std::vector<OpCollector::Traits> OpCollector::TraitsOf(const activity::Activity& activity,
                                                       std::span<const std::uint32_t> ops) {
  constexpr std::size_t kOpsInBlock = 1024;

  const auto block = [&](std::size_t i) {
    return ops.subspan(i * kOpsInBlock, std::min(kOpsInBlock, ops.size() - i * kOpsInBlock));
  };
  std::vector<Traits> traits;
  traits.reserve(ops.size());
  std::vector<std::vector<Shapes>> shapes(FoldSlots());
  ParallelFold((ops.size() + kOpsInBlock - 1) / kOpsInBlock,
               [&](std::size_t i, std::size_t slot) {
                 shapes[slot].clear();
                 for (const std::uint32_t op : block(i))
                   shapes[slot].push_back(ShapesOf(activity.ops[op]));
               },
               [&](std::size_t i, std::size_t slot) {
                 for (auto own = shapes[slot].begin(); const std::uint32_t number : block(i)) {
                   const activity::Op& op = activity.ops[number];
                   traits.push_back({WordOf(CategoryOf(op)), WordOf(op.scope), WordOf(op.source),
                                     WordOf(own->result), WordOf(own->operands), 0, op.pass,
                                     WordOf(op.hlo_category)});
                   ++own;
                 }
               });
  activity.recording->Release();
  return traits;
}

void OpCollector::Add(OpCollector host) {
  if (rows_.empty() && left_out_ps_ == 0) {
    *this = std::move(host);
    return;
  }
  std::vector<Word> words(host.strings_.size());
  for (std::size_t i = 0; i < words.size(); ++i) words[i] = WordOf(host.strings_[i]);
  for (Row& own : host.rows_) {
    for (const auto word : {&Traits::category, &Traits::scope, &Traits::source, &Traits::shape,
                            &Traits::operand_shapes, &Traits::label, &Traits::hlo_category}) {
      if (own.traits.*word != kOwnName) own.traits.*word = words[own.traits.*word];
    }
    Row& row = RowOf(own.group, own.traits);
    row.count += own.count;
    row.total_ps += own.total_ps;
    row.self_ps += own.self_ps;
  }
  left_out_ps_ += host.left_out_ps_;
}

void OpCollector::Add(const Table& ops) {
  for (std::size_t i = 0; i < ops.rows(); ++i) {
    const auto text = [&](std::string_view column) { return ops.at(i, column).text(); };
    // What overflowed there must do so here.
    const auto sum = [&](std::string_view column) {
      return ops.at(i, column).null() ? Sum{kMaxPs} + 1 : ops.at(i, column).integer();
    };
    const auto word = [&](std::string_view column) { return WordOf(text(column)); };
    Row& row = RowOf(
        {text("name"), text("module"), ParseNumber<std::uint64_t>(text("program_id"))},
        {word("category"), word("scope"), word("source"), word("shape"), word("operand_shapes"),
         text("label") == text("name") && by_ == Grouping::kOp ? kOwnName : word("label"),
         text("pass").empty()        ? activity::Pass::kNone
         : text("pass") == "forward" ? activity::Pass::kForward
                                     : activity::Pass::kBackward,
         word("hlo_category")});
    row.count += sum("count");
    row.total_ps += sum("total_ps");
    row.self_ps += sum("self_ps");
  }
}

std::vector<std::uint32_t> OpCollector::ChosenSites(const activity::Activity& activity) {
  std::vector<std::uint32_t> chosen;
  chosen.reserve(activity.sites.size());
  const bool filters = question_.module.given() || question_.scope.given();
  for (std::uint32_t i = 0; i < activity.sites.size(); ++i) {
    const activity::Site& site = activity.sites[i];
    if (site.events == 0) continue;
    const activity::Op& op = activity.ops[site.op];
    if (!filters || (question_.module.Matches(op.module) &&
                     question_.scope.Matches(GroupOf(Grouping::kScope, op, site).name))) {
      chosen.push_back(i);
    } else {
      left_out_ps_ += site.self_ps;
    }
  }
  return chosen;
}

void OpCollector::Add(const activity::Activity& activity) {
  AddSites(activity, ChosenSites(activity));
}

void OpCollector::AddHost(const Capture& capture, const activity::Activity& activity) {
  // Among several hosts, any row may come to be shown.
  if (!question_.most_rows || question_.sort != "self" || by_ == Grouping::kScope ||
      capture.PlaceOf(activity).hosts > 1)
    return Add(activity);
  const Pattern& match = capture.selection().match;
  const std::vector<std::uint32_t> sites = ChosenSites(activity);
  const Ranking ranking(activity, by_, sites);
  const auto group_of = [&](std::uint32_t place) {
    const activity::Site& site = activity.sites[ranking.groups[place].first_site];
    return GroupOf(by_, activity.ops[site.op], site);
  };
  std::vector<std::uint32_t> order;
  order.reserve(ranking.groups.size());
  for (std::uint32_t place = 0; place < ranking.groups.size(); ++place) {
    if (!match.given() || match.Matches(group_of(place).name)) order.push_back(place);
  }
  const std::size_t shown = std::min(order.size(), *question_.most_rows);
  std::ranges::partial_sort(order, order.begin() + static_cast<std::ptrdiff_t>(shown),
                            [&](std::uint32_t a, std::uint32_t b) {
                              const Sum more_ps =
                                  ranking.groups[a].self_ps - ranking.groups[b].self_ps;
                              return more_ps != 0 ? more_ps > 0 : group_of(a) < group_of(b);
                            });
  rows_left_out_ = order.size() - shown;
  std::vector<bool> is_shown(ranking.groups.size());
  for (const std::uint32_t place : std::span(order).first(shown)) is_shown[place] = true;
  std::vector<std::uint32_t> kept;
  for (std::size_t i = 0; i < sites.size(); ++i) {
    if (is_shown[ranking.of_site[i]]) kept.push_back(sites[i]);
  }
  for (std::size_t place = 0; place < is_shown.size(); ++place)
    left_out_ps_ += is_shown[place] ? 0 : ranking.groups[place].self_ps;
  AddSites(activity, kept);
}

void OpCollector::AddSites(const activity::Activity& activity,
                           std::span<const std::uint32_t> sites) {
  if (rows_.empty()) {
    ReserveLarge(rows_, std::min(activity.ops.size(), sites.size()));
    if (by_ == Grouping::kOp) places_.Reserve(rows_.capacity());
  }
  const auto [ops, places] = by_ == Grouping::kOp ? OpsOfSites(activity, sites) : DistinctOps();
  // A loop and its body can share a scope, a source line or a module, but not their time.
  const bool may_enclose = by_ != Grouping::kOp && by_ != Grouping::kKernel;
  const bool loops_stand_apart = by_ == Grouping::kCategory || by_ == Grouping::kFramework;
  const std::vector<Traits> of_op = ops.empty() ? std::vector<Traits>() : TraitsOf(activity, ops);
  for (const std::uint32_t number : sites) {
    const activity::Site& site = activity.sites[number];
    const activity::Op& op = activity.ops[site.op];
    Traits traits;
    if (by_ == Grouping::kOp) {
      const std::string_view label = GroupOf(Grouping::kScope, op, site).name;
      traits = of_op[places[site.op]];
      traits.label = label == op.name ? kOwnName : label == op.scope ? traits.scope : WordOf(label);
    } else if (by_ == Grouping::kScope && site.kind != activity::Kind::kCommunication) {
      traits.pass = op.pass;
    }
    Row& row = RowOf(GroupOf(by_, op, site), traits);
    const bool encloses = may_enclose && (op.calls_ops || (op.control_flow && !loops_stand_apart));
    row.count += by_ == Grouping::kKernel ? site.events : site.executions;
    row.total_ps += encloses ? site.self_ps : site.total_ps;
    row.self_ps += site.self_ps;
  }
}

Table OpCollector::Finish(std::string name, const Pattern& match, Findings& findings) {
  Sum all_ps = left_out_ps_;
  places_ = {};
  // With its time beside it, most comparisons need not fetch a row.
  std::vector<std::pair<double, const Row*>> order;
  for (const Row& row : rows_) {
    all_ps += row.self_ps;
    if (match.Matches(row.group.name)) order.emplace_back(static_cast<double>(row.self_ps), &row);
  }
  ParallelSort(order, [](const auto& left, const auto& right) {
    if (left.first != right.first) return left.first > right.first;
    const Row* a = left.second;
    const Row* b = right.second;
    return std::tie(b->self_ps, a->group.name, a->group.module, a->group.program_id,
                    a->traits.pass) < std::tie(a->self_ps, b->group.name, b->group.module,
                                               b->group.program_id, b->traits.pass);
  });
  std::vector<const Row*> rows;
  rows.reserve(order.size());
  for (const auto& [ps, row] : std::exchange(order, {})) rows.push_back(row);
  const auto mean_ps = [](const Row* row) {
    return row->count > 0 ? row->total_ps / row->count : 0;
  };
  const std::string& sort = question_.sort;
  if (sort == "total") std::ranges::stable_sort(rows, std::greater(), &Row::total_ps);
  if (sort == "mean") std::ranges::stable_sort(rows, std::greater(), mean_ps);
  if (sort == "count") std::ranges::stable_sort(rows, std::greater(), &Row::count);
  if (sort == "name")
    std::ranges::stable_sort(rows, {}, [](const Row* row) { return row->group.name; });
  Table table(
      std::move(name),
      {Text("name"), Text("module"), Detail(Text("program_id")), Integer("count"), Ps("total_ps"),
       Ps("self_ps"), Fraction("share"), Text("category"), Text("scope"), Text("pass"),
       Detail(Text("source")), Ps("mean_ps"), Text("shape"), Detail(Text("operand_shapes")),
       Detail(Text("label")), Detail(Text("hlo_category"))});
  const std::size_t shown = std::min(rows.size(), question_.most_rows.value_or(SIZE_MAX));
  table.LeaveOut(rows_left_out_ + rows.size() - shown);
  rows.resize(shown);
  table.Reserve(rows.size());
  const auto text = [&](Word word) { return TextOrNull(strings_[word]); };
  for (std::size_t i = 0; i < rows.size(); ++i) {
    // In this order, rows and their names lie all over the memory.
    constexpr std::size_t kAhead = 8;
    if (i + 2 * kAhead < rows.size()) {
      __builtin_prefetch(rows[i + 2 * kAhead]);
      __builtin_prefetch(&rows[i + 2 * kAhead]->self_ps);
      __builtin_prefetch(rows[i + kAhead]->group.name.data());
    }
    const Row* row = rows[i];
    const Traits& traits = row->traits;
    table.AddRow({row->group.name, TextOrNull(row->group.module), IdText(row->group.program_id),
                  CheckedSum(row->count, findings), CheckedSum(row->total_ps, findings),
                  CheckedSum(row->self_ps, findings), Ratio(row->self_ps, all_ps),
                  text(traits.category), text(traits.scope), TextOrNull(PassName(traits.pass)),
                  text(traits.source), row->count > 0 ? Narrow(mean_ps(row)) : std::nullopt,
                  text(traits.shape), text(traits.operand_shapes),
                  traits.label == kOwnName ? TextOrNull(row->group.name) : text(traits.label),
                  text(traits.hlo_category)});
  }
  *this = OpCollector(question_);
  return table;
}

void RegionCollector::Add(const activity::Activity& activity) {
  HashMap<std::tuple<std::uint32_t, std::string_view>, Totals> by_op;
  for (const activity::Device& device : activity.devices) {
    for (const activity::Region& region : device.regions) {
      if (region.site == activity::Region::kNoSite) continue;
      Totals& totals = by_op[{activity.sites[region.site].op, region.name}];
      ++totals.count;
      totals.total_ps += capture_.selection().time.Clip(region.range).duration_ps();
    }
  }
  for (const auto& [key, more] : by_op) {
    const activity::Op& op = activity.ops[std::get<0>(key)];
    Totals& totals = totals_[{std::string(op.name), std::string(op.module), op.program_id,
                              std::string(std::get<1>(key))}];
    totals.count += more.count;
    totals.total_ps += more.total_ps;
  }
}

Table RegionCollector::Finish() {
  std::vector<std::pair<decltype(totals_)::key_type, Totals>> rows(totals_.begin(), totals_.end());
  std::ranges::stable_sort(rows, std::greater(),
                           [](const auto& row) { return row.second.total_ps; });
  Table table("regions", {Text("name"), Text("op"), Text("module"), Detail(Text("program_id")),
                          Integer("count"), Ps("total_ps"), Ps("mean_ps")});
  const Pattern& match = capture_.selection().match;
  for (const auto& [key, totals] : rows) {
    const auto& [op, module, program_id, name] = key;
    if (!match.Matches(name) && !match.Matches(op) && !match.Matches(module)) continue;
    table.AddRow({name, op, TextOrNull(module), IdText(program_id), totals.count,
                  capture_.Checked(totals.total_ps), Narrow(totals.total_ps / totals.count)});
  }
  return table;
}

void KeepOpsTable(const Capture& capture, const Table& ops) {
  if (capture.remembers() && ops.rows_left_out() == 0 &&
      !capture.findings().Has(FindingCode::kOverflow))
    capture.Keep("ops", std::make_shared<const Table>(ops));
}

Report Ops(Capture& capture, const OpsQuestion& question) {
  const bool plain = question.by == Grouping::kOp && question.sort == OpsQuestion().sort &&
                     !question.scope.given() && !question.module.given();
  const std::shared_ptr<const Table> kept = plain ? capture.Recall<Table>("ops") : nullptr;
  OpCollector ops(question);
  RegionCollector regions(capture);
  capture.MapHosts(
      activity::Detail::kTotals, Clipping::kClipped,
      [&](const activity::Activity& activity, TimeRange) {
        OpCollector host(question);
        if (!kept) host.AddHost(capture, activity);
        return host;
      },
      [&](const activity::Activity& activity, OpCollector host) {
        ops.Add(std::move(host));
        regions.Add(activity);
      });
  return capture.Finish(
      kept ? Table(*kept) : ops.Finish("ops", capture.selection().match, capture.findings()),
      regions.Finish());
}

}  // namespace xplainer::analysis
