// Element-wise arithmetic.
#include <cmath>
#include <optional>

#include "engine/onnx/operators/common.h"
#include "engine/onnx/operators/families.h"

namespace gradwire {
namespace {

template <Op kOp>
Value Fold(const NodeInputs& in) {
  Value result = in[0];
  for (const Value next : ValueSpan(in.values).subspan(1)) result = Apply(kOp, {result, next});
  return result;
}

Value LowerMean(const NodeInputs& in) {
  return Fold<Op::kAdd>(in) / static_cast<double>(in.values.size());
}

Value LowerReciprocal(const NodeInputs& in) { return 1.0 / in[0]; }

Value LowerTan(const NodeInputs& in) { return Apply(Op::kSin, {in[0]}) / Apply(Op::kCos, {in[0]}); }

// e^x / 2, which is finite a little further than e^x is.
Value HalfExp(Value x) {
  const Value root = Exp(0.5 * x);
  return 0.5 * root * root;
}

// Near 0, e^x - e^-x would cancel, in Sinh and in the derivatives of both. So there they
// are written in t = tanh(x / 2).
Value LowerSinh(const NodeInputs& in) {
  const Value x = in[0];
  const Value t = Apply(Op::kTanh, {0.5 * x});
  return Select(Less(x * x, 1), 2 * t / (1 - t * t), HalfExp(x) - HalfExp(-x));
}

Value LowerCosh(const NodeInputs& in) {
  const Value x = in[0];
  const Value t = Apply(Op::kTanh, {0.5 * x});
  return Select(Less(x * x, 1), 2 / (1 - t * t) - 1, HalfExp(x) + HalfExp(-x));
}

Value RepeatedProduct(Value base, uint64_t exponent) {
  Value result = Full(base.builder(), base.type(), 1);
  for (; exponent != 0; exponent /= 2, base = base * base) {
    if (exponent % 2 == 1) result = result * base;
  }
  return result;
}

Value IntegerPow(Value base, Value exponent) {
  // float64 holds every 32-bit base and result exactly.
  if (SizeOf(base.dtype()) <= 4) {
    return Cast(Pow(Cast(base, DType::kFloat64), Cast(exponent, DType::kFloat64)), base.dtype());
  }
  const double power = exponent.uniform().value_or(-1);
  if (power >= 0 && power < 64 && power == std::trunc(power)) {
    const Value ones = Full(base.builder(), {base.dtype(), exponent.shape()}, 1);
    return RepeatedProduct(base * ones, static_cast<uint64_t>(power));
  }
  return base.builder().Fail(absl::UnimplementedError(
      "a 64-bit integer can only be raised to a constant whole number from 0 to 63"));
}

Value LowerPow(const NodeInputs& in) {
  if (IsInteger(in[0].dtype())) return IntegerPow(in[0], in[1]);
  return Pow(in[0], Cast(in[1], in[0].dtype()));
}

// Min and Max would halve the gradient at a bound.
Value Clip(Value x, Value low, Value high) {
  if (low) x = Select(Less(x, low), low, x);
  return high ? Select(Less(high, x), high, x) : x;
}

Lowering ReadClip(NodeReader& node) {
  const auto bound = [&](const std::string& name, size_t position) {
    node.IsStillAttribute(name, position, 11);
    return [position, attribute = node.Optional<float>(name)](const NodeInputs& in) {
      if (attribute) return Cast(in.builder.Scalar(DType::kFloat32, *attribute), in[0].dtype());
      return in.has(position) ? in[position] : Value();
    };
  };
  return [low = bound("min", 1), high = bound("max", 2)](const NodeInputs& in) {
    return Clip(in[0], low(in), high(in));
  };
}

}  // namespace

std::vector<Operator> ArithmeticOperators() {
  constexpr Arity kMany = {1, Arity::kVariadic};
  return {
      {.name = "Abs", .read = Plain<Primitive<Op::kAbs>>},
      {.name = "Add", .read = Plain<Primitive<Op::kAdd>>, .inputs = {2}},
      {.name = "Clip", .read = ReadClip, .inputs = {1, 3}},
      {.name = "Cos", .read = Plain<Primitive<Op::kCos>>},
      {.name = "Cosh", .read = Plain<LowerCosh>, .takes = Takes::kFloats},
      {.name = "Div", .read = Plain<Primitive<Op::kDiv>>, .inputs = {2}},
      {.name = "Erf", .read = Plain<Primitive<Op::kErf>>},
      {.name = "Exp", .read = Plain<Primitive<Op::kExp>>},
      {.name = "Log", .read = Plain<Primitive<Op::kLog>>},
      {.name = "Max", .read = Plain<Fold<Op::kMax>>, .inputs = kMany},
      {.name = "Mean", .read = Plain<LowerMean>, .inputs = kMany, .takes = Takes::kFloats},
      {.name = "Min", .read = Plain<Fold<Op::kMin>>, .inputs = kMany},
      {.name = "Mul", .read = Plain<Primitive<Op::kMul>>, .inputs = {2}},
      {.name = "Neg", .read = Plain<Primitive<Op::kNeg>>},
      {.name = "Pow", .read = Plain<LowerPow>, .inputs = {2}},
      {.name = "Reciprocal", .read = Plain<LowerReciprocal>, .takes = Takes::kFloats},
      {.name = "Sign", .read = Plain<Primitive<Op::kSign>>},
      {.name = "Sin", .read = Plain<Primitive<Op::kSin>>},
      {.name = "Sinh", .read = Plain<LowerSinh>, .takes = Takes::kFloats},
      {.name = "Sqrt", .read = Plain<Primitive<Op::kSqrt>>},
      {.name = "Sub", .read = Plain<Primitive<Op::kSub>>, .inputs = {2}},
      {.name = "Sum", .read = Plain<Fold<Op::kAdd>>, .inputs = kMany},
      {.name = "Tan", .read = Plain<LowerTan>, .takes = Takes::kFloats},
      {.domain = kGradwireDomain, .name = "Log1p", .read = Plain<Primitive<Op::kLog1p>>},
  };
}

}  // namespace gradwire
