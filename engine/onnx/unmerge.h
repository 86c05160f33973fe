// Undoes what PyTorch's exporters do to equal parameters.
#pragma once

#include "absl/status/status.h"
#include "engine/onnx/model_file.h"

namespace gradwire {

// Gives each parameter that was merged with another, or dropped, an initializer of its own again,
// so that they train apart. It changes no output's value.
absl::Status RestoreMergedInitializers(ModelFile& file);

}  // namespace gradwire
