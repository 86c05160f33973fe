#include <utility>

#include "engine/graph/sparse.h"
#include "engine/onnx/rewrites/rewrites.h"
#include "engine/onnx/rewrites/sparse_operators.h"
#include "engine/onnx/walk.h"

namespace gradwire {
namespace {

using Nodes = std::vector<OnnxNode>;

// The tensors that stand for a sparse one.
struct Parts {
  std::string values;
  std::string indices;
  std::string shape;
  std::string dense;
  bool may_be_matrix;
};

class SparseRewriter {
 public:
  explicit SparseRewriter(UniqueNames& names) : names_(names) {}

  absl::Status Run(OnnxGraph& graph) {
    Nodes front = DefineInputsAndInitializers(graph);
    graph.nodes.insert(graph.nodes.begin(), front.begin(), front.end());
    for (const TensorSpec& output : graph.outputs) {
      if (Find(output.name) == nullptr) continue;
      return absl::UnimplementedError(absl::StrCat(
          "output '", output.name, "' is sparse: pass it through Identity to make it dense"));
    }
    GW_RETURN_IF_ERROR(RewriteNodes(graph, [&](OnnxNode node, Nodes& nodes) {
      if (!DefineConstant(node, nodes)) nodes.push_back(std::move(node));
      return absl::OkStatus();
    }));
    return RewriteNodes(graph, [&](OnnxNode node, Nodes& nodes) {
      return RewriteUses(nodes.emplace_back(std::move(node)));
    });
  }

 private:
  const Parts* Find(const std::string& name) const {
    const auto entry = sparse_.find(name);
    return entry == sparse_.end() ? nullptr : &entry->second;
  }

  // Returns the node that makes it dense, which runs only if something reads that.
  OnnxNode Define(const std::string& name, const Parts& parts) {
    sparse_[name] = parts;
    return {.op = &ToDenseOperator(),
            .label = absl::StrCat("sparse tensor '", name, "'"),
            .inputs = {parts.values, parts.indices, parts.shape},
            .outputs = {parts.dense}};
  }

  Parts PartsOf(const std::string& name, const SparseTensor& tensor, std::string values,
                std::string dense) {
    return {std::move(values), names_.Fresh(SparseIndicesName(name)),
            names_.Fresh(SparseShapeName(name)), std::move(dense), tensor.shape.rank() == 3};
  }

  Nodes DefineInputsAndInitializers(OnnxGraph& graph) {
    Nodes nodes;
    for (const TensorSpec& input : graph.inputs) {
      if (!input.is_sparse) continue;
      const std::string& name = input.name;
      nodes.push_back(
          Define(name, {name, SparseIndicesName(name), SparseShapeName(name),
                        names_.Fresh(name + ":dense"), !input.shape || input.shape->size() == 2}));
    }
    for (const auto& [name, tensor] : std::exchange(graph.sparse_initializers, {})) {
      const Parts parts = PartsOf(name, tensor, name, names_.Fresh(name + ":dense"));
      graph.initializers.push_back({parts.values, tensor.values});
      graph.initializers.push_back({parts.indices, tensor.indices});
      graph.initializers.push_back({parts.shape, tensor.shape});
      nodes.push_back(Define(name, parts));
    }
    return nodes;
  }

  // False unless the node is a well-formed Constant with a sparse value.
  bool DefineConstant(const OnnxNode& node, Nodes& nodes) {
    const auto entry = node.attributes.find("sparse_value");
    if (node.op->name != "Constant" || entry == node.attributes.end()) return false;
    const auto* tensor = std::get_if<SparseTensor>(&entry->second);
    if (tensor == nullptr || node.attributes.size() != 1 || node.outputs.size() != 1 ||
        node.outputs[0].empty()) {
      return false;
    }
    const std::string& name = node.outputs[0];
    const Parts parts = PartsOf(name, *tensor, names_.Fresh(name + ":values"), name);
    const auto add = [&](const std::string& output, const Tensor& value) {
      nodes.push_back({node.op, node.opset, node.label, node.inputs, {output}, {{"value", value}}});
    };
    add(parts.values, tensor->values);
    add(parts.indices, tensor->indices);
    add(parts.shape, tensor->shape);
    nodes.push_back(Define(name, parts));
    return true;
  }

  void MakeDense(std::string& name) const {
    if (const Parts* parts = Find(name)) name = parts->dense;
  }

  absl::Status RewriteUses(OnnxNode& node) const {
    if (node.op == &ToDenseOperator()) return absl::OkStatus();
    for (OnnxGraph* inner : SubgraphsOf(node)) {
      for (TensorSpec& output : inner->outputs) MakeDense(output.name);
    }
    const Strings given = node.inputs;
    for (std::string& name : node.inputs) MakeDense(name);
    if (node.op->structure == Structure::kGradient) return VaryValues(given, node);
    if (node.op->name != "MatMul" && node.op->name != "Gemm") return absl::OkStatus();
    GW_RETURN_IF_ERROR(CheckArity("input", given, node.op->inputs));
    for (const int64_t side : {0, 1}) {
      const Parts* parts = Find(given[side]);
      if (parts == nullptr || !parts->may_be_matrix) continue;
      node.op = node.op->name == "Gemm" ? &SparseGemmOperator() : &SparseMatMulOperator();
      node.inputs[side] = parts->values;
      node.inputs.resize(3);
      node.inputs.insert(node.inputs.end(), {parts->indices, parts->shape});
      node.attributes["sparse_input"] = side;
      break;
    }
    return absl::OkStatus();
  }

  // As in a call, the gradient for a sparse tensor is that of its values.
  absl::Status VaryValues(const Strings& given, OnnxNode& gradient) const {
    size_t position = 0;
    for (auto& [key, attribute] : gradient.attributes) {  // "xs" sorts before "zs".
      if (auto* y = std::get_if<std::string>(&attribute)) MakeDense(*y);
      auto* variables = std::get_if<Strings>(&attribute);
      for (size_t i = 0; variables != nullptr && i < variables->size(); ++i, ++position) {
        std::string& name = (*variables)[i];
        const Parts* parts = Find(name);
        if (parts == nullptr || position >= given.size()) continue;
        if (given[position] != name) {
          return absl::UnimplementedError(
              absl::StrCat("'", name, "' is sparse, so no other tensor can take its place"));
        }
        name = gradient.inputs[position] = parts->values;
      }
    }
    return absl::OkStatus();
  }

  UniqueNames& names_;
  absl::flat_hash_map<std::string, Parts> sparse_;
};

}  // namespace

absl::Status RewriteSparseTensors(OnnxGraph& graph, UniqueNames& names) {
  return SparseRewriter(names).Run(graph);
}

}  // namespace gradwire
