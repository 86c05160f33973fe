// Finds faults in a graph before any call does.
#pragma once

#include "absl/status/status.h"
#include "engine/graph/graph.h"

namespace gradwire {

// Specialises the graph, as far as its declared shapes allow, with several sizes for its open axes.
// A fault is only reported if it reads the same at every size, and so does not depend on them.
absl::Status TrySpecializing(const Graph& graph);

}  // namespace gradwire
