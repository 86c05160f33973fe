// Where a graph's random draws come from.
#pragma once

#include "absl/strings/string_view.h"

namespace gradwire {

// A uint64 scalar that a graph has if it draws. A node computes it as 0, so it is neither an input
// nor a weight, and calls repeat. A caller that wants other draws gives it an offset (see route.h).
inline constexpr absl::string_view kRandomKey = "gradwire:random_key";

}  // namespace gradwire
