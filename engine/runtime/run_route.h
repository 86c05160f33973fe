// Runs a graph, a segment at a time.
#pragma once

#include "engine/graph/route.h"
#include "engine/runtime/level.h"

namespace gradwire {

// From the values of the route's sources to those of its targets. Only a static route can be
// staged.
absl::StatusOr<Vars> RunRoute(Level& level, const Graph& graph, const Route& route,
                              VarSpan sources);

}  // namespace gradwire
