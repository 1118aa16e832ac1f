#include "analysis/events/executions.h"

#include <algorithm>
#include <memory>

#include "analysis/grouping.h"
#include "profile/nesting.h"
#include "steps/host_steps.h"
#include "table/columns.h"

namespace xplainer::analysis {
namespace {

using namespace column;

struct Execution {
  TimeRange range;
  std::int64_t busy_ps;
  std::int64_t self_ps;
  std::uint32_t site;
  std::uint32_t events;
};

std::vector<Execution> ExecutionsOn(const activity::Activity& activity,
                                    const activity::Device& device) {
  std::vector<Execution> executions;
  std::vector<std::size_t> latest(activity.ops.size(), SIZE_MAX);
  profile::Nesting parents;
  const auto cover = [&](std::uint64_t parent, TimeRange covered) {
    executions[parent].self_ps -= covered.duration_ps();
  };
  std::vector<std::int64_t> streams_end_ps;
  for (const activity::Interval& each : device.ops) {
    const activity::Site& site = activity.sites[each.site];
    std::size_t& place = latest[site.op];
    if (each.begins_execution != 0 || place == SIZE_MAX) {
      place = executions.size();
      executions.push_back({each.range(), 0, 0, each.site, 0});
    }
    executions[place].range.Include(each.range());
    executions[place].busy_ps += each.range().duration_ps();
    ++executions[place].events;
    TimeRange own = each.range();
    if (site.is_kernel) {
      // One that starts early only waits for the one before it.
      if (site.stream >= streams_end_ps.size())
        streams_end_ps.resize(site.stream + 1, -kFarthestPs);
      own.start_ps = std::max(own.start_ps, streams_end_ps[site.stream]);
      streams_end_ps[site.stream] = std::max(streams_end_ps[site.stream], own.end_ps);
    }
    executions[place].self_ps += own.duration_ps();
    if (each.parent != 0) {
      parents.Add(each.range(), place, cover);
    } else {
      parents.Pass(each.range(), cover);
    }
  }
  return executions;
}

class ExecutionReader {
 public:
  ExecutionReader(Capture capture, Table empty)
      : capture_(std::move(capture)), empty_(std::move(empty)) {}

  std::optional<Table> Next() {
    constexpr std::size_t kBatchRows = 1 << 16;
    while (next_ == executions_.size()) {
      if (!NextDevice()) return std::nullopt;
    }
    Table table = empty_;
    for (; next_ < executions_.size() && table.rows() < kBatchRows; ++next_)
      AddRow(executions_[next_], table);
    return table;
  }

 private:
  bool NextDevice() {
    while (!activity_ || next_device_ == activity_->devices.size()) {
      if (next_host_ == capture_.job().hosts().size()) return false;
      activity_.reset();
      activity_ =
          capture_.ActivityOf(capture_.job().hosts()[next_host_++], activity::Detail::kTimeline);
      steps_ = steps::FindSteps(*activity_);
      next_device_ = 0;
    }
    executions_ = ExecutionsOn(*activity_, activity_->devices[next_device_++]);
    next_ = 0;
    return true;
  }

  void AddRow(const Execution& each, Table& table) const {
    const activity::Site& site = activity_->sites[each.site];
    const activity::Op& op = activity_->ops[site.op];
    const activity::Device& device = activity_->devices[site.device];
    // Times are as they were recorded, so that they are those of `events`.
    const TimeRange range = Shifted(each.range, device.on_host ? 0 : -activity_->device_shift_ps);
    if (!capture_.selection().TimeOn(activity_->host_name).Overlaps(range) ||
        !capture_.selection().match.Matches(op.name))
      return;
    const auto step =
        static_cast<std::size_t>(std::ranges::upper_bound(steps_.bounds_ps, each.range.start_ps) -
                                 steps_.bounds_ps.begin() - 1);
    table.AddRow({activity_->host_name, device.name, op.name, TextOrNull(op.module),
                  IdText(op.program_id), KindName(site.kind), TextOrNull(op.scope),
                  TextOrNull(PassName(op.pass)),
                  step < steps_.steps.size() ? Cell(steps_.steps[step].number) : Cell(),
                  range.start_ps, range.duration_ps(), each.busy_ps, each.self_ps,
                  site.is_kernel ? Cell(std::int64_t{each.events}) : Cell()});
  }

  Capture capture_;
  Table empty_;
  std::shared_ptr<activity::Activity> activity_;
  steps::HostSteps steps_;
  std::vector<Execution> executions_;
  std::size_t next_host_ = 0;
  std::size_t next_device_ = 0;
  std::size_t next_ = 0;
};

}  // namespace

Table Executions(const Capture& capture) {
  const Table empty("executions",
                    {Text("host"), Text("device"), Text("name"), Text("module"), Text("program_id"),
                     Text("kind"), Text("scope"), Text("pass"), Integer("step"), Ps("start_ps"),
                     Ps("duration_ps"), Ps("busy_ps"), Ps("self_ps"), Integer("kernels")});
  const auto open = [capture, empty]() -> Table::BatchReader {
    return [reader = std::make_shared<ExecutionReader>(capture, empty)] { return reader->Next(); };
  };
  return {empty.name(), empty.columns(), open};
}

}  // namespace xplainer::analysis
