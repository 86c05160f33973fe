// Each primitive in ONNX's operators.

#include <cmath>
#include <numbers>
#include <numeric>
#include <utility>

#include "absl/functional/function_ref.h"
#include "engine/onnx/export/graph_writer.h"
#include "engine/onnx/export/indexing.h"
#include "engine/program/decompose.h"
#include "engine/program/layer.h"
#include "engine/program/ops.h"

namespace gradwire {
namespace {

std::string Direct(const Writing& w, const char* op, Attributes attributes = {}) {
  return w.graph.Add(op, w.operands, std::move(attributes));
}

std::string Scalar(const Writing& w, double value) {
  return w.graph.Scalar(w.operand(0).type.dtype, value);
}

// Writes a formula of other primitives in place of this one.
std::string Formula(const Writing& w, absl::FunctionRef<Value(ValueSpan)> formula) {
  Builder builder;
  Values inputs;
  Values operands;
  for (const ValueId id : w.instruction.operands) {
    const Instruction& operand = w.program[id];
    inputs.push_back(builder.Input(operand.type));
    // The builder can simplify what it knows.
    const bool is_known = operand.op == Op::kConstant && operand.type.size() == 1;
    operands.push_back(is_known ? builder.Constant(operand.constant) : inputs.back());
  }
  const absl::StatusOr<ProgramPtr> program =
      builder.Build({BroadcastTo(formula(operands), w.instruction.type.shape)});
  return program.ok() ? WriteProgram(**program, w.operands, w.graph)[0]
                      : w.graph.Fail(program.status());
}

std::string WriteSelect(const Writing& w) {
  if (w.instruction.type.dtype != DType::kBool) return Direct(w, "Where");
  // ONNX Runtime has no Where for bools.
  GraphWriter& g = w.graph;
  const std::string first = g.Add("And", {w.operands[0], w.operands[1]});
  return g.Add("Or", {first, g.Add("And", {g.Add("Not", {w.operands[0]}), w.operands[2]})});
}

std::string WriteZeroMul(const Writing& w) {
  GraphWriter& g = w.graph;
  std::string product = Direct(w, "Mul");
  for (int i = 0; i < 2; ++i) {
    const Instruction& operand = w.operand(i);
    if (operand.op != Op::kConstant || operand.type.size() != 1) continue;
    if (std::isnormal(operand.constant.DoubleAt(0))) return product;
  }
  const std::string zero = Scalar(w, 0);
  const std::string first = g.Add("Equal", {w.operands[0], zero});
  const std::string either = g.Add("Or", {first, g.Add("Equal", {w.operands[1], zero})});
  return g.Add("Where", {either, zero, product});
}

// Log(u) for the rounded u = 1 + x, less what that rounding added.
std::string WriteLog1p(const Writing& w) {
  GraphWriter& g = w.graph;
  const std::string u = g.Add("Add", {w.operands[0], Scalar(w, 1)});
  const std::string error = g.Add("Sub", {g.Add("Sub", {u, Scalar(w, 1)}), w.operands[0]});
  const std::string ratio = g.Add("Div", {error, u});
  const std::string excess = g.Add("Where", {g.Add("IsNaN", {ratio}), Scalar(w, 0), ratio});
  return g.Add("Sub", {g.Add("Log", {u}), excess});
}

// Near 0, it is Tanh(x / 2) * (Exp(x) + 1), in which nothing cancels.
std::string WriteExpm1(const Writing& w) {
  GraphWriter& g = w.graph;
  const std::string exp = Direct(w, "Exp");
  const std::string tanh = g.Add("Tanh", {g.Add("Mul", {w.operands[0], Scalar(w, 0.5)})});
  const std::string near = g.Add("Mul", {tanh, g.Add("Add", {exp, Scalar(w, 1)})});
  const std::string far = g.Add("Sub", {exp, Scalar(w, 1)});
  return g.Add("Where", {g.Add("Less", {Direct(w, "Abs"), Scalar(w, 1)}), near, far});
}

std::string Refuse(const Writing& w, const char* reason) {
  const Origin& origin = w.instruction.origin;
  return w.graph.Fail(absl::UnimplementedError(
      absl::StrCat(origin ? *origin : Name(w.instruction.op), " cannot be exported: ", reason)));
}

std::string WriteShift(const Writing& w, const std::string& direction) {
  const bool is_unsigned =
      VisitDType(w.instruction.type.dtype, []<typename T>() { return std::is_unsigned_v<T>; });
  return is_unsigned ? Direct(w, "BitShift", {{"direction", direction}})
                     : Refuse(w, "it shifts signed integers");
}

// x * (1 + odd) / 2. A formula would not do, as the builder fuses it again.
std::string Gated(const Writing& w, const std::string& odd) {
  GraphWriter& g = w.graph;
  const std::string product = g.Add("Mul", {w.operands[0], g.Add("Add", {odd, Scalar(w, 1)})});
  return g.Add("Mul", {product, Scalar(w, 0.5)});
}

std::string WriteGelu(const Writing& w) {
  const std::string scaled = w.graph.Add("Div", {w.operands[0], Scalar(w, std::numbers::sqrt2)});
  return Gated(w, w.graph.Add("Erf", {scaled}));
}

std::string WriteGeluTanh(const Writing& w) {
  return Gated(w, Formula(w, [](ValueSpan in) {
                 const Value x = in[0];
                 return Apply(Op::kTanh, {kGeluTanhScale * (x + kGeluTanhCubic * (x * x * x))});
               }));
}

std::string WriteReduction(const Writing& w, const char* op) {
  Dims axes(w.instruction.attributes[1]);
  std::ranges::iota(axes, w.instruction.attributes[0]);
  return w.graph.Add(op, {w.operands[0], w.graph.Ints(axes)});
}

std::string WriteMatMul(const Writing& w) {
  Strings operands = w.operands;
  for (int i = 0; i < 2; ++i) {
    if (w.instruction.attributes[i] == 0) continue;
    Dims order(w.operand(i).type.rank());
    std::ranges::iota(order, 0);
    std::swap(order[order.size() - 2], order.back());
    operands[i] = w.graph.Transpose(operands[i], order);
  }
  return w.graph.Add("MatMul", operands);
}

// The labels, with an axis of size 1 for the classes.
std::string LabelColumn(const Writing& w) {
  Dims shape = w.operand(0).type.shape;
  shape.back() = 1;
  return w.graph.Reshape(w.operands[1], shape);
}

std::string WriteCrossEntropy(const Writing& w) {
  GraphWriter& g = w.graph;
  const Strings inputs = {g.Add("LogSoftmax", {w.operands[0]}), LabelColumn(w)};
  const std::string picked = g.Add("GatherElements", inputs, {{"axis", int64_t{-1}}});
  return g.Reshape(g.Add("Neg", {picked}), w.instruction.type.shape);
}

std::string WriteCrossEntropySlope(const Writing& w) {
  GraphWriter& g = w.graph;
  const TensorType& type = w.instruction.type;
  const std::string classes = g.Range(0, type.shape.back());
  const std::string one_hot = g.Cast(g.Add("Equal", {LabelColumn(w), classes}), type.dtype);
  return g.Add("Sub", {g.Add("Softmax", {w.operands[0]}), one_hot});
}

}  // namespace

// It has no default, so that the compiler asks for the rule of each new primitive.
std::string WriteInstruction(const Writing& w, const Strings& arguments) {
  const Instruction& instruction = w.instruction;
  const Dims& attributes = instruction.attributes;
  const bool is_bool = instruction.type.dtype == DType::kBool;
  using enum Op;
  if (instruction.type.size() == 0 && instruction.op != kInput) {
    return w.graph.Constant(Tensor::Allocate(instruction.type).value());
  }
  // clang-format off
  switch (instruction.op) {
    // ONNX has these under the same names.
    case kEqual: case kLess: case kFloor: case kRound: case kAtan: case kNeg: case kAbs: case kSign:
    case kAdd: case kSub: case kMul: case kDiv: case kMin: case kMax: case kPow: case kSqrt:
    case kExp: case kLog: case kErf: case kSin: case kCos: case kRelu: case kSigmoid: case kTanh:
    case kSoftplus:
      return WriteElementwise(w, Name(instruction.op));
    case kSoftmax: case kLogSoftmax:
      return Direct(w, Name(instruction.op));

    case kLeakyRelu: case kLeakyReluSlope: case kGeneralRelu: case kGeneralReluSlope:
    case kSigmoidSlope: case kTanhSlope: case kSwish: case kSwishSlope: case kGeluSlope:
    case kGeluTanhSlope: case kMoment: case kSquareMoment: case kAdamUpdate:
      return Formula(w, [&](ValueSpan in) { return Decompose(instruction.op, in); });

    case kNot: case kAnd: case kOr: case kXor:
      return w.graph.Add(absl::StrCat(is_bool ? "" : "Bitwise", Name(instruction.op)), w.operands);

    case kHash: return Refuse(w, "it draws random numbers");
    case kBitCast: return Refuse(w, "it reads the bits of a number");
    case kShiftLeft: return WriteShift(w, "LEFT");
    case kShiftRight: return WriteShift(w, "RIGHT");
    case kRem: return Direct(w, "Mod", {{"fmod", int64_t{1}}});
    case kExpm1: return WriteExpm1(w);
    case kScatterMax: return WriteScatterMax(w);
    case kArgSort: return WriteArgSort(w);
    case kInput: return arguments[attributes[0]];
    case kConstant: return w.graph.Constant(instruction.constant);
    case kOverride: return w.operands[0];
    case kCast: return w.graph.Cast(w.operands[0], instruction.type.dtype);
    case kSelect: return WriteSelect(w);
    case kLessEqual: return Direct(w, "LessOrEqual");
    case kZeroMul: return WriteZeroMul(w);
    case kLog1p: return WriteLog1p(w);
    case kGelu: return WriteGelu(w);
    case kGeluTanh: return WriteGeluTanh(w);
    case kReshape: return w.graph.Reshape(w.operands[0], instruction.type.shape);
    case kBroadcast: return w.graph.Expand(w.operands[0], instruction.type.shape);
    case kTranspose: return w.graph.Transpose(w.operands[0], attributes);
    case kSlice: return WriteSlice(w);
    case kUnslice: return WriteUnslice(w);
    case kConcat: return Direct(w, "Concat", {{"axis", attributes[0]}});
    case kGather: return WriteGather(w);
    case kScatterAdd: return WriteScatterAdd(w);
    case kReduceSum: case kReduceMax: case kReduceMin:
      return WriteReduction(w, Name(instruction.op));
    case kArgMax: return Direct(w, "ArgMax", {{"axis", attributes[0]}});
    case kMatMul: return WriteMatMul(w);
    case kCrossEntropy: return WriteCrossEntropy(w);
    case kCrossEntropySlope: return WriteCrossEntropySlope(w);

#define GRADWIRE_CASE(name) case k##name:
    GRADWIRE_WINDOW_OPS(GRADWIRE_CASE)
      return WriteWindow(w);
    GRADWIRE_LAYER_OPS(GRADWIRE_CASE)
      return Formula(w, [&](ValueSpan in) { return DecomposeLayer(instruction, in); });
#undef GRADWIRE_CASE
  }
  // clang-format on
  std::unreachable();
}

Strings WriteProgram(const Program& program, const Strings& arguments, GraphWriter& graph) {
  Strings names;
  for (const Instruction& instruction : program.instructions) {
    names.push_back(WriteInstruction(
        {graph, program, instruction, Pick(names, instruction.operands)}, arguments));
  }
  return Pick(names, program.outputs);
}

}  // namespace gradwire
