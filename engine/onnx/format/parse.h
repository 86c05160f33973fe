// ONNX's two encodings. Only this folder and export/ see protobuf.
#pragma once

#include "absl/status/statusor.h"
#include "engine/onnx/model_file.h"
#include "engine/onnx/source.h"
#include "engine/onnx/upload.h"

namespace gradwire {

// Both set the outline and the tensors of `source`.
absl::StatusOr<ModelFile> ParseBinary(const Upload& upload, ModelSource& source);
absl::StatusOr<ModelFile> ParseText(const Upload& upload, ModelSource& source);

}  // namespace gradwire
