#include "engine/plugins/npu_sim/compiler.h"

#include <algorithm>
#include <functional>
#include <map>
#include <numeric>

#include "engine/plugins/plugin_support.h"
#include "onnx/onnx_pb.h"

namespace gradwire::npu_sim {
namespace {

using plugin::Unsupported;
using Shape = std::vector<int64_t>;

int64_t Count(std::span<const int64_t> sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), int64_t{1}, std::multiplies());
}

// ONNX's element-wise operators have the names of the engine's primitives.
std::optional<Op> FindOp(const std::string& name) {
#define GW_ENTRY(op, operands, domain) {#op, Op::k##op},
  static const std::map<std::string, Op> ops = {GRADWIRE_ELEMENTWISE_OPS(GW_ENTRY)};
#undef GW_ENTRY
  const auto found = ops.find(name);
  if (found == ops.end() || IsComparison(found->second)) return std::nullopt;
  const Domain domain = SignatureOf(found->second).domain;
  if (domain != Domain::kFloats && domain != Domain::kNumbers) return std::nullopt;
  return found->second;
}

// Whether an operand varies along these axes of the result. Empty if it does along only some.
std::optional<bool> Varies(std::span<const int64_t> operand, std::span<const int64_t> result) {
  if (Count(result) > 1 && std::ranges::equal(operand, result)) return true;
  return Count(operand) == 1 ? std::optional(false) : std::nullopt;
}

bool HasFlag(const onnx::NodeProto& node, const char* name) {
  return std::ranges::any_of(node.attribute(), [&](const onnx::AttributeProto& attribute) {
    return attribute.name() == name && attribute.i() != 0;
  });
}

}  // namespace

class CompiledModel::Reader {
 public:
  Reader(CompiledModel& model, bool allow_float16) : model_(model), allow_float16_(allow_float16) {}

  void Read(const onnx::GraphProto& graph) {
    for (const auto* declared : {&graph.input(), &graph.value_info(), &graph.output()}) {
      for (const onnx::ValueInfoProto& value : *declared) Declare(value);
    }
    for (const onnx::ValueInfoProto& input : graph.input()) numbers_[input.name()] = next_number_++;
    model_.input_count_ = next_number_;
    for (const onnx::TensorProto& tensor : graph.initializer()) {
      types_[tensor.name()] = {tensor.data_type(), {tensor.dims().begin(), tensor.dims().end()}};
      numbers_[tensor.name()] = next_number_++;
      model_.initializers_.push_back(tensor.raw_data());
    }
    for (const onnx::NodeProto& node : graph.node()) Add(node);
    for (const onnx::ValueInfoProto& output : graph.output()) {
      model_.outputs_.push_back(numbers_.at(output.name()));
    }
  }

 private:
  struct Type {
    int32_t dtype;
    Shape shape;
  };

  void Declare(const onnx::ValueInfoProto& value) {
    Type& type = types_[value.name()] = {value.type().tensor_type().elem_type()};
    for (const auto& dim : value.type().tensor_type().shape().dim()) {
      type.shape.push_back(dim.dim_value());
    }
  }

  // The simulator has no shape inference, so it takes only nodes whose results are declared.
  const Type& TypeOf(const std::string& name) const {
    const auto found = types_.find(name);
    if (found == types_.end()) throw Unsupported("the simulator has no kernel for it");
    if (found->second.dtype != GW_FLOAT32 && found->second.dtype != GW_FLOAT16) {
      throw Unsupported("the simulator has only half and float");
    }
    return found->second;
  }

  void Add(const onnx::NodeProto& node) {
    const std::string& op = node.op_type();
    const Type& result = TypeOf(node.output(0));
    if (op == "Identity" || op == "Reshape") {
      numbers_[node.output(0)] = numbers_.at(node.input(0));
      return;
    }
    const bool copies = op == "Cast" || op == "Expand";
    const std::vector<std::string> inputs(node.input().begin(),
                                          copies ? node.input().begin() + 1 : node.input().end());
    Step step{.bytes = Count(result.shape) * SizeOf(static_cast<DType>(result.dtype))};
    if (op == "Gemm" || op == "MatMul") {
      step.kernel = MatMul(node, result);
    } else if (copies || FindOp(op)) {
      step.kernel = Elementwise(FindOp(op), inputs, result);
    } else {
      throw Unsupported("the simulator has no kernel for it");
    }
    for (const std::string& input : inputs) step.inputs.push_back(numbers_.at(input));
    model_.steps_.push_back(std::move(step));
    numbers_[node.output(0)] = next_number_++;
  }

