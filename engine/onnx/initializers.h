// Decides which initializers are constants, which are weights, and which of those train.
#pragma once

#include "engine/graph/graph.h"
#include "engine/onnx/model_file.h"

namespace gradwire {

// Adds each initializer to the graph's constants or weights, and returns the weights' values.
std::vector<Tensor> AddInitializers(const ModelFile& file, GraphDefinition& graph);

}  // namespace gradwire
