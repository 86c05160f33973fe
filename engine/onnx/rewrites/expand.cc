#include "engine/onnx/operator.h"
#include "engine/onnx/rewrites/rewrites.h"
#include "engine/onnx/walk.h"

namespace gradwire {
namespace {

absl::Status Expand(OnnxNode node, UniqueNames& names, ExpansionBudget& budget,
                    std::vector<OnnxNode>& nodes) {
  const Operator& op = *node.op;
  if (op.expand == nullptr) {
    nodes.push_back(std::move(node));
    return absl::OkStatus();
  }
  GW_RETURN_IF_ERROR(CheckArity("input", node.inputs, op.inputs));
  GW_RETURN_IF_ERROR(CheckArity("output", node.outputs, op.outputs));
  std::vector<OnnxNode> parts;
  GW_RETURN_IF_ERROR(op.expand(node, names, parts));
  GW_RETURN_IF_ERROR(
      budget.Spend(parts.size() * (ExpansionBudget::kNodeBytes + node.label.size())));
  for (OnnxNode& part : parts) GW_RETURN_IF_ERROR(Expand(std::move(part), names, budget, nodes));
  return absl::OkStatus();
}

}  // namespace

absl::Status ExpandOperators(OnnxGraph& graph, UniqueNames& names, ExpansionBudget& budget) {
  return RewriteNodes(graph, [&](OnnxNode node, std::vector<OnnxNode>& nodes) {
    return Expand(std::move(node), names, budget, nodes);
  });
}

}  // namespace gradwire
