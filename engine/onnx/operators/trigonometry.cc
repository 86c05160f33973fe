// Trigonometric and hyperbolic functions, and their inverses.
#include <numbers>

#include "engine/onnx/operators/common.h"
#include "engine/onnx/operators/families.h"

namespace gradwire {
namespace {

Value Atan(Value x) { return Apply(Op::kAtan, {x}); }
Value Log1p(Value x) { return Apply(Op::kLog1p, {x}); }

Value Tan(Value x) { return Apply(Op::kSin, {x}) / Apply(Op::kCos, {x}); }

// Sqrt(1 - x^2), without cancelling near 1.
Value OtherLeg(Value x) { return Sqrt((1 - x) * (1 + x)); }

Value Asin(Value x) { return WithSlope(Atan(x / OtherLeg(x)), x, 1 / OtherLeg(x)); }
Value Acos(Value x) { return WithSlope(2 * Atan(Sqrt((1 - x) / (1 + x))), x, -1 / OtherLeg(x)); }

// e^x / 2, which is finite a little further than e^x is.
Value HalfExp(Value x) {
  const Value root = Exp(0.5 * x);
  return 0.5 * root * root;
}

// Near 0, e^x - e^-x would cancel, in Sinh and in the derivatives of both. So there they
// are written in t = tanh(x / 2).
Value Sinh(Value x) {
  const Value t = Apply(Op::kTanh, {0.5 * x});
  return Select(Less(x * x, 1), 2 * t / (1 - t * t), HalfExp(x) - HalfExp(-x));
}

Value Cosh(Value x) {
  const Value t = Apply(Op::kTanh, {0.5 * x});
  return Select(Less(x * x, 1), 2 / (1 - t * t) - 1, HalfExp(x) + HalfExp(-x));
}

// Far from 0, where a square may overflow, Asinh and Acosh are both Log(2 x) to the last digit.
Value InverseHyperbolic(Value x, Value near) {
  constexpr double kFar = 0x1p28;
  return Select(Less(kFar, x), Log(x) + std::numbers::ln2, near);
}

Value Asinh(Value x) {
  const Value size = Abs(x);
  const Value root = Sqrt(1 + x * x);
  const Value y = InverseHyperbolic(size, Log1p(size + x * x / (1 + root)));
  return WithSlope(Apply(Op::kSign, {x}) * y, x, 1 / root);
}

Value Acosh(Value x) {
  const Value root = Sqrt(x - 1) * Sqrt(x + 1);
  return WithSlope(InverseHyperbolic(x, Log1p(x - 1 + root)), x, 1 / root);
}

Value Atanh(Value x) { return 0.5 * (Log1p(x) - Log1p(-x)); }

// A 16-bit float would round the formula's constants.
template <Value (*kFormula)(Value)>
Value LowerFormula(const NodeInputs& in) {
  return Cast(kFormula(Widened(in[0])), in[0].dtype());
}

template <Value (*kFormula)(Value)>
Operator Function(absl::string_view name) {
  return {.name = name, .read = Plain<LowerFormula<kFormula>>, .takes = Takes::kFloats};
}

}  // namespace

std::vector<Operator> TrigonometryOperators() {
  return {
      Function<Acos>("Acos"),
      Function<Acosh>("Acosh"),
      Function<Asin>("Asin"),
      Function<Asinh>("Asinh"),
      {.name = "Atan", .read = Plain<Primitive<Op::kAtan>>},
      Function<Atanh>("Atanh"),
      {.name = "Cos", .read = Plain<Primitive<Op::kCos>>},
      Function<Cosh>("Cosh"),
      {.name = "Sin", .read = Plain<Primitive<Op::kSin>>},
      Function<Sinh>("Sinh"),
      Function<Tan>("Tan"),
  };
}

}  // namespace gradwire
