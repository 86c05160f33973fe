// Does away with functions and with scopes of names.
#pragma once

#include "absl/status/statusor.h"
#include "engine/onnx/expansion.h"
#include "engine/onnx/model_file.h"

namespace gradwire {

// The model's graph, with calls inlined and all initializers in the outermost graph. Every name
// that it reads is defined, and means one tensor at every depth. The outermost names do not change.
//
// A call of a function with a custom rule ends in a node of Structure::kCustomRule.
absl::StatusOr<OnnxGraph> Flatten(const ModelFile& file, UniqueNames& names,
                                  ExpansionBudget& budget);

}  // namespace gradwire
