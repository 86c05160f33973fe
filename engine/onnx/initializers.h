// Decides which initializers are constants, which are weights, and which of those train.
#pragma once

#include "absl/status/status.h"
#include "engine/graph/graph.h"
#include "engine/onnx/model_file.h"

namespace gradwire {

// Both of PyTorch's exporters merge parameters that are equal. This gives each an initializer of
// its own again, so that they train apart.
absl::Status RestoreMergedInitializers(ModelFile& file);

// Adds each initializer to the graph's constants or weights, and returns the weights' values.
std::vector<Tensor> AddInitializers(const ModelFile& file, GraphDefinition& graph);

}  // namespace gradwire
