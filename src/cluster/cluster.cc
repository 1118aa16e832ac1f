#include "cluster/cluster.h"

#include <algorithm>
#include <array>
#include <memory>
#include <stdexcept>
#include <typeinfo>

#include "analysis/communication/collectives.h"
#include "analysis/job_steps.h"
#include "analysis/summary.h"
#include "analysis/whatif/whatif.h"
#include "cluster/packing.h"
#include "diff/questions.h"

namespace xplainer::cluster {
namespace {

using analysis::AnswerTo;
using analysis::Capture;
using analysis::HostNotes;

// A question, with all that one host's worker must know of the rest of the job.
struct Errand {
  std::size_t kind = 0;  // In kKinds.
  std::string question;
  analysis::Selection selection;
  merge::HostPlace place;
  std::optional<std::string> merged_host;
  std::optional<std::int64_t> start_ns;
};

struct Reply {
  HostNotes notes;
  std::string answer;
};

struct Kind {
  const std::type_info& type;
  std::string (*pack_question)(const std::any& question);
  Reply (*answer)(const Capture& capture, std::string question);
  std::any (*unpack_answer)(std::string answer, StringPool& texts);
};

template <class Question>
constexpr Kind kKindOf = {
    typeid(Question),
    [](const std::any& question) { return Packed(std::any_cast<const Question&>(question)); },
    [](const Capture& capture, std::string packed) {
      StringPool texts;
      Question question;
      Unpack(std::move(packed), texts, question);
      Reply reply;
      reply.notes = capture.ReadAlone(Question::kDetail, Question::kClipping,
                                      [&](const activity::Activity& activity, TimeRange time) {
                                        reply.answer = Packed(question(capture, activity, time));
                                      });
      return reply;
    },
    [](std::string packed, StringPool& texts) {
      const auto answer = std::make_shared<AnswerTo<Question>>();
      Unpack(std::move(packed), texts, *answer);
      return std::any(answer);
    }};

constexpr std::array kKinds = {
    kKindOf<analysis::SummaryQuestion>,
    kKindOf<analysis::OpTotalsQuestion>,
    kKindOf<analysis::GraphQuestion<analysis::AdviceQuestion>>,
    kKindOf<analysis::StepsQuestion>,
    kKindOf<analysis::TransfersQuestion>,
    kKindOf<analysis::LeversQuestion>,
    kKindOf<analysis::GraphQuestion<analysis::LeversQuestion>>,
    kKindOf<diff::StepWorkQuestion>,
    kKindOf<diff::CallsQuestion>,
    kKindOf<diff::OpTimesQuestion>,
};

std::size_t KindOf(const std::any& question) {
  const auto* kind =
      std::ranges::find_if(kKinds, [&](const Kind& each) { return each.type == question.type(); });
  if (kind == kKinds.end()) throw std::logic_error("a question is not in the cluster's list");
  return static_cast<std::size_t>(kind - kKinds.begin());
}

}  // namespace

std::string Fulfil(const profile::Job& file, std::string question, const LocalCopies& names) {
  if (question.empty()) {
    std::vector<profile::RemoteHost> hosts;
    for (const profile::Job::Host& host : file.hosts())
      hosts.push_back({host.own_name, host.merged_host, host.capture_start_ns});
    return Packed(hosts);
  }
  StringPool texts;
  Errand errand;
  Unpack(std::move(question), texts, errand);
  const Capture capture(file.Alone(errand.merged_host, errand.place.name, errand.start_ns),
                        std::move(errand.selection), errand.place);
  Reply reply;
  reply.notes.findings =
      names
          .Named([&] {
            reply = kKinds.at(errand.kind).answer(capture, std::move(errand.question));
            return Report{.findings = reply.notes.findings};
          })
          .findings;
  return Packed(reply);
}

std::vector<std::vector<profile::RemoteHost>> Workers::Open(const std::vector<Input>& files) {
  std::vector<Order> orders;
  orders.reserve(files.size());
  for (const Input& file : files) orders.push_back({file.path});
  std::vector<std::vector<profile::RemoteHost>> hosts;
  carry_(orders,
         [&](std::string packed) { Unpack(std::move(packed), texts_, hosts.emplace_back()); });
  return hosts;
}

void Workers::Ask(const Capture& capture, const std::function<std::any(std::size_t)>& question_for,
                  const std::function<void(const HostNotes&, const std::any&)>& take) {
  Errand errand{.selection = capture.selection(), .start_ns = capture.job().start_ns()};
  // Each host is sent only its own steps' time.
  const auto step_times = std::exchange(errand.selection.step_times, {});
  std::vector<Order> orders;
  for (const profile::Job::Host& host : capture.job().hosts()) {
    const std::any question = question_for(orders.size());
    errand.kind = KindOf(question);
    errand.question = kKinds.at(errand.kind).pack_question(question);
    errand.place = capture.PlaceOf(host);
    errand.merged_host = host.merged_host;
    if (!step_times.empty())
      errand.selection.step_times = {{host.name, capture.selection().TimeOn(host.name)}};
    orders.push_back({host.file.path, Packed(errand)});
  }
  carry_(orders, [&](std::string packed) {
    Reply reply;
    Unpack(std::move(packed), texts_, reply);
    take(reply.notes, kKinds.at(errand.kind).unpack_answer(std::move(reply.answer), texts_));
  });
}

}  // namespace xplainer::cluster
