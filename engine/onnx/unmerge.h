// Undoes what the optimiser of PyTorch's current exporter does to equal parameters.
#pragma once

#include "absl/status/status.h"
#include "engine/onnx/model_file.h"

namespace gradwire {

// That optimiser keeps one of several small initializers that are equal, and drops a Gemm's bias of
// zeros. Each node still records the PyTorch call that it came from, with the parameters that the
// call took. This gives every such parameter an initializer again, and changes no output's value.
//
// Tied parameters have one name in all their calls, so they stay one. An input whose call cannot be
// matched with the node is left as it is.
absl::Status UnmergeByCalls(ModelFile& file);

}  // namespace gradwire
