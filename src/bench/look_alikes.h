#pragma once

#include <string>
#include <string_view>

// What the files in a folder of results are, if no reader knows them.
namespace xplainer::bench {

// Whether it holds no results even if a reader would find some, as a README with an example does.
bool NeverHoldsResults(const std::string& file, std::string_view bytes);

// Whether it is a log, a page or a configuration, in which a line may pass for a table's header.
bool IsFreeText(const std::string& file, std::string_view bytes);

// Whether a file that no reader knows seems to hold results all the same. A log, a plot, a script
// or a configuration does not.
bool LooksLikeResults(const std::string& file, std::string_view bytes);

// Whether its name says that it lists what went wrong, so that having no rows is no loss.
bool MayWellBeEmpty(const std::string& file);

// Its path without the digits of its name, which the files of repeated runs share.
std::string RunPattern(const std::string& file);

}  // namespace xplainer::bench
