#include "engine/graph/control.h"

#include <algorithm>

namespace gradwire {
namespace {

struct SubgraphsOf {
  using List = std::vector<const Subgraph*>;
  List operator()(const If& node) const { return {&node.then_branch, &node.else_branch}; }
  List operator()(const Loop& node) const { return {&node.body}; }
  List operator()(const Gradient& node) const { return {&node.function}; }
};

}  // namespace

absl::StatusOr<Subgraph> Subgraph::Create(GraphDefinition definition) {
  GW_ASSIGN_OR_RETURN(std::shared_ptr<const Graph> graph,
                      Graph::CreateUntried(std::move(definition)));
  Route route = FindRoute(*graph, graph->OutputIds());
  return Subgraph{std::move(graph), std::move(route)};
}

bool IsCopiedIntoSubgraph(const Graph& graph, absl::string_view constant) {
  const auto has_copy = [&](const Subgraph* subgraph) {
    const Graph& inner = *subgraph->graph;
    const TensorId id = inner.Find(constant);
    return (id != kNoTensor && IsConstant(inner, id)) || IsCopiedIntoSubgraph(inner, constant);
  };
  return std::ranges::any_of(graph.nodes(), [&](const Node& node) {
    return node.control != nullptr &&
           std::ranges::any_of(std::visit(SubgraphsOf(), node.control->kind), has_copy);
  });
}

}  // namespace gradwire
