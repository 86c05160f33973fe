// Reads ONNX models.
#pragma once

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "engine/graph/graph.h"

namespace gradwire {

// Both fail with INVALID_ARGUMENT for a malformed model, and with UNIMPLEMENTED for one that needs
// what the engine lacks. Neither keeps a reference to its argument.

// From a serialised ModelProto.
absl::StatusOr<Model> ImportOnnx(absl::string_view bytes);
// From ONNX's text syntax.
absl::StatusOr<Model> ImportOnnxText(absl::string_view text);

}  // namespace gradwire
