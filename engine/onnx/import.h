// Reads ONNX models.
#pragma once

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "engine/graph/graph.h"

namespace gradwire {

// Both fail with INVALID_ARGUMENT for a malformed model, with UNIMPLEMENTED for one that needs what
// the engine lacks, and with RESOURCE_EXHAUSTED for one past a limit in docs/models.md. Neither
// keeps a reference to its argument.

// From a serialised ModelProto.
absl::StatusOr<Model> ImportOnnx(absl::string_view bytes);
// From ONNX's text syntax.
absl::StatusOr<Model> ImportOnnxText(absl::string_view text);

}  // namespace gradwire
