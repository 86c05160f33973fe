#include "engine/onnx/import.h"

#include <algorithm>
#include <new>
#include <utility>

#include "engine/onnx/assemble.h"
#include "engine/onnx/flatten.h"
#include "engine/onnx/format/parse.h"
#include "engine/onnx/initializers.h"
#include "engine/onnx/operators/classical.h"
#include "engine/onnx/rewrites/modes.h"
#include "engine/onnx/rewrites/random_keys.h"
#include "engine/onnx/rewrites/rewrites.h"
#include "engine/onnx/unmerge.h"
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

absl::Status RestoreAndRecord(ModelFile& file, ModelSource& source) {
  const size_t initializers = file.initializers.size();
  absl::flat_hash_map<std::string, Strings> inputs;
  for (const OnnxNode& node : file.nodes) {
    if (!node.outputs.empty()) inputs[node.outputs[0]] = node.inputs;
  }
  GW_RETURN_IF_ERROR(RestoreMergedInitializers(file));
  source.restored.assign(file.initializers.begin() + static_cast<ptrdiff_t>(initializers),
                         file.initializers.end());
  for (const OnnxNode& node : file.nodes) {
    if (node.outputs.empty() || node.outputs[0].empty()) continue;
    if (inputs[node.outputs[0]] == node.inputs) continue;
    source.rewired[node.outputs[0]] = node.inputs;
  }
  return absl::OkStatus();
}

// If the graph has a training mode, this makes that, and takes `flat` out of it.
absl::Status SplitOffTrainingMode(OnnxGraph& flat, GraphDefinition& graph, UniqueNames& names,
                                  ExpansionBudget budget) {
  TrainingMode mode = FindTrainingMode(flat);
  if (mode.batch_normalizations == 0 && mode.dropouts == 0) return absl::OkStatus();
  const std::vector<RunningStatistic> statistics = AddStatistics(flat, graph.weights, names);
  for (const RunningStatistic& statistic : statistics)
    graph.weights[statistic.weight].trainable = false;
  GraphDefinition training = graph;
  training.statistics = statistics;
  GW_ASSIGN_OR_RETURN(training.nodes, AssembleNodes(flat, graph.constants, budget));
  GW_ASSIGN_OR_RETURN(mode.graph, Graph::Create(std::move(training)));
  graph.training = std::move(mode);
  return LeaveTrainingMode(flat);
}

absl::StatusOr<Model> MakeModel(ModelFile file, ModelSource& source, const std::stop_token& stop) {
  GW_RETURN_IF_ERROR(RestoreAndRecord(file, source));
  source.lifted = LiftCoefficients(file);
  UniqueNames names;
  ExpansionBudget budget;
  GW_ASSIGN_OR_RETURN(OnnxGraph flat, Flatten(file, names, budget));
  GW_RETURN_IF_ERROR(CheckNotStopped(stop));
  GW_RETURN_IF_ERROR(RewriteSequences(flat, names, budget));
  GW_RETURN_IF_ERROR(ExpandOperators(flat, names, budget));
  GW_RETURN_IF_ERROR(RewriteScans(flat, names, budget));
  GW_RETURN_IF_ERROR(AddRandomKeys(flat, names));
  GW_RETURN_IF_ERROR(RewriteSparseTensors(flat, names));
  GW_RETURN_IF_ERROR(RewriteRunTimeSlices(flat, names));
  GW_RETURN_IF_ERROR(CheckNotStopped(stop));
  GraphDefinition graph{.inputs = flat.inputs, .outputs = flat.outputs};
  source.weights = AddInitializers(WithAllNodes(std::move(file), flat), graph);
  GW_RETURN_IF_ERROR(SplitOffTrainingMode(flat, graph, names, budget));
  GW_ASSIGN_OR_RETURN(graph.nodes, AssembleNodes(flat, graph.constants, budget));
  GW_RETURN_IF_ERROR(CheckNotStopped(stop));
  Model model{.weights = source.weights};
  GW_ASSIGN_OR_RETURN(model.graph, Graph::Create(std::move(graph)));
  return model;
}

absl::StatusOr<Model> ModelOf(const Upload& upload) {
  GW_ASSIGN_OR_RETURN(ImportedModel imported, Import(upload));
  return std::move(imported.model);
}

}  // namespace

absl::StatusOr<ImportedModel> Import(const Upload& upload) try {
  const auto source = std::make_shared<ModelSource>();
  GW_ASSIGN_OR_RETURN(ModelFile file, (upload.is_text ? ParseText : ParseBinary)(upload, *source));
  GW_ASSIGN_OR_RETURN(Model model, MakeModel(std::move(file), *source, upload.stop));
  return ImportedModel{std::move(model), source};
} catch (const std::bad_alloc&) {
  return absl::ResourceExhaustedError("there is not enough memory to read the model");
}

bool IsSameFile(const ModelSource& a, const ModelSource& b) {
  return a.outline == b.outline &&
         std::ranges::equal(a.tensors, b.tensors, {}, &Tensor::bytes, &Tensor::bytes);
}

absl::StatusOr<Model> ImportOnnx(absl::string_view bytes) { return ModelOf({.content = bytes}); }

absl::StatusOr<Model> ImportOnnxText(absl::string_view text) {
  return ModelOf({.content = text, .is_text = true});
}

}  // namespace gradwire
