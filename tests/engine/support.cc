#include "tests/engine/support.h"

#include <algorithm>
#include <cmath>

#include "engine/cpu/cpu_device.h"
#include "engine/onnx/import.h"

namespace gradwire {

Tensor MakeTensor(DType dtype, Dims shape, const Numbers& values) {
  Tensor tensor = Must(Tensor::Allocate({dtype, std::move(shape)}));
  if (tensor.size() != std::ssize(values)) throw std::invalid_argument("wrong number of values");
  for (int64_t i = 0; i < tensor.size(); ++i) tensor.SetDoubleAt(i, values[i]);
  return tensor;
}

Tensor RandomTensor(std::mt19937& random, const TensorType& type, double low, double high) {
  Numbers values(type.size());
  for (double& value : values) value = std::uniform_real_distribution(low, high)(random);
  return MakeTensor(type.dtype, type.shape, values);
}

Numbers ToNumbers(const Tensor& tensor) {
  Numbers values(tensor.size());
  for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = tensor.DoubleAt(i);
  return values;
}

testing::AssertionResult Close(const Numbers& actual, const Numbers& expected, double tolerance) {
  if (actual.size() != expected.size()) {
    return testing::AssertionFailure() << actual.size() << " values, not " << expected.size();
  }
  for (size_t i = 0; i < actual.size(); ++i) {
    const double error = std::abs(actual[i] - expected[i]);
    if (actual[i] == expected[i] || (std::isnan(actual[i]) && std::isnan(expected[i]))) continue;
    if (std::isfinite(error) && error <= tolerance * (1 + std::abs(expected[i]))) continue;
    return testing::AssertionFailure()
           << "element " << i << " is " << actual[i] << ", not " << expected[i];
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult Close(const Tensor& actual, const Numbers& expected, double tolerance) {
  return Close(ToNumbers(actual), expected, tolerance);
}

testing::AssertionResult Close(const Tensor& actual, const Tensor& expected, double tolerance) {
  if (actual.type() == expected.type()) return Close(actual, ToNumbers(expected), tolerance);
  return testing::AssertionFailure()
         << ToString(actual.type()) << ", not " << ToString(expected.type());
}

ProgramPtr Trace(const Formula& formula, const Tensors& examples) {
  Builder builder;
  Values inputs;
  for (const Tensor& example : examples) inputs.push_back(builder.Input(example.type()));
  return Must(builder.Build(formula(inputs)));
}

int CountOf(Op op, const Program& program) {
  return static_cast<int>(std::ranges::count(program.instructions, op, &Instruction::op));
}

Device& TestDevice(bool threaded) {
  static auto* const one_thread = new cpu::CpuDevice(1);
  static auto* const all_threads = new cpu::CpuDevice(0);
  return threaded ? *all_threads : *one_thread;
}

absl::StatusOr<Tensors> TryRun(const ProgramPtr& program, const Tensors& inputs, Device& device) {
  GW_ASSIGN_OR_RETURN(const auto plan, device.Compile(program, {}));
  std::vector<const Tensor*> arguments;
  for (const Tensor& input : inputs) arguments.push_back(&input);
  Tensors outputs(program->outputs.size());
  GW_RETURN_IF_ERROR(plan->Run(arguments, absl::MakeSpan(outputs), {}));
  return outputs;
}

Tensors RunProgram(const ProgramPtr& program, const Tensors& inputs, Device& device) {
  return Must(TryRun(program, inputs, device));
}

Tensors RunUnfused(const Program& program, const Tensors& inputs) {
  Tensors values;
  for (const Instruction& instruction : program.instructions) {
    if (instruction.op == Op::kInput) {
      values.push_back(
          Must(Tensor::Copy(instruction.type, inputs[instruction.attributes[0]].bytes())));
      continue;
    }
    const Tensors operands = Pick(values, instruction.operands);
    Builder builder;
    Values arguments;
    for (const Tensor& operand : operands) arguments.push_back(builder.Input(operand.type()));
    const ProgramPtr one = Must(builder.Build({builder.Replay(instruction, arguments)}));
    values.push_back(RunProgram(one, operands, TestDevice(false))[0]);
  }
  return Pick(values, program.outputs);
}

Tensor Compute(const Formula& formula, const Tensors& inputs) {
  return RunProgram(Trace(formula, inputs), inputs)[0];
}

Model ModelOf(const std::string& graph) {
  return Must(
      ImportOnnxText(R"(<ir_version: 8, opset_import: ["" : 20, "ai.gradwire" : 1]>)" + graph));
}

}  // namespace gradwire
