#include "bench/waiting_entries.h"

namespace xplainer::bench {
namespace {

template <class Number>
void AppendBits(std::string& key, Number number) {
  key.append(reinterpret_cast<const char*>(&number), sizeof number);
}

void AppendSized(std::string& key, std::string_view text) {
  AppendBits(key, static_cast<std::uint32_t>(text.size()));
  key.append(text);
}

// All of an entry but its figures, of which it says only which are there.
void AppendShape(std::string& key, const pb::BenchmarkEntry& entry) {
  AppendSized(key, entry.name());
  for (const bool has :
       {entry.iters() > 0, entry.wall_time() != 0, entry.cpu_time() > 0, entry.throughput() != 0}) {
    AppendBits(key, has);
  }
  AppendBits(key, entry.metrics_size());
  for (const pb::MetricEntry& metric : entry.metrics()) {
    AppendSized(key, metric.name());
    AppendBits(key, metric.has_min_value());
    if (metric.has_min_value()) AppendBits(key, metric.min_value().value());
    AppendBits(key, metric.has_max_value());
    if (metric.has_max_value()) AppendBits(key, metric.max_value().value());
  }
  for (const auto& [name, extra] : entry.extras()) {
    AppendSized(key, name);
    AppendBits(key, extra.has_double_value());
    extra.has_double_value() ? AppendBits(key, extra.double_value())
                             : AppendSized(key, extra.string_value());
  }
}

}  // namespace

std::size_t WaitingEntries::Add(const pb::BenchmarkEntry& entry, std::string_view mark) {
  key_.clear();
  AppendSized(key_, mark);
  AppendShape(key_, entry);
  const auto [place, is_new] = places_.try_emplace(key_, groups_.size());
  if (is_new) {
    pb::BenchmarkEntry& shared = groups_.emplace_back().entry = entry;
    // Each metric holds its place among a row's, which outlasts the removal of others.
    for (int i = 0; i < shared.metrics_size(); ++i) shared.mutable_metrics(i)->set_value(i);
  }
  ++groups_[place->second].count;
  rows_.push_back({place->second, metrics_.size(), entry.iters(), entry.wall_time(),
                   entry.cpu_time(), entry.throughput()});
  for (const pb::MetricEntry& metric : entry.metrics()) metrics_.push_back(metric.value());
  return place->second;
}

void WaitingEntries::ForEach(const Visitor& visit) {
  std::vector<double> places;
  for (const Row& row : rows_) {
    pb::BenchmarkEntry& entry = groups_[row.group].entry;
    entry.set_iters(row.iterations);
    entry.set_wall_time(row.wall_time_s);
    entry.set_cpu_time(row.cpu_time_s);
    entry.set_throughput(row.throughput);
    places.clear();
    for (pb::MetricEntry& metric : *entry.mutable_metrics()) {
      places.push_back(metric.value());
      metric.set_value(metrics_[row.first_metric + static_cast<std::size_t>(metric.value())]);
    }
    visit(row.group, entry);
    for (int i = 0; i < entry.metrics_size(); ++i)
      entry.mutable_metrics(i)->set_value(places[static_cast<std::size_t>(i)]);
  }
}

}  // namespace xplainer::bench
