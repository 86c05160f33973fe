// Reads ONNX models.
#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "engine/graph/graph.h"
#include "engine/onnx/upload.h"

namespace gradwire {

struct ModelSource;

struct ImportedModel {
  Model model;
  std::shared_ptr<const ModelSource> source;  // For ExportModel. It shares the model's tensors.
};

// Fails with INVALID_ARGUMENT for a malformed model, with UNIMPLEMENTED for one that needs what the
// engine lacks, and with RESOURCE_EXHAUSTED for one past a limit in docs/models.md. It keeps no
// reference to its argument.
absl::StatusOr<ImportedModel> Import(const Upload& upload);

// Whether two imports were of the same model, with the same tensors.
bool IsSameFile(const ModelSource& a, const ModelSource& b);

// Import, for a serialised ModelProto without external data, and for ONNX's text syntax.
absl::StatusOr<Model> ImportOnnx(absl::string_view bytes);
absl::StatusOr<Model> ImportOnnxText(absl::string_view text);

}  // namespace gradwire
