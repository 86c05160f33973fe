#include "engine/graph/graph.h"

#include <functional>
#include <queue>

#include "engine/graph/trial.h"

namespace gradwire {

using Kind = Graph::TensorInfo::Kind;

Graph::Graph(GraphDefinition definition) : id_(NewUniqueId()), definition_(std::move(definition)) {}

absl::StatusOr<std::shared_ptr<const Graph>> Graph::Create(GraphDefinition definition) {
  GW_ASSIGN_OR_RETURN(std::shared_ptr<const Graph> graph, CreateUntried(std::move(definition)));
  GW_RETURN_IF_ERROR(TrySpecializing(*graph));
  return graph;
}

absl::StatusOr<std::shared_ptr<const Graph>> Graph::CreateUntried(GraphDefinition definition) {
  std::shared_ptr<Graph> graph(new Graph(std::move(definition)));
  for (const NamedTensor& constant : graph->constants()) constant.tensor.buffer().Seal();
  GW_RETURN_IF_ERROR(graph->IndexTensors());
  GW_RETURN_IF_ERROR(graph->CheckReferences());
  GW_RETURN_IF_ERROR(graph->SortNodes());
  return graph;
}

absl::Status Graph::IndexTensors() {
  const auto add_all = [&](const auto& items, Kind kind) {
    for (int i = 0; i < std::ssize(items); ++i) tensors_.push_back({items[i].name, kind, i});
  };
  add_all(inputs(), Kind::kInput);
  add_all(weights(), Kind::kWeight);
  add_all(constants(), Kind::kConstant);
  for (int i = 0; i < std::ssize(nodes()); ++i) {
    for (const std::string& name : nodes()[i].outputs) {
      if (!name.empty()) tensors_.push_back({name, Kind::kComputed, i});
    }
  }
  for (TensorId id = 0; id < tensor_count(); ++id) {
    const std::string& name = tensors_[id].name;
    if (name.empty()) return InvalidArgument("an input or initializer has no name");
    if (!ids_.emplace(name, id).second)
      return InvalidArgument("tensor '", name, "' is defined twice");
  }
  return absl::OkStatus();
}

absl::Status Graph::CheckReferences() const {
  for (const Node& node : nodes()) {
    for (const std::string& name : node.inputs) {
      if (name.empty() || ids_.contains(name)) continue;
      return InvalidArgument(node.label, " reads '", name, "', which nothing defines");
    }
  }
  if (outputs().empty()) return InvalidArgument("the graph has no outputs");
  for (const TensorSpec& output : outputs()) {
    if (!ids_.contains(output.name))
      return InvalidArgument("nothing defines output '", output.name, "'");
  }
  return absl::OkStatus();
}

// Kahn's algorithm, taking the earliest ready node so that a sorted graph keeps its order.
absl::Status Graph::SortNodes() {
  const int count = static_cast<int>(nodes().size());
  std::vector<std::vector<int>> readers(count);
  std::vector<int> waiting_for(count);
  std::priority_queue<int, std::vector<int>, std::greater<>> ready;
  for (int node = 0; node < count; ++node) {
    for (const std::string& name : nodes()[node].inputs) {
      if (name.empty() || tensor(Find(name)).kind != Kind::kComputed) continue;
      readers[tensor(Find(name)).index].push_back(node);
      ++waiting_for[node];
    }
    if (waiting_for[node] == 0) ready.push(node);
  }
  std::vector<Node> sorted;
  std::vector<int> position(count);
  while (!ready.empty()) {
    const int node = ready.top();
    ready.pop();
    position[node] = static_cast<int>(sorted.size());
    sorted.push_back(std::move(definition_.nodes[node]));
    for (const int reader : readers[node]) {
      if (--waiting_for[reader] == 0) ready.push(reader);
    }
  }
  for (int node = 0; node < count; ++node) {
    if (waiting_for[node] == 0) continue;
    return InvalidArgument("the graph has a cycle, at or before ", nodes()[node].label);
  }
  definition_.nodes = std::move(sorted);
  for (TensorInfo& info : tensors_) {
    if (info.kind == Kind::kComputed) info.index = position[info.index];
  }
  return absl::OkStatus();
}

TensorId Graph::Find(absl::string_view name) const {
  const auto found = ids_.find(name);
  return found == ids_.end() ? kNoTensor : found->second;
}

absl::StatusOr<TensorId> Graph::Resolve(absl::string_view name) const {
  if (const TensorId id = Find(name); id != kNoTensor) return id;
  return absl::NotFoundError(
      absl::StrCat("there is no tensor '", name, "' (inputs: ", ListNames(inputs()),
                   "; outputs: ", ListNames(outputs()), "; weights: ", ListNames(weights()), ")"));
}

std::vector<TensorId> Graph::OutputIds() const {
  std::vector<TensorId> ids;
  for (const TensorSpec& output : outputs()) ids.push_back(Find(output.name));
  return ids;
}

const TensorSpec* Graph::FindInput(absl::string_view name) const {
  const TensorId id = Find(name);
  return id != kNoTensor && tensor(id).kind == Kind::kInput ? &inputs()[tensor(id).index] : nullptr;
}

absl::StatusOr<int> Graph::WeightIndex(absl::string_view name) const {
  const TensorId id = Find(name);
  if (id != kNoTensor && tensor(id).kind == Kind::kWeight) return tensor(id).index;
  return absl::NotFoundError(
      absl::StrCat("there is no weight '", name, "' (weights: ", ListNames(weights()), ")"));
}

bool IsConstant(const Graph& graph, TensorId id) {
  const Graph::TensorInfo& info = graph.tensor(id);
  return info.kind == Kind::kConstant ||
         (info.kind == Kind::kComputed && graph.nodes()[info.index].inputs.empty());
}

}  // namespace gradwire