  MatMulKernel MatMul(const onnx::NodeProto& node, const Type& result) const {
    const Shape& b = TypeOf(node.input(1)).shape;
    if (b.size() != 2) throw Unsupported("the simulator multiplies by one matrix at a time");
    const bool transpose_b = HasFlag(node, "transB");
    const int64_t columns = result.shape.back();
    return {Count(result.shape) / columns,
            columns,
            b[transpose_b ? 1 : 0],
            HasFlag(node, "transA"),
            transpose_b,
            static_cast<DType>(result.dtype),
            allow_float16_};
  }

  // Sees the result as a matrix in which each operand is whole, a row, a column or one number.
  ElementwiseKernel Elementwise(std::optional<Op> op, const std::vector<std::string>& inputs,
                                const Type& result) const {
    const std::span<const int64_t> shape = result.shape;
    for (size_t split = 0; split <= shape.size(); ++split) {
      ElementwiseKernel kernel{op,
                               Count(shape.first(split)),
                               Count(shape.subspan(split)),
                               {},
                               static_cast<DType>(result.dtype)};
      for (const std::string& input : inputs) {
        Shape own = TypeOf(input).shape;
        own.insert(own.begin(), shape.size() - own.size(), 1);
        const auto down = Varies(std::span(own).first(split), shape.first(split));
        const auto across = Varies(std::span(own).subspan(split), shape.subspan(split));
        if (!down || !across) break;
        const int64_t row_length = *across ? kernel.columns : 1;
        kernel.operands.push_back(
            {static_cast<DType>(TypeOf(input).dtype), *down ? row_length : 0, *across ? 1 : 0});
      }
      if (kernel.operands.size() == inputs.size()) return kernel;
    }
    throw Unsupported("the simulator broadcasts only rows, columns and single numbers");
  }

  CompiledModel& model_;
  bool allow_float16_;
  std::map<std::string, Type> types_;
  std::map<std::string, size_t> numbers_;
  size_t next_number_ = 0;
};

CompiledModel::CompiledModel(const GwProgram& program) {
  onnx::ModelProto model;
  if (!model.ParseFromArray(program.onnx, static_cast<int>(program.onnx_bytes))) {
    throw std::invalid_argument("the program is not an ONNX model");
  }
  Reader(*this, program.allow_float16 == 1).Read(model.graph());
}

void CompiledModel::Run(std::span<const GlobalTensor> inputs,
                        std::span<const GlobalTensor> outputs) const {
  std::vector<GlobalTensor> tensors(inputs.begin(), inputs.end());
  for (const std::string& bytes : initializers_) {
    tensors.push_back(
        {{reinterpret_cast<std::byte*>(const_cast<char*>(bytes.data())), bytes.size()}});
  }
  std::vector<int> uses(tensors.size() + steps_.size());
  for (const size_t output : outputs_) ++uses[output];
  for (const Step& step : steps_) {
    for (const size_t input : step.inputs) ++uses[input];
  }
  std::vector<std::unique_ptr<std::byte[]>> workspace(tensors.size());
  for (const Step& step : steps_) {
    std::vector<GlobalTensor> operands;
    operands.reserve(step.inputs.size());
    for (const size_t input : step.inputs) operands.push_back(tensors[input]);
    workspace.push_back(std::make_unique_for_overwrite<std::byte[]>(step.bytes));
    const GlobalTensor result{{workspace.back().get(), static_cast<size_t>(step.bytes)}};
    std::visit([&](const auto& kernel) { kernel.Run(operands, result); }, step.kernel);
    tensors.push_back(result);
    for (const size_t input : step.inputs) {
      if (--uses[input] == 0) workspace[input].reset();
    }
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::span<std::byte> result = tensors[outputs_[i]].bytes;
    std::memcpy(outputs[i].bytes.data(), result.data(),
                std::min(result.size(), outputs[i].bytes.size()));
  }
}

}  // namespace gradwire::npu_sim
