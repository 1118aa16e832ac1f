#include "steps/transfers.h"

#include <algorithm>
#include <map>
#include <string>

#include "hlo/text.h"
#include "steps/sweep.h"

namespace xplainer::steps {
namespace {

using namespace activity;

class TransferFinder {
 public:
  TransferFinder(const Activity& activity, const Device& device, std::size_t most)
      : activity_(activity), has_spans_(activity.ops.size()) {
    for (std::uint32_t i = 0; i < activity.ops.size(); ++i) {
      const Op& op = activity.ops[i];
      if (op.kind != Kind::kCompute) by_name_[{op.program_id, op.name}] = i;
    }
    // A TPU states each asynchronous op's whole span.
    for (const Interval& span : device.async_spans) {
      if (activity.sites[span.site].kind == Kind::kCompute) continue;
      has_spans_[activity.sites[span.site].op] = true;
      if (transfers_.size() < most) transfers_.push_back({span.range(), span.site});
    }
    const std::size_t spans = transfers_.size();
    for (const Interval& interval : device.ops) {
      if (interval.kind() == Kind::kCompute) continue;
      if (transfers_.size() - spans >= most) break;
      Add(interval);
    }
  }

  void Add(const Interval& interval) {
    const Site& site = activity_.sites[interval.site];
    const std::uint32_t start = StartOf(site.op);
    if (has_spans_[start]) return;
    // XLA completes an op before it starts the same one again.
    const auto latest = latest_.find(start);
    const bool further_kernel = interval.begins_execution == 0 && site.kind == Kind::kCommunication;
    if (latest != latest_.end() && (start != site.op || further_kernel)) {
      transfers_[latest->second].range.Include(interval.range());
    } else if (start == site.op) {
      latest_[start] = transfers_.size();
      transfers_.push_back({interval.range(), interval.site, interval.lead_ps});
    }
  }

  std::vector<Transfer> Finish() {
    std::ranges::stable_sort(transfers_, {},
                             [](const Transfer& transfer) { return transfer.range.start_ps; });
    return std::move(transfers_);
  }

 private:
  std::uint32_t StartOf(std::uint32_t op_index) {
    const auto [entry, added] = starts_.try_emplace(op_index, op_index);
    const Op& op = activity_.ops[op_index];
    if (added && CompletesAnother(op)) {
      const auto start = by_name_.find({op.program_id, NameOfStart(op)});
      if (start != by_name_.end()) entry.value() = start->second;
    }
    return entry->second;
  }

  const Activity& activity_;
  std::map<std::pair<std::optional<std::uint64_t>, std::string_view>, std::uint32_t> by_name_;
  std::vector<bool> has_spans_;
  HashMap<std::uint32_t, std::uint32_t> starts_;
  HashMap<std::uint32_t, std::size_t> latest_;
  std::vector<Transfer> transfers_;
};

// Takes from each transfer the compute done between its two ends.
void MeasureExposure(const Device& device, std::vector<Transfer>& transfers) {
  struct Probe {
    std::int64_t at_ps;
    std::int64_t* exposed_ps;
    bool is_end;
  };
  std::vector<Probe> probes;
  probes.reserve(2 * transfers.size());
  for (Transfer& transfer : transfers) {
    probes.push_back({transfer.range.start_ps, &transfer.exposed_ps, false});
    probes.push_back({transfer.range.end_ps, &transfer.exposed_ps, true});
  }
  SortRuns(probes.data(), probes.data() + probes.size(),
           [](const Probe& a, const Probe& b) { return a.at_ps < b.at_ps; });
  auto next = probes.begin();
  std::int64_t computed_ps = 0;
  const auto compute = [&](TimeRange range) {
    for (; next != probes.end() && next->at_ps <= range.end_ps; ++next) {
      const std::int64_t so_far_ps =
          computed_ps + TimeRange{range.start_ps, next->at_ps}.duration_ps();
      *next->exposed_ps += next->is_end ? -so_far_ps : so_far_ps;
    }
    computed_ps += range.duration_ps();
  };
  KindsAtWork kinds;
  Sweep(
      {device.ops}, device.window, kinds,
      [&](TimeRange range, const Interval* alone) {
        if (kinds.Foremost(alone) == Kind::kCompute) compute(range);
      },
      [](TimeRange, const Interval*) {});
  compute({kFarthestPs, kFarthestPs});
  for (Transfer& transfer : transfers) transfer.exposed_ps += transfer.range.duration_ps();
}

}  // namespace

bool StartsAnother(const Op& op) {
  const std::string_view opcode = op.opcode.empty() ? hlo::OpcodeInName(op.name) : op.opcode;
  return opcode.ends_with("-start") || opcode == "send" || opcode == "recv";
}

bool CompletesAnother(const Op& op) {
  return (op.opcode.empty() ? hlo::OpcodeInName(op.name) : op.opcode).ends_with("-done");
}

std::string NameOfStart(const Op& done) {
  if (done.instruction != nullptr) {
    const std::vector<const hlo::Instruction*> operands = done.program->Operands(*done.instruction);
    if (!operands.empty()) return std::string(operands.front()->name);
  }
  if (const auto text = hlo::ParseInstruction(done.hlo_text)) {
    const std::string_view operand = text->rest.substr(text->rest.find('%') + 1);
    if (operand.size() < text->rest.size())
      return std::string(operand.substr(0, operand.find_first_of("),")));
  }
  std::string name(done.name);
  const std::size_t at = name.find("-done");
  if (at != std::string::npos)
    name.replace(at, 5, name.starts_with("send") || name.starts_with("recv") ? "" : "-start");
  return name;
}

std::vector<Transfer> FirstTransfersOn(const Activity& activity, const Device& device,
                                       std::size_t most) {
  return TransferFinder(activity, device, most).Finish();
}

std::vector<Transfer> TransfersOn(const Activity& activity, const Device& device) {
  std::vector<Transfer> transfers = FirstTransfersOn(activity, device, SIZE_MAX);
  if (!transfers.empty()) MeasureExposure(device, transfers);
  return transfers;
}

hlo::Collective DescribeCollective(const Op& op) {
  if (op.stated_collective != nullptr) return *op.stated_collective;
  if (op.instruction != nullptr) {
    if (const hlo::Instruction* collective = hlo::CollectiveIn(*op.program, *op.instruction)) {
      return hlo::DescribeCollective(*op.program, *collective);
    }
  }
  if (const auto text = hlo::ParseInstruction(op.hlo_text)) return hlo::DescribeCollective(*text);
  std::string_view shape_text = op.shape_text;
  const std::optional<hlo::Shape> shape = hlo::ParseShape(shape_text);
  return shape ? hlo::DescribeCollective({op.name, *shape, hlo::OpcodeInName(op.name)})
               : hlo::Collective();
}

}  // namespace xplainer::steps
