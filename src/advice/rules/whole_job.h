#pragma once

#include <vector>

#include "advice/advise.h"
#include "advice/rule.h"

// The rules that are about several topics at once. Each takes the place of the advice on those.
namespace xplainer::advice {

void AddWarmUpCapture(const Job& job, const JobTopics& topics, std::vector<Advice>& all);
void AddPipelineBubble(const Job& job, const JobTopics& topics, std::vector<Advice>& all);
void AddMissingKvCache(const Job& job, const JobTopics& topics, std::vector<Advice>& all);
// From the whole run, where `xplainer run` has timed it.
void AddBetweenSteps(const Job& job, std::vector<Advice>& all);

}  // namespace xplainer::advice
