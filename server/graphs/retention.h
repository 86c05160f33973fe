// Which versions make way for new ones.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/types/span.h"

namespace gradwire::server {

struct AgedVersion {
  int64_t number;
  double seconds;  // Its age.
  bool is_kept;    // Whatever its age. It does not count against the limit.
};

// The numbers to drop, so that at most `limit` others remain with one more that is about to come.
// `versions` go from oldest to newest.
//
// The newest half stay. Of the rest, the one goes whose neighbours are closest in age by ratio, so
// that ages spread out geometrically, and a burst of updates competes only with itself.
std::vector<int64_t> VersionsToDrop(std::vector<AgedVersion> versions, int64_t limit);

}  // namespace gradwire::server
