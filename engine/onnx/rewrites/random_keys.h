// Gives each operator that draws random numbers its key.
#pragma once

#include "absl/status/status.h"
#include "engine/onnx/expansion.h"
#include "engine/onnx/model_file.h"

namespace gradwire {

// The key is a hash of the graph's (see engine/graph/random_key.h), the trip of each loop around
// the node, and the node's own number. Every Scan must be a Loop by now.
absl::Status AddRandomKeys(OnnxGraph& graph, UniqueNames& names);

}  // namespace gradwire
