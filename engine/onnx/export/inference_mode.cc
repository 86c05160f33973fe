#include "engine/onnx/export/inference_mode.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "engine/onnx/format/reach.h"

namespace gradwire {
namespace {

using NodeList = google::protobuf::RepeatedPtrField<onnx::NodeProto>;
using ConstantNames = absl::flat_hash_set<std::string>;

// Its further outputs are means and variances in turn, which become copies of its last two inputs.
void FixStatistics(onnx::NodeProto& node, NodeList& copies) {
  for (int i = 1; i < node.output_size(); ++i) {
    if (node.output(i).empty()) continue;
    onnx::NodeProto& copy = *copies.Add();
    copy.set_op_type("Identity");
    copy.add_input(node.input(3 + (i - 1) % 2));
    copy.add_output(node.output(i));
  }
  node.mutable_output()->DeleteSubrange(1, node.output_size() - 1);
  auto& attributes = *node.mutable_attribute();
  attributes.erase(
      std::ranges::remove(attributes, "training_mode", &onnx::AttributeProto::name).begin(),
      attributes.end());
}

void SetInferenceMode(onnx::GraphProto& graph, ConstantNames& constants);

void SetInferenceMode(NodeList& nodes, ConstantNames& constants) {
  NodeList rewritten;
  for (onnx::NodeProto& node : nodes) {
    for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
      if (attribute.has_g()) SetInferenceMode(*attribute.mutable_g(), constants);
    }
    const auto is = [&](const char* op, int inputs) {
      return node.op_type() == op && node.input_size() == inputs && node.output_size() > 0 &&
             Canonical(node.domain()).empty();
    };
    if (is("Constant", 0) || (is("Identity", 1) && constants.contains(node.input(0)))) {
      constants.insert(node.output(0));
    }
    if (is("Dropout", 3) && constants.contains(node.input(2))) node.mutable_input()->RemoveLast();
    if (is("BatchNormalization", 5)) FixStatistics(node, rewritten);
    rewritten.Add(std::move(node));
  }
  nodes.Swap(&rewritten);
}

void SetInferenceMode(onnx::GraphProto& graph, ConstantNames& constants) {
  for (const onnx::TensorProto& initializer : graph.initializer())
    constants.insert(initializer.name());
  SetInferenceMode(*graph.mutable_node(), constants);
}

}  // namespace

void SetInferenceMode(onnx::ModelProto& model) {
  ConstantNames constants;
  SetInferenceMode(*model.mutable_graph(), constants);
  // Unless the graph takes a flag, one that reaches a function is a constant too.
  const bool takes_a_flag = std::ranges::any_of(model.graph().input(), [](const auto& input) {
    return input.type().tensor_type().elem_type() == onnx::TensorProto::BOOL;
  });
  for (onnx::FunctionProto& function : *model.mutable_functions()) {
    constants.clear();
    if (!takes_a_flag) constants.insert(function.input().begin(), function.input().end());
    SetInferenceMode(*function.mutable_node(), constants);
  }
}

}  // namespace gradwire
