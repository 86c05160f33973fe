#include "engine/onnx/import.h"

#include <new>
#include <utility>

#include "engine/onnx/assemble.h"
#include "engine/onnx/flatten.h"
#include "engine/onnx/format/parse.h"
#include "engine/onnx/initializers.h"
#include "engine/onnx/rewrites/rewrites.h"
#include "engine/onnx/walk.h"

namespace gradwire {
namespace {

// For classifying initializers, to which a use at any depth is evidence.
ModelFile WithAllNodes(ModelFile file, const OnnxGraph& graph) {
  file.initializers = graph.initializers;
  file.nodes.clear();
  ForEachNode(graph, [&](const OnnxNode& node) { file.nodes.push_back(node); });
  return file;
}

absl::StatusOr<Model> MakeModel(ModelFile file) {
  GW_RETURN_IF_ERROR(RestoreMergedInitializers(file));
  UniqueNames names;
  ExpansionBudget budget;
  GW_ASSIGN_OR_RETURN(OnnxGraph flat, Flatten(file, names, budget));
  GW_RETURN_IF_ERROR(ExpandOperators(flat, names, budget));
  GW_RETURN_IF_ERROR(RewriteScans(flat, names, budget));
  GW_RETURN_IF_ERROR(RewriteSparseTensors(flat, names));
  GW_RETURN_IF_ERROR(RewriteRunTimeSlices(flat, names));
  GraphDefinition graph{.inputs = flat.inputs, .outputs = flat.outputs};
  Model model{.weights = AddInitializers(WithAllNodes(std::move(file), flat), graph)};
  GW_ASSIGN_OR_RETURN(graph.nodes, AssembleNodes(flat, graph.constants, budget));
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
