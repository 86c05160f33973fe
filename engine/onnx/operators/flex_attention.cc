// FlexAttention: attention whose scores and weights each go through a graph of the model's own.
#include <cmath>

#include "engine/onnx/operators/families.h"
#include "engine/onnx/operators/layer_common.h"
#include "engine/onnx/operators/parts.h"

namespace gradwire {
namespace {

// [batch, heads, rows, columns], with the rows of all the heads that share one of `groups`
// together.
Value Grouped(Value x, int64_t groups) {
  const Dims& shape = x.shape();
  return Reshape(x, {shape[0], groups, shape[1] / groups * shape[2], shape[3]});
}

// (Q, K, V) -> the scores
Lowering ReadScores(NodeReader& node) {
  const std::optional<float> scale = node.Optional<float>("scale");
  const std::optional<DType> precision = ReadFloatType(node, "softmax_precision");
  return [=](const NodeInputs& in) {
    if (!RequireRank(in, 0, "Q", 4) || !RequireRank(in, 1, "K", 4) || !RequireRank(in, 2, "V", 4)) {
      return in[0];
    }
    const Dims& q = in[0].shape();
    const Dims& k = in[1].shape();
    if (!RequireGroups(in.builder, q[1], k[1]) ||
        !RequireShape(in, 1, "K", {q[0], k[1], k[2], q[3]}) ||
        !RequireShape(in, 2, "V", {q[0], k[1], k[2], in[2].shape()[3]})) {
      return in[0];
    }
    const Value scores = MatMul(Grouped(Widened(in[0]), k[1]), Widened(in[1]), false, true) *
                         (scale ? *scale : 1 / std::sqrt(static_cast<double>(q[3])));
    return Cast(Reshape(scores, {q[0], q[1], q[2], k[2]}), precision.value_or(scores.dtype()));
  };
}

// (the first scores, the weights, V) -> the result
Value Weigh(const NodeInputs& in) {
  const Dims& shape = in[0].shape();
  if (!RequireShape(in, 1, "the weights", shape)) return in[0];
  const Value sums = MatMul(Grouped(in[1], in[2].shape()[1]), Cast(in[2], in[1].dtype()));
  return Cast(Reshape(sums, {shape[0], shape[1], shape[2], in[2].shape()[3]}), in[2].dtype());
}

const Operator kFlexScores = {
    .name = "FlexScores", .read = ReadScores, .inputs = {3}, .takes = Takes::kFloats};
const Operator kWeigh = {.name = "FlexWeigh", .read = Plain<Weigh>, .inputs = {3}};

Value LastAxisSoftmax(const NodeInputs& in) { return Softmax(in[0], -1); }
const Operator kSoftmax = {.name = "FlexSoftmax", .read = Plain<LastAxisSoftmax>};

absl::Status ExpandFlexAttention(const OnnxNode& node, UniqueNames& names,
                                 std::vector<OnnxNode>& parts) {
  NodeReader reader(node);
  Expansion expansion(node, names, parts);
  Attributes attributes = node.attributes;  // All but the graphs go with the scores.
  const auto modifier = [&](const std::string& name) {
    return attributes.erase(name) != 0 ? reader.Graph(name, 1, 1) : nullptr;
  };
  const GraphPtr of_scores = modifier("score_mod");
  const GraphPtr of_weights = modifier("prob_mod");
  ReadScores(reader);
  GW_RETURN_IF_ERROR(reader.Finish());
  // Adds `op`, and then `graph` if there is one. Returns the names of both results.
  const auto add = [&](const Operator& op, Strings inputs, Attributes own, const GraphPtr& graph) {
    const std::string result = graph ? graph->inputs[0].name : expansion.Fresh(1)[0];
    expansion.Add(op, std::move(inputs), {result}, std::move(own));
    if (graph) parts.append_range(graph->nodes);
    return std::pair(result, graph ? graph->outputs[0].name : result);
  };
  const auto [scores, logits] = add(kFlexScores, node.inputs, std::move(attributes), of_scores);
  const std::string weights = add(kSoftmax, {logits}, {}, of_weights).second;
  expansion.Add(kWeigh, {scores, weights, node.inputs[2]}, node.outputs, {});
  return absl::OkStatus();
}

}  // namespace

std::vector<Operator> FlexAttentionOperators() {
  return {{.domain = "ai.onnx.preview",
           .name = "FlexAttention",
           .inputs = {3},
           .expand = ExpandFlexAttention}};
}

}  // namespace gradwire
