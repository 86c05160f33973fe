// What the importer needs of the operators of classical machine learning, ai.onnx.ml.
#pragma once

#include <vector>

#include "engine/onnx/model_file.h"
#include "engine/onnx/source.h"

namespace gradwire {

// These operators keep their coefficients in attributes. For each node of `graph` itself, this
// makes them initializers named "<first output>.<attribute>", so that they can be read and trained.
// A classifier also gets the output "<first output>.logits": its scores before any transform.
std::vector<LiftedAttribute> LiftCoefficients(OnnxGraph& graph);

}  // namespace gradwire
