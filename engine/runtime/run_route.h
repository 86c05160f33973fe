// Runs a graph, a segment at a time.
#pragma once

#include "engine/graph/control.h"
#include "engine/graph/route.h"
#include "engine/runtime/level.h"

namespace gradwire {

// From the values of the route's sources to those of its targets.
absl::StatusOr<Vars> RunRoute(Level& level, const Graph& graph, const Route& route,
                              VarSpan sources);

// From the values of its inputs to those of its outputs.
absl::StatusOr<Vars> RunSubgraph(Level& level, const Subgraph& subgraph, VarSpan inputs);

// INVALID_ARGUMENT unless a tensor of that dtype can have a derivative.
absl::Status CheckDifferentiable(absl::string_view name, DType dtype);

// The value of a condition, which must be one bool.
absl::StatusOr<bool> ReadCondition(const Var& condition);
absl::Status CheckCondition(const TensorType& type);

}  // namespace gradwire
