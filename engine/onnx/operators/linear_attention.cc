// LinearAttention, as a Scan over its tokens.
#include <cmath>

#include "absl/strings/match.h"
#include "engine/onnx/operators/families.h"
#include "engine/onnx/operators/layer_common.h"
#include "engine/onnx/operators/parts.h"

namespace gradwire {
namespace {

// The inputs of the operator.
enum LinearInput : uint8_t { kQuery, kKey, kValue, kPastState, kDecay, kBeta };

struct Settings {
  explicit Settings(NodeReader& node)
      : query_heads(RequiredSize(node, "q_num_heads")),
        key_heads(RequiredSize(node, "kv_num_heads")),
        value_heads(node.opset() >= 29 ? node.Int("v_num_heads", 0) : 0),
        scale(node.Float("scale", 0)),
        rule(node.Choice("update_rule", {"gated_delta", "linear", "gated", "delta"})) {
    node.Int("chunk_size", 0);  // A hint that changes no result.
    if (query_heads % key_heads != 0)
      node.Invalid("q_num_heads must be a multiple of kv_num_heads");
    if (value_heads < 0 ||
        (value_heads > 0 && (query_heads != key_heads || value_heads % key_heads != 0))) {
      node.Invalid(
          "v_num_heads must be a multiple of q_num_heads and kv_num_heads, which must be equal");
    }
    if (value_heads == 0) value_heads = key_heads;
  }

