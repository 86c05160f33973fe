#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_set.h"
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
  const size_t dot = node.op.rfind('.');
  if (dot != std::string::npos) proto.set_domain(node.op.substr(0, dot));
  proto.set_op_type(node.op.substr(dot + 1));
  proto.mutable_input()->Assign(node.inputs.begin(), node.inputs.end());
  proto.mutable_output()->Assign(node.outputs.begin(), node.outputs.end());
  for (const auto& [name, value] : node.attributes) {
    onnx::AttributeProto& attribute = *proto.add_attribute();
    attribute.set_name(name);
    Write(value, attribute);
  }
}

// One model, from the nodes that its writer has been given.
class ModelWriter {
 public:
  // An input that has a tensor becomes an initializer.
  ModelWriter(const Program& program, const ProgramSignature& signature) : program_(program) {
    model_.set_ir_version(kIrVersion);
    model_.set_producer_name("gradwire");
    model_.add_opset_import()->set_version(kExportOpset);
    graph().set_name("program");
    for (const auto& [name, tensor] : signature.inputs) {
      const TensorType& type = program[program.inputs[inputs_.size()]].type;
      inputs_.push_back(writer_.names().Fresh(name));
      tensor ? AddInitializer(inputs_.back(), tensor)
             : Declare(inputs_.back(), type, *graph().add_input());
    }
    for (const std::string& name : signature.outputs)
      outputs_.push_back(writer_.names().Fresh(name));
  }

  GraphWriter& writer() { return writer_; }
  const Strings& inputs() const { return inputs_; }
  onnx::ModelProto& model() { return model_; }
  onnx::GraphProto& graph() { return *model_.mutable_graph(); }

  absl::StatusOr<OnnxFiles> Finish(const Strings& results, const ExportOptions& options) {
    GW_RETURN_IF_ERROR(writer_.status());
    for (const auto& [name, tensor] : writer_.constants()) AddInitializer(name, tensor);
    for (const GraphWriter::WrittenNode& node : writer_.nodes()) Write(node, *graph().add_node());
    for (size_t i = 0; i < outputs_.size(); ++i) {
      Write({"Identity", {results[i]}, {outputs_[i]}}, *graph().add_node());
      Declare(outputs_[i], program_[program_.outputs[i]].type, *graph().add_output());
    }
    return ToFiles(std::move(model_), tensors_, options);
  }

 private:
  void AddInitializer(const std::string& name, const Tensor& tensor) {
    onnx::TensorProto& proto = *graph().add_initializer();
    proto.set_name(name);
    Outline(tensor, tensors_, proto);
  }

  const Program& program_;
  onnx::ModelProto model_;
  std::vector<Tensor> tensors_;
  GraphWriter writer_;
  Strings inputs_;
  Strings outputs_;
};

std::string WriteWhole(const Writing& w) {
  const Instruction& instruction = w.instruction;
  if (instruction.op != Op::kMatMul) {
    return w.graph.Add(absl::StrCat(kPrimitiveDomain, ".", Name(instruction.op)), w.operands);
  }
  return w.graph.Add(
      "Gemm", w.operands,
      {{"transA", instruction.attributes[0]}, {"transB", instruction.attributes[1]}});
}

}  // namespace

absl::StatusOr<OnnxFiles> ExportProgram(const ProgramPtr& program,
                                        const ProgramSignature& signature,
                                        const ExportOptions& options) {
  // The file then rounds where the engine does, and needs no kernel for floats of 16 bits.
  GW_ASSIGN_OR_RETURN(const ProgramPtr wide, WidenFloat16(program));
  ModelWriter model(*wide, signature);
  const Strings results = WriteProgram(*wide, model.inputs(), model.writer());
  model.writer().KeepOnly(results);
  return model.Finish(results, options);
}

bool HasWholeForm(const Program& program, ValueId id) {
  using enum Op;
  const Instruction& instruction = program[id];
  const Op op = instruction.op;
  if (!IsFloat(instruction.type.dtype)) return false;
  if (op == kMatMul) return instruction.type.rank() == 2;
  if (!IsElementwise(op) || op == kRelu || op == kSigmoid || op == kTanh || op == kSoftplus)
    return false;
  // The activations come after kRelu.
  return op > kRelu || op == kZeroMul || op == kExpm1 || op == kLog1p;
}

absl::StatusOr<DeviceModel> ExportForDevice(const Program& program,
                                            absl::Span<const Tensor> constants,
                                            const std::vector<bool>& whole) {
  ProgramSignature signature{.outputs = Strings(program.outputs.size(), "output")};
  for (size_t i = 0; i < program.inputs.size(); ++i) {
    signature.inputs.push_back({"input", constants.empty() ? Tensor() : constants[i]});
  }
  ModelWriter model(program, signature);
  Strings names;
  for (ValueId id = 0; id < program.size(); ++id) {
    const Writing writing{model.writer(), program, program[id], Pick(names, program[id].operands)};
    names.push_back(whole[id] && HasWholeForm(program, id)
                        ? WriteWhole(writing)
                        : WriteInstruction(writing, model.inputs()));
  }
  const Strings results = Pick(names, program.outputs);
  model.writer().KeepOnly(results);
  DeviceModel result;
  absl::flat_hash_set<std::string> undeclared;
  for (const GraphWriter::WrittenNode& node : model.writer().nodes()) {
    result.operators.push_back(node.op);
    undeclared.insert(node.outputs.begin(), node.outputs.end());
  }
  for (ValueId id = 0; id < program.size(); ++id) {
    if (undeclared.erase(names[id]) == 0) continue;
    Declare(names[id], program[id].type, *model.graph().add_value_info());
  }
  if (std::ranges::any_of(result.operators,
                          [](const std::string& op) { return op.contains('.'); })) {
    onnx::OperatorSetIdProto& opset = *model.model().add_opset_import();
    opset.set_domain(kPrimitiveDomain);
    opset.set_version(1);
  }
  GW_ASSIGN_OR_RETURN(OnnxFiles files, model.Finish(results, {}));
  if (!files.data.empty()) return absl::UnimplementedError("its constants pass 2 GiB");
  result.onnx = std::move(files.model);
  return result;
}

}  // namespace gradwire
