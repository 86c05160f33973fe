// Visits the nodes of a graph at every depth.
#pragma once

#include <utility>
#include <variant>
#include <vector>

#include "absl/functional/function_ref.h"
#include "engine/onnx/model_file.h"
#include "engine/tensor/status.h"

namespace gradwire {

inline std::vector<OnnxGraph*> SubgraphsOf(const OnnxNode& node) {
  std::vector<OnnxGraph*> graphs;
  for (const auto& [name, value] : node.attributes) {
    if (const GraphPtr* graph = std::get_if<GraphPtr>(&value)) graphs.push_back(graph->get());
  }
  return graphs;
}

inline void ForEachNode(const OnnxGraph& graph, absl::FunctionRef<void(const OnnxNode&)> visit) {
  for (const OnnxNode& node : graph.nodes) {
    for (const OnnxGraph* inner : SubgraphsOf(node)) ForEachNode(*inner, visit);
    visit(node);
  }
}

// Replaces each node, in order and after those inside it, with what `rewrite` appends to the list.
inline absl::Status RewriteNodes(
    OnnxGraph& graph, absl::FunctionRef<absl::Status(OnnxNode, std::vector<OnnxNode>&)> rewrite) {
  for (OnnxNode& node : std::exchange(graph.nodes, {})) {
    const std::string label = node.label;
    for (OnnxGraph* inner : SubgraphsOf(node)) {
      GW_RETURN_IF_ERROR(Within(RewriteNodes(*inner, rewrite), label));
    }
    GW_RETURN_IF_ERROR(Within(rewrite(std::move(node), graph.nodes), label));
  }
  return absl::OkStatus();
}

}  // namespace gradwire