  int64_t query_heads;
  int64_t key_heads;
  int64_t value_heads;  // And so the heads of the state.
  double scale;
  std::string rule;
};

// -> (the state [batch, heads, key size, value size], then queries, keys, values, decays and betas,
// each as [tokens, batch, heads, rows, columns] and ready to combine with the state)
Lowered Start(const Settings& settings, const NodeInputs& in) {
  if (!RequireRank(in, kQuery, "query", 3) || !RequireRank(in, kValue, "value", 3) ||
      !RequireRank(in, kDecay, "decay", 3) || !RequireRank(in, kBeta, "beta", 3)) {
    return in[0];
  }
  const int64_t batch = in[0].shape()[0];
  const int64_t tokens = in[0].shape()[1];
  const int64_t heads = settings.value_heads;
  const int64_t key_size = in[0].shape()[2] / settings.query_heads;
  const int64_t value_size = in[kValue].shape()[2] / heads;
  if (key_size == 0 || value_size == 0) return in.builder.Invalid("a head must not be empty");
  const DType dtype = Widened(in[0]).dtype();
  // From [batch, tokens, own_heads * rows * columns], with each head repeated to make `heads`.
  const auto by_token = [&](LinearInput input, const char* name, int64_t own_heads, int64_t rows,
                            int64_t columns) {
    if (!RequireShape(in, input, name, {batch, tokens, own_heads * rows * columns})) return in[0];
    const Value x = Transpose(Cast(in[input], dtype), {1, 0, 2});
    const Value repeated =
        BroadcastTo(Reshape(x, {tokens, batch, own_heads, 1, rows * columns}),
                    {tokens, batch, own_heads, heads / own_heads, rows * columns});
    return Reshape(repeated, {tokens, batch, heads, rows, columns});
  };
  const TensorType state = {dtype, {batch, heads, key_size, value_size}};
  if (in.has(kPastState) &&
      (in[kPastState].shape() != state.shape || !IsFloat(in[kPastState].dtype()))) {
    return in.builder.Invalid("past_state must be floats of shape ", ToString(state.shape),
                              ", not ", ToString(in[kPastState].type()));
  }
  const double scale =
      settings.scale != 0 ? settings.scale : 1 / std::sqrt(static_cast<double>(key_size));
  const int64_t group = settings.query_heads / settings.key_heads;
  Values results = {in.has(kPastState) ? Cast(in[kPastState], dtype) : Full(in.builder, state, 0),
                    scale * by_token(kQuery, "query", settings.key_heads, group, key_size),
                    by_token(kKey, "key", settings.key_heads, 1, key_size),
                    by_token(kValue, "value", heads, 1, value_size),
                    in[0],
                    in[0]};
  if (in.has(kDecay)) {
    const bool per_head = in[kDecay].shape()[2] == heads;
    results[kDecay] = Exp(by_token(kDecay, "decay", heads, per_head ? 1 : key_size, 1));
  }
  if (in.has(kBeta)) {
    results[kBeta] = by_token(kBeta, "beta", in[kBeta].shape()[2] == 1 ? 1 : heads, 1, 1);
  }
  return results;
}

Lowering ReadLinearStart(NodeReader& node) {
  return [settings = Settings(node)](const NodeInputs& in) { return Start(settings, in); };
}

// (the state, one token of each other result of Start) -> (the state, the output, the state again)
Values Cell(const NodeInputs& in) {
  const Value query = in[1];
  const Value key = in[2];
  const Value kept = in.has(kDecay) ? in[0] * in[kDecay] : in[0];
  const Value written = in.has(kBeta) ? in[kBeta] * (in[3] - MatMul(key, kept)) : in[3];
  const Value state = kept + Transpose(key, {0, 1, 3, 2}) * written;
  return {state, MatMul(query, state), state};
}

// (the query, whatever gives the state its dtype, the results of the Scan) -> the outputs
Values Finish(const NodeInputs& in) {
  const Dims& shape = in[3].shape();
  const Value rows = Reshape(in[3], {shape[0], shape[1], Product(DimSpan(shape).subspan(2))});
  Values outputs = {Cast(Transpose(rows, {1, 0, 2}), in[0].dtype()), Cast(in[2], in[1].dtype())};
  if (in.has(4)) outputs.push_back(Cast(Transpose(in[4], {1, 0, 2, 3, 4}), in[1].dtype()));
  return outputs;
}

const Operator kLinearStart = {.name = "LinearAttentionStart",
                               .read = ReadLinearStart,
                               .inputs = {3, 6},
                               .outputs = {4, 6},
                               .takes = Takes::kFloats,
                               .fixed_inputs = {kPastState}};
const Operator kLinearCell = {
    .name = "LinearAttentionCell", .read = Plain<Cell>, .inputs = {4, 6}, .outputs = {2, 3}};
const Operator kLinearFinish = {
    .name = "LinearAttentionFinish", .read = Plain<Finish>, .inputs = {4, 5}, .outputs = {1, 3}};

absl::Status ExpandLinearAttention(const OnnxNode& node, UniqueNames& names,
                                   std::vector<OnnxNode>& parts) {
  NodeReader reader(node);
  const std::string rule = Settings(reader).rule;
  if (reader.has_input(kDecay) != absl::StartsWith(rule, "gated") ||
      reader.has_input(kBeta) != absl::EndsWith(rule, "delta")) {
    reader.Invalid(
        "decay goes with the gated rules and beta with the delta rules, and the rule is '", rule,
        "'");
  }
  GW_RETURN_IF_ERROR(reader.Finish());
  Expansion expansion(node, names, parts);
  Strings started = expansion.Fresh(6);
  for (const LinearInput input : {kDecay, kBeta}) {
    if (!reader.has_input(input)) started[input].clear();
  }
  expansion.Add(kLinearStart, node.inputs, started, node.attributes);
  const bool keeps_states = node.outputs.size() > 2 && !node.outputs[2].empty();
  Strings results = expansion.Scan({.cell = kLinearCell,
                                    .states = {started[0]},
                                    .sequences = {started.begin() + 1, started.end()},
                                    .stacked = keeps_states ? 2U : 1U});
  results.insert(
      results.begin(),
      {node.inputs[kQuery], node.inputs[reader.has_input(kPastState) ? kPastState : kQuery]});
  expansion.Add(kLinearFinish, std::move(results), node.outputs, {});
  return absl::OkStatus();
}

}  // namespace

std::vector<Operator> LinearAttentionOperators() {
  return {{.name = "LinearAttention",
           .inputs = {3, 6},
           .outputs = {1, 3},
           .expand = ExpandLinearAttention}};
}

}  // namespace gradwire
