#include "engine/onnx/rewrites/random_keys.h"

#include <utility>

#include "engine/graph/random_key.h"
#include "engine/onnx/operators/common.h"
#include "engine/onnx/walk.h"

namespace gradwire {
namespace {

Value LowerRootKey(const NodeInputs& in) { return in.builder.Scalar(DType::kUint64, 0); }

// A key of its own for each value of the second input, or else of the attribute.
Lowering ReadSplitKey(NodeReader& node) {
  return [number = static_cast<double>(node.Int("number", 0))](const NodeInputs& in) {
    const Value counter =
        in.has(1) ? Cast(Reshape(in[1], {}), DType::kUint64) : ScalarLike(in[0], number);
    return Apply(Op::kHash, {in[0], counter});
  };
}

const Operator kRootKey = {.name = "RootKey", .read = Plain<LowerRootKey>, .inputs = {0}};
const Operator kSplitKey = {.name = "SplitKey", .read = ReadSplitKey, .inputs = {1, 2}};

bool Draws(const OnnxGraph& graph) {
  bool draws = false;
  ForEachNode(graph, [&](const OnnxNode& node) { draws = draws || node.op->draws; });
  return draws;
}

class KeyGiver {
 public:
  explicit KeyGiver(UniqueNames& names) : names_(names) {}

  absl::Status Give(OnnxGraph& graph, const std::string& key) {
    for (OnnxNode& node : std::exchange(graph.nodes, {})) {
      GW_RETURN_IF_ERROR(Within(GiveInside(node, key), node.label));
      if (node.op->draws) {
        GW_RETURN_IF_ERROR(Within(CheckArity("input", node.inputs, node.op->inputs), node.label));
        OnnxNode& split = graph.nodes.emplace_back(Split(node, {key}));
        split.attributes["number"] = next_number_++;
        node.inputs.resize(node.op->inputs.max);
        node.inputs.push_back(split.outputs[0]);
      }
      graph.nodes.push_back(std::move(node));
    }
    return absl::OkStatus();
  }

 private:
  OnnxNode Split(const OnnxNode& user, Strings inputs) {
    return {&kSplitKey, user.opset, user.label, std::move(inputs), {names_.Fresh("random:key")}};
  }

  absl::Status GiveInside(const OnnxNode& node, const std::string& key) {
    for (OnnxGraph* inner : SubgraphsOf(node)) {
      if (!Draws(*inner)) continue;
      if (node.op->structure == Structure::kCustomRule) {
        return absl::UnimplementedError("a backward function that draws is not supported");
      }
      std::string inner_key = key;
      if (node.op->structure == Structure::kLoop && !inner->inputs.empty()) {
        const OnnxNode split = Split(node, {key, inner->inputs[0].name});
        inner_key = inner->nodes.insert(inner->nodes.begin(), split)->outputs[0];
      }
      GW_RETURN_IF_ERROR(Give(*inner, inner_key));
    }
    return absl::OkStatus();
  }

  UniqueNames& names_;
  int64_t next_number_ = 0;
};

}  // namespace

absl::Status AddRandomKeys(OnnxGraph& graph, UniqueNames& names) {
  const std::string root(kRandomKey);
  if (names.Fresh(root) != root) return InvalidArgument("the name '", root, "' is reserved");
  if (!Draws(graph)) return absl::OkStatus();
  graph.nodes.insert(graph.nodes.begin(), {&kRootKey, 0, "the random key", {}, {root}});
  return KeyGiver(names).Give(graph, root);
}

}  // namespace gradwire
