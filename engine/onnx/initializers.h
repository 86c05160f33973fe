// Decides which initializers are constants, which are weights, and which of those train.
#pragma once

#include "engine/graph/graph.h"
#include "engine/onnx/model_file.h"

namespace gradwire {

// PyTorch's older exporter keeps one of several equal parameters, and makes each of the others an
// Identity of it. This turns those nodes back into initializers, so that they train apart.
void RestoreMergedInitializers(ModelFile& file);

// Adds each initializer to the graph's constants or weights, and returns the weights' values.
std::vector<Tensor> AddInitializers(const ModelFile& file, GraphDefinition& graph);

}  // namespace gradwire
