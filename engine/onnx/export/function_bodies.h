// Gradwire's own operators, in terms of ONNX's.
#pragma once

#include "absl/status/status.h"
#include "onnx/onnx_pb.h"

namespace gradwire {

// Defines a function for each one that the model uses, and for Swish in an opset that lacks it.
absl::Status AddFunctionBodies(onnx::ModelProto& model);

}  // namespace gradwire
