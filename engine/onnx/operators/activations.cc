// Activation functions. At a kink, each has the slope that PyTorch gives it.
#include "engine/onnx/operators/common.h"
#include "engine/onnx/operators/families.h"

namespace gradwire {
namespace {

Value LowerRelu(const NodeInputs& in) {
  return IsInteger(in[0].dtype()) ? Max(in[0], 0) : Apply(Op::kRelu, {in[0]});
}

// A primitive of x and the attribute `alpha`.
Lowering WithAlpha(Op op, double alpha) {
  return [=](const NodeInputs& in) { return Apply(op, {in[0], ScalarLike(in[0], alpha)}); };
}

Lowering ReadLeakyRelu(NodeReader& node) {
  return WithAlpha(Op::kLeakyRelu, node.Float("alpha", 0.01F));
}

Lowering ReadSwish(NodeReader& node) { return WithAlpha(Op::kSwish, node.Float("alpha", 1)); }

Value LowerPRelu(const NodeInputs& in) {
  const Value x = in[0];
  const Value slope = BroadcastTo(in[1], x.shape());
  if (IsInteger(x.dtype())) return Select(Less(x, 0), slope * x, x);
  return Apply(Op::kLeakyRelu, {x, slope});
}

Value LowerGeneralRelu(const NodeInputs& in) {
  return Apply(Op::kGeneralRelu,
               {in[0], InputOr(in, 1, 0), InputOr(in, 2, 0), InputOr(in, 3, kInfinity)});
}

Lowering ReadGelu(NodeReader& node) {
  const Op op = node.Choice("approximate", {"none", "tanh"}) == "tanh" ? Op::kGeluTanh : Op::kGelu;
  return [op](const NodeInputs& in) { return Apply(op, {in[0]}); };
}

// x where it is positive, and alpha * (e^exponent - 1) elsewhere.
Value Elu(Value x, double alpha, Value exponent) {
  return Select(Less(0, x), x, alpha * Apply(Op::kExpm1, {exponent}));
}

Lowering ReadElu(NodeReader& node) {
  const double alpha = node.Float("alpha", 1);
  return [=](const NodeInputs& in) { return Elu(in[0], alpha, in[0]); };
}

Lowering ReadCelu(NodeReader& node) {
  const double alpha = node.Float("alpha", 1);
  if (alpha == 0) node.Invalid("attribute 'alpha' must not be 0");
  return [=](const NodeInputs& in) { return Elu(in[0], alpha, in[0] / alpha); };
}

Lowering ReadSelu(NodeReader& node) {
  const double alpha = node.Float("alpha", 1.67326324F);
  const double gamma = node.Float("gamma", 1.05070099F);
  return [=](const NodeInputs& in) { return gamma * Elu(in[0], alpha, in[0]); };
}

Lowering ReadThresholdedRelu(NodeReader& node) {
  return [alpha = node.Float("alpha", 1)](const NodeInputs& in) {
    return Select(LessEqual(Widened(in[0]), alpha), ScalarLike(in[0], 0), in[0]);
  };
}

Lowering ReadShrink(NodeReader& node) {
  const double bias = node.Float("bias", 0);
  const double lambda = node.Float("lambd", 0.5F);
  return [=](const NodeInputs& in) {
    const Value x = IsFloat(in[0].dtype()) ? Widened(in[0]) : Cast(in[0], DType::kFloat64);
    const Value above = Select(LessEqual(x, lambda), ScalarLike(x, 0), x - bias);
    return Cast(Select(Less(x, -lambda), x + bias, above), in[0].dtype());
  };
}

// An activation of the first input, times the second.
template <Lowering (*kReadActivation)(NodeReader&)>
Lowering ReadGated(NodeReader& node) {
  return [activation = kReadActivation(node)](const NodeInputs& in) {
    if (in[0].shape() != in[1].shape()) return in.builder.Invalid("A and B must have one shape");
    return std::get<Value>(activation(in)) * in[1];
  };
}

// Clips to [0, 1]. Unlike Clip, it is flat at the bounds.
Value Saturate(Value x) {
  const Value raised = Apply(Op::kRelu, {x});
  return WithDerivativeOf(Min(raised, 1), Select(LessEqual(1, x), ScalarLike(x, 1), raised));
}

Lowering ReadHardSigmoid(NodeReader& node) {
  const double alpha = node.Float("alpha", 0.2F);
  const double beta = node.Float("beta", 0.5F);
  return [=](const NodeInputs& in) { return Saturate(alpha * in[0] + beta); };
}

// In float32 and float64, 3 times a rounded sixth is exactly a half, so the kinks stay in place.
Value LowerHardSwish(const NodeInputs& in) {
  const Value x = Widened(in[0]);
  return Cast(x * Saturate(x * (1.0 / 6) + 0.5), in[0].dtype());
}

Value LowerMish(const NodeInputs& in) {
  return in[0] * Apply(Op::kTanh, {Apply(Op::kSoftplus, {in[0]})});
}

Value LowerSoftsign(const NodeInputs& in) { return in[0] / (1 + Abs(in[0])); }

Value Hardmax(Value x, int64_t axis) {
  const int position = NormalizeAxis(x.builder(), axis, x.rank());
  if (!x.builder().ok() || x.size() == 0) return x;
  return Cast(Equal(IndexAlong(x, position), ArgMax(x, position)), x.dtype());
}

// Before opset 13, all the axes from `axis` on count as one.
template <Value (*kNormalize)(Value, int64_t)>
Lowering ReadSoftmax(NodeReader& node) {
  const bool flattens = node.opset() < 13;
  const int64_t axis = node.Int("axis", flattens ? 1 : -1);
  return [=](const NodeInputs& in) {
    const Value x = in[0];
    if (!flattens) return kNormalize(x, axis);
    const Value rows = AsMatrix(x, NormalizeAxis(in.builder, axis, x.rank()));
    return Reshape(kNormalize(rows, 1), x.shape());
  };
}

}  // namespace

std::vector<Operator> ActivationOperators() {
  constexpr Takes kFloats = Takes::kFloats;
  return {
      {.name = "Celu", .read = ReadCelu, .takes = kFloats},
      {.name = "Elu", .read = ReadElu, .takes = kFloats},
      {.name = "GeGLU", .read = ReadGated<ReadGelu>, .inputs = {2}},
      {.name = "Gelu", .read = ReadGelu},
      {.name = "HardSigmoid", .read = ReadHardSigmoid, .takes = kFloats},
      {.name = "HardSwish", .read = Plain<LowerHardSwish>, .takes = kFloats},
      {.name = "Hardmax",
       .read = ReadSoftmax<Hardmax>,
       .takes = kFloats,
       .fixed_inputs = {0},
       .note = "Marks the first of tied maxima."},
      {.name = "LeakyRelu", .read = ReadLeakyRelu, .takes = kFloats},
      {.name = "LogSoftmax", .read = ReadSoftmax<LogSoftmax>},
      {.name = "Mish", .read = Plain<LowerMish>},
      {.name = "PRelu", .read = Plain<LowerPRelu>, .inputs = {2}, .weight_inputs = {1}},
      {.name = "Relu", .read = Plain<LowerRelu>},
      {.name = "Selu", .read = ReadSelu, .takes = kFloats},
      {.name = "Shrink", .read = ReadShrink},
      {.name = "Sigmoid", .read = Plain<Primitive<Op::kSigmoid>>},
      {.name = "Softmax", .read = ReadSoftmax<Softmax>},
      {.name = "Softplus", .read = Plain<Primitive<Op::kSoftplus>>},
      {.name = "Softsign", .read = Plain<LowerSoftsign>, .takes = kFloats},
      {.name = "SwiGLU", .read = ReadGated<ReadSwish>, .inputs = {2}, .takes = kFloats},
      {.name = "Swish", .read = ReadSwish, .takes = kFloats},
      {.name = "Tanh", .read = Plain<Primitive<Op::kTanh>>},
      {.name = "ThresholdedRelu", .read = ReadThresholdedRelu, .takes = kFloats},
      {.domain = kGradwireDomain,
       .name = "GeneralRelu",
       .read = Plain<LowerGeneralRelu>,
       .inputs = {1, 4},
       .takes = kFloats},
      {.domain = kGradwireDomain,
       .name = "Swish",
       .read = Plain<Primitive<Op::kSwish>>,
       .inputs = {2}},
  };
}

}  // namespace gradwire
