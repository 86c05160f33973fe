// Reads the metadata that PyTorch's current exporter writes. Results point into their arguments.
#pragma once

#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/string_view.h"
#include "engine/onnx/model_file.h"

namespace gradwire {

// On an initializer: kParameterKind, kBufferKind or kConstantKind.
inline constexpr const char* kKindKey = "pkg.torch.export.graph_signature.InputSpec.kind";
inline constexpr const char* kParameterKind = "PARAMETER";
inline constexpr const char* kBufferKind = "BUFFER";
inline constexpr const char* kConstantKind = "CONSTANT_TENSOR";

// By either exporter.
inline bool IsFromPyTorch(const ModelFile& file) { return file.producer == "pytorch"; }

bool HasMarks(const ModelFile& file);

// Empty if it has no mark.
absl::string_view KindOf(const Initializer& initializer);

// The names of the tensors that the exporter computed this one from, if it did.
std::vector<absl::string_view> FoldedFrom(const Initializer& initializer);
// The names of the initializers that have a parameter among those.
absl::flat_hash_set<absl::string_view> FoldedFromParameters(const ModelFile& file);

// A parameter, buffer or constant of the exported module.
struct ModuleTensor {
  absl::string_view kind;
  absl::string_view name;  // "fc.weight"
};

// All of them, merged or not, by the names that calls have for them: "p_fc_weight".
using ModuleTensors = absl::flat_hash_map<absl::string_view, ModuleTensor>;
ModuleTensors ModuleTensorsOf(const ModelFile& file);

// The call of a PyTorch operator that a node came from. One call may have become several nodes.
struct TorchCall {
  absl::string_view name;    // That of its result too. Empty if the node does not say.
  absl::string_view op;      // "linear"
  absl::string_view module;  // The path of the module that made the call: "blocks.0.fc".
  std::vector<absl::string_view> arguments;  // Those that are tensors.
};
TorchCall CallOf(const OnnxNode& node);

}  // namespace gradwire
