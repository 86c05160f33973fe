#include "server/graphs/retention.h"

#include <algorithm>
#include <limits>

namespace gradwire::server {

std::vector<int64_t> VersionsToDrop(std::vector<AgedVersion> versions, int64_t limit) {
  // Ages within a second count as alike. The coming version has none.
  const auto age = [&](size_t i) {
    return 1 + (i < versions.size() ? std::max(versions[i].seconds, 0.0) : 0);
  };
  const auto gap_without = [&](size_t i) {
    return i == 0 ? std::numeric_limits<double>::infinity() : age(i - 1) / age(i + 1);
  };
  std::vector<int64_t> dropped;
  while (true) {
    std::vector<size_t> candidates;
    for (size_t i = 0; i < versions.size(); ++i) {
      if (!versions[i].is_kept) candidates.push_back(i);
    }
    if (std::ssize(candidates) < limit) return dropped;
    candidates.resize(candidates.size() - (limit - 1) / 2);
    const size_t least_missed = *std::ranges::min_element(candidates, {}, gap_without);
    dropped.push_back(versions[least_missed].number);
    versions.erase(versions.begin() + static_cast<ptrdiff_t>(least_missed));
  }
}

}  // namespace gradwire::server
