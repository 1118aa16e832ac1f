#pragma once

#include <vector>

#include "job/profile_file.h"

// Files that were made of others, and would count the same events again.
namespace xplainer::profile {

struct Sifted {
  std::vector<const ProfileFile*> kept;
  // Merges, trims, exports and copies.
  std::vector<const ProfileFile*> passed_over;
};

// For the files that were found in a folder. A converted file takes the place of its own source,
// and what that says of its job.
Sifted SiftFound(std::vector<ProfileFile>& files);

// For files that were named, as by RUN/*. Only those are passed over whose events are in another.
Sifted SiftNamed(std::vector<ProfileFile>& files);

}  // namespace xplainer::profile
