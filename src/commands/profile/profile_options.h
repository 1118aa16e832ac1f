#pragma once

#include <string>
#include <vector>

#include "analysis/capture.h"
#include "analysis/grouping.h"
#include "commands/command.h"

// What all commands on profiles share.
namespace xplainer {

Arguments ProfileArguments();

// `own`, followed by the options that choose a run and filter it.
std::vector<Option> WithProfileOptions(std::vector<Option> own = {});

Option GroupingOption(std::string fallback);
// Adds --scheduler to a command that only uses Capture::Ask.
void OfferCluster(Command& command);
analysis::Grouping GroupingOf(const Request& request);

// The request's inputs, or others, under the request's filters.
analysis::Capture OpenCapture(const Request& request);
analysis::Capture OpenCapture(const Request& request, const std::vector<Input>& inputs);
// With `hosts` in place of --host.
analysis::Capture OpenCapture(const Request& request, const std::vector<Input>& inputs,
                              const std::vector<std::string>& hosts);

}  // namespace xplainer
