#include "engine/onnx/import.h"

#include <new>
#include <utility>

#include "engine/onnx/format/parse.h"
#include "engine/onnx/initializers.h"
#include "engine/onnx/operator.h"

namespace gradwire {
namespace {

absl::StatusOr<Model> MakeModel(ModelFile file) {
  RestoreMergedInitializers(file);
  GraphDefinition graph{.inputs = file.inputs, .outputs = file.outputs};
  for (const OnnxNode& source : file.nodes) {
    absl::StatusOr<Node> node = MakeNode(source);
    GW_RETURN_IF_ERROR(Within(node.status(), source.label));
    graph.nodes.push_back(*std::move(node));
  }
  Model model{.weights = AddInitializers(file, graph)};
  GW_ASSIGN_OR_RETURN(model.graph, Graph::Create(std::move(graph)));
  return model;
}

absl::StatusOr<Model> Import(absl::StatusOr<ModelFile> (*parse)(absl::string_view),
                             absl::string_view source) try {
  GW_ASSIGN_OR_RETURN(ModelFile file, parse(source));
  return MakeModel(std::move(file));
} catch (const std::bad_alloc&) {
  return absl::ResourceExhaustedError("there is not enough memory to read the model");
}

}  // namespace

absl::StatusOr<Model> ImportOnnx(absl::string_view bytes) { return Import(ParseBinary, bytes); }
absl::StatusOr<Model> ImportOnnxText(absl::string_view text) { return Import(ParseText, text); }

}  // namespace gradwire
