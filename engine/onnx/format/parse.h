// ONNX's two encodings. Only this folder sees protobuf.
#pragma once

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "engine/onnx/model_file.h"

namespace gradwire {

absl::StatusOr<ModelFile> ParseBinary(absl::string_view bytes);
absl::StatusOr<ModelFile> ParseText(absl::string_view text);

}  // namespace gradwire
