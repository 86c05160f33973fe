#include "engine/runtime/feed.h"

#include "absl/container/flat_hash_set.h"

namespace gradwire {

absl::StatusOr<Model> WithFedTensors(const Model& model, absl::Span<const NamedTensor> inputs,
                                     PlanCache& cache) {
  const Graph& graph = *model.graph;
  CacheKey key("fed", graph.id());
  std::vector<TensorSpec> fed;
  absl::flat_hash_set<absl::string_view> names;
  for (const auto& [name, tensor] : inputs) {
    const TensorId id = graph.Find(name);
    if (id == kNoTensor || graph.tensor(id).kind != Graph::TensorInfo::Kind::kComputed ||
        IsConstant(graph, id) || !names.insert(name).second) {
      continue;
    }
    fed.push_back({name, tensor.dtype()});
    key.Add(id);
    key.Add(static_cast<int>(tensor.dtype()));
  }
  if (fed.empty()) return model;
  std::shared_ptr<const Graph> cut = cache.Find<Graph>(key);
  if (cut == nullptr) {
    GraphDefinition definition{graph.inputs(), graph.outputs(), graph.weights(), graph.constants(),
                               graph.nodes()};
    definition.inputs.insert(definition.inputs.end(), fed.begin(), fed.end());
    for (Node& node : definition.nodes) {
      std::ranges::replace_if(
          node.outputs, [&](const std::string& name) { return names.contains(name); }, "");
    }
    GW_ASSIGN_OR_RETURN(cut, Graph::CreateUntried(std::move(definition)));
    cache.Insert(key, graph.id(), cut, int64_t{sizeof(Node)} * graph.tensor_count());
  }
  return Model{std::move(cut), model.weights};
}

}  // namespace gradwire
