// From a flattened graph to the engine's nodes, with subgraphs that name all that they read.
#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "engine/graph/graph.h"
#include "engine/onnx/expansion.h"
#include "engine/onnx/model_file.h"

namespace gradwire {

// `constants` are those of the graph's initializers that are not weights. A subgraph gets a copy of
// these and of Constant nodes, so that they fold there, and takes other outer values as inputs.
absl::StatusOr<std::vector<Node>> AssembleNodes(const OnnxGraph& graph,
                                                absl::Span<const NamedTensor> constants,
                                                ExpansionBudget& budget);

}  // namespace gradwire
