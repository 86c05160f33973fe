// Makes an exported model compute what Evaluate does. See rewrites/modes.h.
#pragma once

#include "onnx/onnx_pb.h"

namespace gradwire {

// Takes each BatchNormalization out of training mode, and each Dropout whose mode is a constant.
void SetInferenceMode(onnx::ModelProto& model);

}  // namespace gradwire
