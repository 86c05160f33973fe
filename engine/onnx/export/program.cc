#include <utility>

#include "engine/compile/widen.h"
#include "engine/onnx/export/export.h"
#include "engine/onnx/export/files.h"
#include "engine/onnx/export/graph_writer.h"
#include "engine/onnx/format/outline.h"

namespace gradwire {
namespace {

constexpr int64_t kIrVersion = 8;

void Declare(const std::string& name, const TensorType& type, onnx::ValueInfoProto& value) {
  value.set_name(name);
  onnx::TypeProto::Tensor& tensor = *value.mutable_type()->mutable_tensor_type();
  tensor.set_elem_type(static_cast<int32_t>(type.dtype));
  onnx::TensorShapeProto& shape = *tensor.mutable_shape();
  for (const int64_t size : type.shape) shape.add_dim()->set_dim_value(size);
}

void Write(const Attribute& attribute, onnx::AttributeProto& proto) {
  if (const auto* integer = std::get_if<int64_t>(&attribute)) {
    proto.set_type(onnx::AttributeProto::INT);
    proto.set_i(*integer);
  } else if (const auto* number = std::get_if<float>(&attribute)) {
    proto.set_type(onnx::AttributeProto::FLOAT);
    proto.set_f(*number);
  } else if (const auto* text = std::get_if<std::string>(&attribute)) {
    proto.set_type(onnx::AttributeProto::STRING);
    proto.set_s(*text);
  } else {
    const auto& list = std::get<Dims>(attribute);
    proto.set_type(onnx::AttributeProto::INTS);
    proto.mutable_ints()->Add(list.begin(), list.end());
  }
}

void Write(const GraphWriter::WrittenNode& node, onnx::NodeProto& proto) {
  proto.set_op_type(node.op);
  proto.mutable_input()->Assign(node.inputs.begin(), node.inputs.end());
  proto.mutable_output()->Assign(node.outputs.begin(), node.outputs.end());
  for (const auto& [name, value] : node.attributes) {
    onnx::AttributeProto& attribute = *proto.add_attribute();
    attribute.set_name(name);
    Write(value, attribute);
  }
}

}  // namespace

absl::StatusOr<OnnxFiles> ExportProgram(const ProgramPtr& program,
                                        const ProgramSignature& signature,
                                        const ExportOptions& options) {
  // The file then rounds where the engine does, and needs no kernel for floats of 16 bits.
  GW_ASSIGN_OR_RETURN(const ProgramPtr wide, WidenFloat16(program));
  onnx::ModelProto model;
  model.set_ir_version(kIrVersion);
  model.set_producer_name("gradwire");
  model.add_opset_import()->set_version(kExportOpset);
  onnx::GraphProto& graph = *model.mutable_graph();
  graph.set_name("program");
  std::vector<Tensor> tensors;
  const auto add_initializer = [&](const std::string& name, const Tensor& tensor) {
    onnx::TensorProto& proto = *graph.add_initializer();
    proto.set_name(name);
    Outline(tensor, tensors, proto);
  };

  GraphWriter writer;
  Strings inputs;
  for (const auto& [name, tensor] : signature.inputs) {
    const TensorType& type = (*wide)[wide->inputs[inputs.size()]].type;
    inputs.push_back(writer.names().Fresh(name));
    tensor ? add_initializer(inputs.back(), tensor)
           : Declare(inputs.back(), type, *graph.add_input());
  }
  Strings outputs;
  for (const std::string& name : signature.outputs) outputs.push_back(writer.names().Fresh(name));

  const Strings results = WriteProgram(*wide, inputs, writer);
  GW_RETURN_IF_ERROR(writer.status());
  for (const auto& [name, tensor] : writer.constants()) add_initializer(name, tensor);
  for (const GraphWriter::WrittenNode& node : writer.nodes()) Write(node, *graph.add_node());
  for (size_t i = 0; i < outputs.size(); ++i) {
    Write({"Identity", {results[i]}, {outputs[i]}}, *graph.add_node());
    Declare(outputs[i], (*wide)[wide->outputs[i]].type, *graph.add_output());
  }
  return ToFiles(std::move(model), tensors, options);
}

}  // namespace gradwire
